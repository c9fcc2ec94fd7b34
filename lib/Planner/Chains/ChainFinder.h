//===- ChainFinder.h - Sorts the folds of a graph into chains -------------===//

#pragma once

#include "ChainTracer.h"
#include "snug/Target/Processor.h"

namespace snug {

/// Each fits the processor, and none needs its own results by way of another. Regions are left alone.
std::vector<TracedChain> findChains(const Graph &graph, const Processor &processor, bool skipsZeros);

double secondsOf(const TracedChain &chain, const Processor &processor);

} // namespace snug
