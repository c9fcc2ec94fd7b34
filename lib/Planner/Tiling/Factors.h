//===- Factors.h - How each operation can be cut into tiles ---------------===//
//
// A factor is an iteration dimension along which a tile of the result needs only
// tiles of some operands. A node's come from its DimMap, and those of control flow
// from BatchedRegions.h. Tiles along a reduced factor give partial results.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Builder.h"
#include "snug/Graph/DimMap.h"

namespace snug {

struct Factor {
  using Kind = IterationDim::Kind;
  Kind kind = Kind::Parallel;
  bool hasHalo = false;
  /// Its elements decide when a `while` ends, at any depth inside the node.
  bool decidesTrips = false;
  /// Tiles along it would change the order of a pinned sum, at any depth inside the node.
  bool cutsPinnedSum = false;
  int64_t mostTiles = 0;
  /// For each result. Only control flow has results that lack a factor which others have.
  SmallVector<int, 1> resultDims;
  SmallVector<Link, 3> operands;
  /// For a loop over a batch: the carries that end as sums over it. Tiles give partial sums of those.
  SmallVector<bool, 0> summed;

  bool isSummed(int result) const { return size_t(result) < summed.size() && summed[result]; }
  bool accumulates(int result) const { return kind == Kind::Reduced || isSummed(result); }
};

/// The factor that is this dimension of a result, or of an operand.
std::optional<Factor> factorOfResult(const Graph &graph, Value value, int dim);
std::optional<Factor> factorOfOperand(const Graph &graph, NodeId id, int operand, int dim);

/// The extent that tiles must cover for a node's result to be complete: the first result that has the factor.
int64_t extentOf(const Graph &graph, const Node &node, const Factor &factor);

/// For a regrouped factor, how many elements of that extent must stay together.
int64_t grainOf(const Graph &graph, const Node &node, const Factor &factor);

/// The same fraction of `extent` as `part` is of `whole`, which must come out exact.
int64_t fractionOf(int64_t extent, int64_t part, int64_t whole);

/// A copy of `node` that makes `extent` elements along a factor from tiles of its operands. Padding along the factor
/// itself is left to the caller.
Values addTileOfNode(Builder &b, const Node &node, const Factor &factor, ArrayRef<Value> operands, int64_t extent);

} // namespace snug
