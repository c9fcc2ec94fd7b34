//===- Alignment.h - Which dimensions run straight through a node ---------===//
//
// A result dimension is free if each position along it is computed from the
// same position of the operands that have it. Slicing those operands along it
// and running the same node gives a slice of the result.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

struct Alignment {
  /// For each dimension of each operand, the free result dimension that it runs along, or -1.
  SmallVector<Dims, 3> operands;
  /// For each dimension of the results, which all have one rank.
  SmallVector<bool, 5> isFree;
};

/// Nothing for control flow and other nodes that cannot be sliced.
std::optional<Alignment> alignmentOf(const Graph &graph, const Node &node);

/// Dimensions that a reshape regroups among themselves. Unit dimensions are in no group.
struct ReshapeGroup {
  Dims from, to;
};
SmallVector<ReshapeGroup, 4> reshapeGroups(const Dims &from, const Dims &to);

} // namespace snug
