//===- NodeCheck.h - Checks one node against its row of Ops.def -----------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

struct NodeFault {
  std::string what;
};

inline void require(bool holds, const char *what) {
  if (!holds)
    throw NodeFault{what};
}

/// Throws a NodeFault. The node's operands and regions, and the type of its attributes, must be known to be sound.
void checkShapes(const Graph &graph, const Node &node);

} // namespace snug
