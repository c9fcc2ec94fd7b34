//===- Ranges.h - What is known about integers ----------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace snug {

/// Inclusive bounds on every element of an integer or Pred array.
struct Range {
  __int128 min = 0, max = 0;

  static Range of(DType type);
  bool contains(Range other) const { return min <= other.min && other.max <= max; }
  bool isWithin(int64_t least, int64_t greatest) const { return Range{least, greatest}.contains(*this); }
};

constexpr bool hasRange(DType type) { return isInteger(type) || type == DType::Pred; }

/// The range of a node's only result, which `hasRange`, from those of its operands.
Range inferRange(const Graph &graph, const Node &node, llvm::function_ref<Range(Value)> rangeOf);

/// `scale * counter + offset`, with no step overflowing.
struct Affine {
  int64_t scale = 1, offset = 0;
  bool operator==(const Affine &) const = default;
};

/// `x` in terms of the index of the For whose body is `body`.
std::optional<Affine> affineInIndex(const Graph &body, Value x, int64_t trips);
/// The rank-1 `x` in terms of its own coordinate.
std::optional<Affine> affineInCoordinate(const Graph &graph, Value x);

} // namespace snug
