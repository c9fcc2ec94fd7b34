//===- Edits.h - The ways to make a graph smaller -------------------------===//
//
// Each edit applies to a range of items: nodes, results or carries. It keeps the
// graph valid, and is free to change what the graph computes.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug::reduce {

struct Range {
  int begin = 0, end = 0;
  bool contains(int index) const { return begin <= index && index < end; }
};

/// For the entry graph. Parameters keep their positions; new ones follow them.
Graph dropResults(const Graph &graph, Range results);
/// Removes the nodes in the range and all their users. What those read becomes a result.
Graph dropWithUsers(const Graph &graph, Range nodes);
Graph replaceWithParameters(const Graph &graph, Range nodes);

/// For any graph: its parameters and the shapes of its results stay as they are.
Graph replaceWithZeros(const Graph &graph, Range nodes);
/// Replaces each node with its first, or last, operand of the same shape.
Graph forwardFirstOperands(const Graph &graph, Range nodes);
Graph forwardLastOperands(const Graph &graph, Range nodes);
/// Replaces a loop with one trip of it, a call with its callee, and a branch with its first, or last, case.
Graph inlineFirstRegions(const Graph &graph, Range nodes);
Graph inlineLastRegions(const Graph &graph, Range nodes);

/// Stops a loop from taking these operands. Inside it they are zeros, and after it they are as they were.
Graph dropLoopOperands(const Graph &graph, NodeId loop, Range operands);

} // namespace snug::reduce
