//===- LoopMoves.h - Rewrites one control-flow node -----------------------===//

#pragma once

#include "snug/Fusion/Traits.h"

namespace snug {

/// Where the control-flow node `id` is after a move that renumbered the nodes before it.
NodeId sameLoopIn(const Graph &changed, const Graph &graph, NodeId id);

/// A copy of `graph` with `node` in place of the one at `id`. Its operands are values of `graph`.
Graph withNode(const Graph &graph, NodeId id, Node node);

/// Moves each invariant of `leastBytes` or more that is made from far smaller values into the regions that read it:
///
///   k = exp(outer(x, y))                for i:
///   for i: use(k[i, :])         =>        use(exp(outer(x, y))[i, :])
std::optional<Graph> sinkInvariants(const Graph &graph, const GraphTraits &traits, NodeId id, int64_t leastBytes);

/// Gives a For two steps in each trip. A carry that cannot be updated in place then goes to a spare buffer and back,
/// with no copy.
Graph unrollTwice(const Graph &graph, NodeId id);

} // namespace snug
