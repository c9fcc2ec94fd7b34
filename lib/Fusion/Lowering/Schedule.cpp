//===- Schedule.cpp - Lists a graph's kernels and control flow in order ---===//

#include "snug/Fusion/GroupCost.h"
#include "snug/Fusion/KernelFormation.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

Schedule scheduleGraph(const Graph &graph, RegionContext context, const Processor &processor, int64_t spareBytes) {
  Machine machine{processor, context.threads};
  GraphTraits traits(graph);
  Grouping grouping = groupNodes(graph, traits, machine);
  Schedule schedule;
  for (auto [number, group] : llvm::enumerate(grouping.groups)) {
    if (isControlFlow(graph[group.root].op)) {
      Operation &operation = schedule.operations.emplace_back(Operation{.node = group.root});
      for (Value operand : graph[group.root].operands)
        operation.values.push_back(traits.storageOf(operand));
      continue;
    }
    Operation &operation = schedule.operations.emplace_back(
        graph[group.root].op == Op::Chain        ? formChainKernel(graph, traits, grouping, int(number), context)
        : traits[group.root].role == Role::Whole ? formLibraryKernel(graph, traits, group.root)
                                                 : formLoopKernel(graph, traits, grouping, int(number), context));
    GroupCost cost = costOfGroup(graph, traits, group, machine);
    operation.kernel->threads = cost.within(machine).threadsFor(cost.seconds);
    operation.kernel->spareBytes = spareBytes;
    operation.flops = cost.flops;
    operation.bytesMoved = cost.bytesMoved;
  }
  for (Value result : graph.results)
    schedule.results.push_back(traits.storageOf(result));
  return schedule;
}

} // namespace snug
