//===- Spine.h - The heaviest path through a graph, and where it turns back -===//

#pragma once

#include "Layering.h"

namespace snug {

/// Of all its results.
double bytesOf(const Node &node);

struct Spine {
  std::vector<NodeId> nodes;
  /// For each node of the graph: the first step that needs it, or one past the last; and the last step that it needs,
  /// or -1.
  std::vector<int> neededBy, readyAfter;
};

/// Only nodes that will be in layers count.
Spine findSpine(const Graph &graph, const Layering &layering);

/// The step across which most values wait, if each node runs as soon as it can.
int findTurn(const Graph &graph, const Layering &layering, const Spine &spine);

} // namespace snug
