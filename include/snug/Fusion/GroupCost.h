//===- GroupCost.h - What one kernel is expected to cost ------------------===//

#pragma once

#include "snug/Fusion/Grouping.h"

namespace snug {

struct GroupCost {
  /// On one thread.
  double seconds = 0;
  double flops = 0, bytesMoved = 0;
  /// How many GPU threads it can keep busy.
  double points = 1;
  /// How many of a CPU's threads it can.
  int64_t mostThreads = INT32_MAX;
  /// Of a contraction, for each thread. The real figure is known only once the kernel is formed.
  int64_t workspace = 0;

  /// The part of a machine that it uses.
  Machine within(const Machine &machine) const {
    return {machine.processor, int(std::clamp<int64_t>(mostThreads, 1, machine.threads))};
  }
};

/// Whether a node is a scatter whose updates may meet, with no columns for a CPU's threads and lanes to share out.
bool scattersInTurn(const Node &node);

/// The bytes that compete with a value for the cache.
using CachePressure = llvm::function_ref<int64_t(Value)>;

/// For any group but control flow. With no `pressure`, each array has the cache to itself.
GroupCost costOfGroup(const Graph &graph, const GraphTraits &traits, const Group &group, const Machine &machine,
                      CachePressure pressure = {});

} // namespace snug
