//===- Shape.h - Array shapes ---------------------------------------------===//

#pragma once

#include "snug/Graph/DType.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace snug {

using llvm::ArrayRef;
using llvm::SmallVector;

using Dims = SmallVector<int64_t, 5>;

int64_t product(ArrayRef<int64_t> extents);
/// Row-major strides, in elements.
Dims stridesOf(ArrayRef<int64_t> extents);
/// 0, 1, ..., count - 1.
Dims sequence(int64_t count);
/// The dimensions of an array of this rank that are not in `dims`, ascending.
Dims otherDims(int64_t rank, ArrayRef<int64_t> dims);
/// `values[i]` for each `i` in `indices`.
Dims pick(ArrayRef<int64_t> values, ArrayRef<int64_t> indices);
Dims inversePermutation(ArrayRef<int64_t> permutation);
Dims joined(ArrayRef<int64_t> first, ArrayRef<int64_t> second);
/// Where `value` is in `values`, or -1.
int64_t positionOf(ArrayRef<int64_t> values, int64_t value);
/// The permutation that swaps the last two dimensions.
Dims swappingMatrixDims(int rank);

/// A dense row-major array. Import guarantees that `bytes()` does not overflow.
struct Shape {
  DType type = DType::F32;
  Dims dims;

  int rank() const { return int(dims.size()); }
  int64_t elements() const { return product(dims); }
  int64_t bytes() const { return elements() * byteWidth(type); }
  /// "f32[2,3]"
  std::string str() const;
  bool operator==(const Shape &) const = default;
};

} // namespace snug
