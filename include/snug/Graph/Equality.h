//===- Equality.h - Whether two graphs are the same but for source positions -===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// The same nodes in the same order, regions included.
bool computeAlike(const Graph &a, const Graph &b);

/// For two graphs with the same parameters: for each node of `graph`, one of `other` with the same value, or -1.
std::vector<NodeId> counterpartsIn(const Graph &other, const Graph &graph);

/// Equal for graphs that compute alike, and the same in every process. It does not look inside regions.
uint64_t structuralHash(const Graph &graph);

} // namespace snug
