//===- UnusedCarries.h - Stops loops from carrying what nothing needs -----===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Takes a graph in any form, and changes only its own loops, not those inside them.
Graph withoutUnusedCarries(const Graph &graph);

} // namespace snug
