//===- ChainSplicer.h - Puts chains in the place of their folds -----------===//

#pragma once

#include "ChainTracer.h"

namespace snug {

/// The nodes that are still needed once the chains stand for their folds.
std::vector<bool> liveBeside(const Graph &graph, ArrayRef<TracedChain> chains);

/// A product that both a chain and the rest of the graph make is pinned.
Graph spliceChains(const Graph &graph, ArrayRef<TracedChain> chains);

} // namespace snug
