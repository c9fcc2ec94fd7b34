//===- DimMap.h - How dimensions pass through a node ----------------------===//
//
// An iteration dimension runs through a node as a letter runs through an einsum:
//
//   dot ik,kj->ij     i: rows of the result, from rows of lhs and all of rhs
//                     k: no result has it; it pairs columns of lhs with rows of rhs
//   slice [3:99:2]    position p of the result reads position 2p + 3
//
// A dimension along which a node mixes its elements, as a sort does, is left out.
// The rewrites, the tiler, fusion and the emitter of indices all read this one map.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// In place of a dimension. It is also what `positionOf` gives for one that is missing.
constexpr int kWhole = -1;

/// Position p reads `reach` elements of an operand's dimension, from `p * scale + offset`.
struct Link {
  int dim = kWhole;
  int64_t scale = 1, offset = 0, reach = 1;
  /// The scalar operand that is added at run time, or 0.
  int start = 0;
};

struct IterationDim {
  enum class Kind : uint8_t {
    Parallel,
    Reduced,   ///< No result has it.
    Regrouped, ///< Its dimensions differ in extent, as in a reshape. A part is the same fraction of each.
  };
  Kind kind = Kind::Parallel;
  /// The same in every result.
  int resultDim = kWhole;
  /// Its links shift or scale positions, or an operand's extent differs from its own.
  bool hasHalo = false;
  /// The most parts that it can have where it passes a reshape or a convolution's groups; otherwise 0.
  int64_t mostTiles = 0;
  SmallVector<Link, 3> operands;

  /// Each position is computed from the same position of the operands that have it, and from no other.
  bool isAligned() const;
};

/// Empty for control flow, whose dimensions depend on its regions.
SmallVector<IterationDim, 4> dimMapOf(const Graph &graph, const Node &node);

Dims withoutUnits(ArrayRef<int64_t> dims);

/// Dimensions that a reshape regroups among themselves. Unit dimensions are in no group.
struct ReshapeGroup {
  Dims from, to;
};
SmallVector<ReshapeGroup, 4> reshapeGroups(ArrayRef<int64_t> from, ArrayRef<int64_t> to);

} // namespace snug
