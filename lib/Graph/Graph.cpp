//===- Graph.cpp - Queries on graphs --------------------------------------===//

#include "snug/Graph/Graph.h"
#include "snug/Graph/Effects.h"

#include <llvm/ADT/SetVector.h>

namespace snug {

SmallVector<Shape, 2> shapesOf(const Graph &graph, ArrayRef<Value> values) {
  SmallVector<Shape, 2> shapes;
  for (Value value : values)
    shapes.push_back(graph.shapeOf(value));
  return shapes;
}

std::vector<const Graph *> graphsIn(const Graph &root) {
  llvm::SetVector<const Graph *, std::vector<const Graph *>> graphs;
  graphs.insert(&root);
  for (size_t i = 0; i < graphs.size(); ++i)
    for (const Node &node : graphs[i]->nodes)
      for (const Region &region : node.regions)
        graphs.insert(region.get());
  return graphs.takeVector();
}

std::vector<SmallVector<NodeId, 2>> usersOf(const Graph &graph) {
  std::vector<SmallVector<NodeId, 2>> users(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    for (Value operand : graph[id].operands)
      if (users[operand.node].empty() || users[operand.node].back() != id)
        users[operand.node].push_back(id);
  return users;
}

std::vector<bool> coneOf(const Graph &graph, ArrayRef<Value> roots) {
  std::vector<bool> needed(graph.size());
  for (Value root : roots)
    needed[root.node] = true;
  for (NodeId id = graph.size(); id-- > 0;)
    if (needed[id])
      for (Value operand : graph[id].operands)
        needed[operand.node] = true;
  return needed;
}

Graph withoutDeadNodes(Graph graph) {
  std::vector<bool> live(graph.size());
  for (Value result : graph.results)
    live[result.node] = true;
  graph.hasLooseEffects = false;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (hasLooseEffect(graph[id]))
      live[id] = graph.hasLooseEffects = true;
    if (live[id])
      for (Value operand : graph[id].operands)
        live[operand.node] = true;
  }

  std::vector<NodeId> renumbered(graph.size(), -1);
  std::vector<Node> parameters;
  parameters.reserve(graph.parameterCount);
  bool parametersLead = true;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].op == Op::Parameter) {
      renumbered[id] = NodeId(parameters.size());
      parametersLead &= renumbered[id] == id;
      parameters.push_back(std::move(graph.nodes[id]));
    }
  NodeId next = NodeId(parameters.size()), kept = parametersLead ? next : 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (renumbered[id] >= 0 || !live[id])
      continue;
    renumbered[id] = next++;
    for (Value &operand : graph.nodes[id].operands)
      operand.node = renumbered[operand.node];
    if (kept++ != id)
      graph.nodes[kept - 1] = std::move(graph.nodes[id]);
  }
  graph.nodes.resize(next);
  if (!parametersLead)
    std::move_backward(graph.nodes.begin(), graph.nodes.begin() + kept, graph.nodes.end());
  llvm::move(parameters, graph.nodes.begin());
  for (Value &result : graph.results)
    result.node = renumbered[result.node];
  return graph;
}

std::optional<ScalarOp> simpleCombiner(const Graph &region) {
  if (region.parameterCount != 2 || region.results.size() != 1 || region.hasLooseEffects)
    return std::nullopt;
  const Node &root = region[region.results.front()];
  if (root.operands.size() != 2 || std::min(root.operands[0], root.operands[1]).node != 0 ||
      std::max(root.operands[0], root.operands[1]).node != 1)
    return std::nullopt;
  using enum ScalarOp;
  for (ScalarOp op : {Add, Mul, Min, Max, And, Or, Xor})
    if (root.is(op))
      return op;
  return std::nullopt;
}

} // namespace snug
