//===- LapackSpelling.cpp - How JAX's typed calls to LAPACK differ from a node -===//

#include "LapackSpelling.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

namespace snug::import {

using enum LapackAttrs::Routine;

std::string spellLapackOptions(const LapackAttrs &attrs, const Shape &a) {
  auto letter = [](const char *name, char value) { return fmt::format("{} = {} : ui8", name, int(value)); };
  auto side = [&](const char *name, char own) {
    return letter(name, attrs.mode == own || attrs.mode == 'B' ? 'V' : 'N');
  };
  switch (attrs.routine) {
  case Syevd:
    return letter("mode", 'V') + ", " + letter("uplo", attrs.mode);
  case Gesdd:
  case Gesvd:
    return letter("mode", attrs.mode);
  case Geev:
    return side("compute_left", 'L') + ", " + side("compute_right", 'R');
  case Gees:
    return letter("mode", attrs.mode) + ", " + letter("sort", 'N');
  case Gehrd:
    return fmt::format("high = {} : i32, low = 1 : i32", a.dims.back());
  case Sytrd:
    return letter("uplo", attrs.mode);
  case Ormqr:
    return fmt::format("left = {}, transpose = {}", llvm::toUpper(attrs.mode) == 'L', llvm::isLower(attrs.mode));
  default:
    return "";
  }
}

SmallVector<size_t> addUnusedResults(const LapackAttrs &attrs, const Shape &a, llvm::SmallVectorImpl<Shape> &results) {
  SmallVector<size_t> positions;
  auto add = [&](size_t position, Shape shape) {
    results.insert(results.begin() + position, std::move(shape));
    positions.push_back(position);
  };
  if (attrs.findsSingularValues()) {
    ArrayRef<int64_t> batch = ArrayRef(a.dims).drop_back(2);
    int64_t least = results[0].dims.back();
    add(0, a);
    if (attrs.mode == 'N') {
      add(2, {a.type, joined(batch, {a.dims.end()[-2], least})});
      add(3, {a.type, joined(batch, {least, a.dims.back()})});
    }
  } else if (attrs.routine == Geev) {
    Shape vectors{realType(a.type) == DType::F32 ? DType::C64 : DType::C128, a.dims};
    size_t left = isComplex(a.type) ? 1 : 2;
    if (attrs.mode == 'N' || attrs.mode == 'R')
      add(left, vectors);
    if (attrs.mode == 'N' || attrs.mode == 'L')
      add(left + 1, vectors);
  } else if (attrs.routine == Gees) {
    if (attrs.mode == 'N')
      add(1, a);
    add(results.size() - 1, results.back());
  }
  return positions;
}

} // namespace snug::import
