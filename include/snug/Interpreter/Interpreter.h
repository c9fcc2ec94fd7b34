//===- Interpreter.h - The reference that everything else is tested against -===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Throws Unsupported, for a run that has reached something that only the module's caller can do.
[[noreturn]] void refuseToCall(const std::string &name);

/// Runs any graph, one node at a time. It refuses an `Opaque` node when it reaches one.
std::vector<Tensor> interpret(const Graph &graph, ArrayRef<Tensor> arguments);

std::vector<Tensor> interpretNode(const Node &node, ArrayRef<Tensor> operands);

} // namespace snug
