//===- Shape.cpp - Array shapes -------------------------------------------===//

#include "snug/Graph/Shape.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace snug {

int64_t product(ArrayRef<int64_t> extents) {
  int64_t result = 1;
  for (int64_t extent : extents)
    result *= extent;
  return result;
}

Dims stridesOf(ArrayRef<int64_t> extents) {
  Dims strides(extents.size(), 1);
  for (size_t d = extents.size(); d > 1; --d)
    strides[d - 2] = strides[d - 1] * extents[d - 1];
  return strides;
}

Dims sequence(int64_t count) {
  Dims result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

Dims otherDims(int64_t rank, ArrayRef<int64_t> dims) {
  Dims others = sequence(rank);
  llvm::erase_if(others, [&](int64_t dim) { return llvm::is_contained(dims, dim); });
  return others;
}

Dims pick(ArrayRef<int64_t> values, ArrayRef<int64_t> indices) {
  Dims picked;
  for (int64_t index : indices)
    picked.push_back(values[index]);
  return picked;
}

Dims inversePermutation(ArrayRef<int64_t> permutation) {
  Dims inverse(permutation.size());
  for (auto [position, dim] : llvm::enumerate(permutation))
    inverse[dim] = int64_t(position);
  return inverse;
}

Dims joined(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  Dims both(first);
  llvm::append_range(both, second);
  return both;
}

int64_t positionOf(ArrayRef<int64_t> values, int64_t value) {
  const int64_t *found = llvm::find(values, value);
  return found == values.end() ? -1 : found - values.begin();
}

Dims swappingMatrixDims(int rank) {
  Dims permutation = sequence(rank);
  std::swap(permutation.end()[-1], permutation.end()[-2]);
  return permutation;
}

std::string Shape::str() const { return fmt::format("{}[{}]", nameOf(type), fmt::join(dims, ",")); }

} // namespace snug
