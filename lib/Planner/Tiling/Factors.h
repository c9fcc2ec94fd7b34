//===- Factors.h - How each operation can be cut into tiles ---------------===//
//
// A factor is a dimension that runs through a node, as a letter runs through an
// einsum. A tile of the result along it needs only tiles of some operands:
//
//   dot ik,kj->ij    i: rows of the result, from rows of lhs and all of rhs
//                    k: a partial sum, from columns of lhs and rows of rhs
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

/// In place of a dimension. It is also what `positionOf` gives for one that is missing.
constexpr int kWhole = -1;

/// Elements `start` to `start + n - 1` along a factor read the operand from `start * scale + offset`, and
/// `(n - 1) * scale + reach` elements of it.
struct Link {
  int dim = kWhole;
  int64_t scale = 1, offset = 0, reach = 1;
};

struct Factor {
  enum class Kind : uint8_t {
    Parallel,
    Reduced,   ///< No result has it: tiles give partial results.
    Regrouped, ///< Its dimensions differ in extent, as in a reshape. A tile is the same fraction of each.
  };
  Kind kind = Kind::Parallel;
  /// Its links shift or widen tiles, and extents may differ from the operand's.
  bool hasHalo = false;
  /// Its elements decide when a `while` ends, at any depth inside the node.
  bool decidesTrips = false;
  /// Tiles along it would change the order of a pinned sum, at any depth inside the node.
  bool cutsPinnedSum = false;
  /// The most tiles that it can have where it passes a reshape or a convolution's groups; otherwise 0.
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

/// The same fraction of `extent` as `part` is of `whole`, which must come out exact.
int64_t fractionOf(int64_t extent, int64_t part, int64_t whole);

/// A copy of `node` that makes `extent` elements along a factor from tiles of its operands. Padding along the factor
/// itself is left to the caller.
Values addTileOfNode(Builder &b, const Node &node, const Factor &factor, ArrayRef<Value> operands, int64_t extent);

} // namespace snug
