//===- KernelFormation.h - Turns groups of nodes into kernels -------------===//

#pragma once

#include "snug/Fusion/Grouping.h"

#include "snug/Memory/Schedule.h"

namespace snug {

/// The kernel of any group but a Whole node's.
Operation formLoopKernel(const Graph &graph, const GraphTraits &traits, const Grouping &grouping, int group,
                         RegionContext context);

Operation formChainKernel(const Graph &graph, const GraphTraits &traits, const Grouping &grouping, int group,
                          RegionContext context);

/// The kernel of any other Whole node that is not control flow.
Operation formLibraryKernel(const Graph &graph, const GraphTraits &traits, NodeId id);

/// `spareBytes` is as in `Kernel`.
Schedule scheduleGraph(const Graph &graph, RegionContext context, const Processor &processor,
                       int64_t spareBytes = INT64_MAX);

} // namespace snug
