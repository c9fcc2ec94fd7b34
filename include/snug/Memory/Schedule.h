//===- Schedule.h - A graph as kernels in order, before it has buffers ----===//
//
// Every value named here is one that owns memory: never the result of a Reshape
// or a Materialize, which only rename their operand's bytes.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Kernel/Kernel.h"

namespace snug {

struct Operation {
  /// The control-flow node, or the node that best describes the kernel.
  NodeId node = -1;
  /// Absent for control flow.
  std::optional<Kernel> kernel;
  /// What is in each of the kernel's slots, or the operands of control flow.
  Values values;
  /// Written slots that must start with the elements of another value.
  SmallVector<std::pair<int, Value>, 1> bases;
  /// Pairs of a written and a read slot that may be one buffer.
  SmallVector<std::pair<int, int>, 2> shareable;
  double flops = 0, bytesMoved = 0;
};

struct Schedule {
  std::vector<Operation> operations;
  Values results;
};

/// What a region's schedule depends on, beside the region.
struct RegionContext {
  int threads = 1;
  /// For the body of a For, which bounds its first parameter.
  std::optional<int64_t> trips;

  /// The context of the regions of a control-flow node.
  RegionContext inside(const Node &node) const {
    if (node.op != Op::For)
      return {threads, std::nullopt};
    return {node.as<ForAttrs>().workers > 1 ? 1 : threads, node.as<ForAttrs>().trips};
  }
};

} // namespace snug
