//===- Updates.cpp - Updates each layer inside the loop that makes its gradient -===//

#include "snug/Transforms/Updates.h"

#include "LoopBoundary.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

/// The loop, with the invariant `old` as the start of a stack's carry.
std::optional<Node> carryingInvariant(Loop loop, const Stack &stack, Value old) {
  const Value *found = llvm::find(ArrayRef(loop.node.operands).drop_front(loop.carryCount()), old);
  if (found == loop.node.operands.end())
    return std::nullopt;
  int operand = int(found - loop.node.operands.begin());
  const Graph &body = loop.body();
  if (!readsOneStep(loop, operand, stack.dim, stack.isReversed))
    return std::nullopt;
  Builder builder;
  Values arguments;
  for (NodeId id = 0; id < body.parameterCount; ++id)
    arguments.push_back(id == loop.parameter(operand).node ? arguments[loop.parameter(stack.carry).node]
                                                           : builder.parameter(body[id].shape()));
  Node changed = loop.node;
  changed.regions = {builder.finishRegion(builder.inlineGraph(body, arguments))};
  changed.operands[stack.carry] = old;
  changed.operands.erase(changed.operands.begin() + operand);
  return changed;
}

} // namespace

std::optional<Graph> withResultsMadeInLoops(const Graph &graph, const TransformOptions &options) {
  std::optional<Graph> moved = moveConsumers(graph, Results::AreFree);
  if (!moved)
    return std::nullopt;
  return reshapeUnitBroadcasts(moveIntoLoops(simplify(std::move(*moved)), options));
}

Graph overwriteDonated(Graph graph, ArrayRef<int> ties) {
  for (auto [result, tie] : llvm::zip(graph.results, ties)) {
    if (tie < 0 || graph[result].op != Op::For || graph.shapeOf(result) != graph[tie].shape())
      continue;
    Loop loop{graph[result]};
    for (const Stack &stack : stacksOf(loop))
      if (std::optional<Node> changed =
              stack.carry == result.result ? carryingInvariant(loop, stack, {tie, 0}) : std::nullopt) {
        graph.nodes[result.node] = std::move(*changed);
        break;
      }
  }
  return withoutDeadNodes(std::move(graph));
}

} // namespace snug
