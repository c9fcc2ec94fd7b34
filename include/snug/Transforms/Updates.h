//===- Updates.h - Updates each layer inside the loop that makes its gradient -===//
//
//   for t: g[t] = grad(w[t])               for t:
//   w' = w - rate * g              =>        w[t] = w[t] - rate * grad(w[t])
//
// No arithmetic changes. For an update that needs a sum over all steps, see Phases.h.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Transforms/Pipeline.h"

namespace snug {

/// Each slice of a result is finished in the step that stacks what it is made from. Takes a prepared graph, and
/// returns nothing if that spares no large stack.
std::optional<Graph> withResultsMadeInLoops(const Graph &graph, const TransformOptions &options);

/// A loop that stacks result r, and reads only the same step of parameter `ties[r]`, carries that parameter instead.
Graph overwriteDonated(Graph graph, ArrayRef<int> ties);

} // namespace snug
