//===- Phases.cpp - Runs a program twice, so that its gradient is never whole -===//

#include "snug/Transforms/Phases.h"

#include "Rewriting.h"
#include "snug/Graph/Effects.h"
#include "snug/Transforms/Pinning.h"

namespace snug {
namespace {

bool isScalar(const Node &node) { return node.resultCount() == 1 && node.shape().elements() == 1; }

bool isHeavy(const Node &node) {
  return isControlFlow(node.op) || ((node.op == Op::Dot || node.op == Op::Convolution) && !isScalar(node));
}

/// The scalars that follow from sums of heavy work, that arrays read, and that no heavy work waits for.
Values findTotals(const Graph &graph) {
  std::vector<bool> precedesHeavy(graph.size()), followsHeavy(graph.size()), isTotal(graph.size()),
      isListed(graph.size());
  for (NodeId id = graph.size(); id-- > 0;)
    for (Value operand : graph[id].operands)
      precedesHeavy[operand.node] = precedesHeavy[operand.node] || precedesHeavy[id] || isHeavy(graph[id]);
  Values totals;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node &node = graph[id];
    followsHeavy[id] = isHeavy(node);
    for (Value operand : node.operands) {
      followsHeavy[id] = followsHeavy[id] || followsHeavy[operand.node];
      isTotal[id] = isTotal[id] || isTotal[operand.node] || (isFold(node.op) && followsHeavy[operand.node]);
      if (isTotal[operand.node] && !isScalar(node) && !isListed[operand.node]) {
        isListed[operand.node] = true;
        totals.push_back(operand);
      }
    }
    isTotal[id] = isTotal[id] && isScalar(node) && !precedesHeavy[id];
  }
  return totals;
}

} // namespace

std::optional<Phases> splitAtTotals(const Graph &graph) {
  Values totals = findTotals(graph);
  if (totals.empty())
    return std::nullopt;
  std::vector<bool> inTotals = coneOf(graph, totals), inRest(graph.size()), isGiven(graph.size());
  for (Value total : totals)
    isGiven[total.node] = true;
  for (Value result : graph.results)
    inRest[result.node] = true;
  Graph shared = graph;
  bool repeatsHeavyWork = false;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!inRest[id] || isGiven[id])
      continue;
    for (Value operand : graph[id].operands)
      inRest[operand.node] = true;
    if (inTotals[id]) {
      if (runsOnce(graph[id]))
        return std::nullopt;
      repeatsHeavyWork |= isHeavy(graph[id]);
      pin(shared, id);
    }
  }
  if (!repeatsHeavyWork || llvm::any_of(totals, [&](Value total) { return hasEffect(graph[total]); }))
    return std::nullopt;

  Builder b;
  ValueMap map(graph);
  for (Value parameter : parametersLike(b, graph))
    map[parameter.node] = {parameter};
  for (Value total : totals)
    map[total.node] = {b.parameter(graph.shapeOf(total))};
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id)
    if (inRest[id] && !isGiven[id])
      map[id] = b.clone(shared[id], map(graph[id].operands));
  shared.results = totals;
  return Phases{withoutDeadNodes(std::move(shared)), b.finish(map(graph.results))};
}

Graph joinPhases(const Graph &totals, const Graph &rest) {
  Builder b;
  Values arguments = parametersLike(b, totals);
  for (Value total : b.inlineGraph(totals, Values(arguments)))
    arguments.push_back(b.add(Op::Materialize, {total}, {Shape(b.shapeOf(total))})[0]);
  return b.finish(b.inlineGraph(rest, arguments));
}

} // namespace snug
