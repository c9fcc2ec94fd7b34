//===- Checks.h - Tests of a whole batch that each tile may make for itself -===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Whether a node asks if any element fails, or all pass, only to end the run with an error if one fails. Some tile
/// then fails exactly when the whole would.
bool onlyDecidesFailure(const Graph &graph, ArrayRef<SmallVector<NodeId, 2>> users, NodeId id);

} // namespace snug
