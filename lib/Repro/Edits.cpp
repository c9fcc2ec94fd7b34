//===- Edits.cpp - The ways to make a graph smaller -----------------------===//

#include "Edits.h"

#include "snug/Graph/Builder.h"

#include <llvm/ADT/STLExtras.h>

#include <set>

namespace snug::reduce {
namespace {

/// Is given a node and its new operands. An empty answer keeps the node.
using Replace = llvm::function_ref<Values(Builder &, const Node &, const Values &)>;

Graph rebuild(const Graph &graph, Range nodes, Replace replace) {
  Builder builder;
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node &node = graph[id];
    builder.source = node.source;
    if (node.op == Op::Parameter) {
      map[id] = {builder.parameter(node.shape())};
      continue;
    }
    Values operands = map(node.operands);
    if (nodes.contains(id))
      map[id] = replace(builder, node, operands);
    if (map[id].empty())
      map[id] = builder.clone(node, operands);
  }
  return builder.finish(map(graph.results));
}

template <typename Make> Values forEachResult(const Node &node, Make make) {
  Values values;
  for (const Shape &shape : node.shapes)
    values.push_back(make(shape));
  return values;
}

Graph forwardOperands(const Graph &graph, Range nodes, bool last) {
  return rebuild(graph, nodes, [&](Builder &builder, const Node &node, Values operands) {
    if (last)
      std::ranges::reverse(operands);
    Values forwarded = forEachResult(node, [&](const Shape &shape) {
      auto *found = llvm::find_if(operands, [&](Value operand) { return builder.shapeOf(operand) == shape; });
      return found == operands.end() ? Value{} : *found;
    });
    return llvm::is_contained(forwarded, Value{}) ? Values{} : forwarded;
  });
}

Graph inlineRegions(const Graph &graph, Range nodes, bool last) {
  return rebuild(graph, nodes, [&](Builder &builder, const Node &node, Values arguments) {
    if (node.op == Op::Case)
      return builder.inlineGraph(last ? *node.regions.back() : *node.regions.front(), ArrayRef(arguments).drop_front());
    if (node.op == Op::For)
      arguments.insert(arguments.begin(), builder.scalar(DType::S64, 0));
    return isLoop(node.op) || node.op == Op::Call ? builder.inlineGraph(*node.regions.back(), arguments) : Values{};
  });
}

template <typename List> List without(const List &items, Range range) {
  List kept;
  for (auto [index, item] : llvm::enumerate(items))
    if (!range.contains(int(index)))
      kept.push_back(item);
  return kept;
}

Region withoutParameters(const Graph &region, Range parameters, Range results) {
  Builder builder;
  Values arguments;
  for (NodeId id = 0; id < region.parameterCount; ++id)
    arguments.push_back(parameters.contains(id) ? builder.splat(region[id].shape(), 0)
                                                : builder.parameter(region[id].shape()));
  return builder.finishRegion(without(builder.inlineGraph(region, arguments), results));
}

} // namespace

Graph dropResults(const Graph &graph, Range results) {
  Graph smaller = graph;
  smaller.results = without(graph.results, results);
  return withoutDeadNodes(std::move(smaller));
}

Graph dropWithUsers(const Graph &graph, Range nodes) {
  std::vector<bool> dropped(graph.size());
  std::set<Value> exposed;
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id) {
    const Values &operands = graph[id].operands;
    dropped[id] = nodes.contains(id) || llvm::any_of(operands, [&](Value operand) { return dropped[operand.node]; });
    for (Value operand : operands)
      if (dropped[id] && !dropped[operand.node] && !graph[operand].operands.empty())
        exposed.insert(operand);
  }
  Graph smaller = graph;
  llvm::erase_if(smaller.results, [&](Value result) { return dropped[result.node]; });
  for (Value result : smaller.results)
    exposed.erase(result);
  smaller.results.append(exposed.begin(), exposed.end());
  return withoutDeadNodes(std::move(smaller));
}

Graph replaceWithParameters(const Graph &graph, Range nodes) {
  return rebuild(graph, nodes, [](Builder &builder, const Node &node, const Values &) {
    // A scalar reads better as it is, and XLA looks for a reduction's identity.
    if (node.op == Op::Constant && node.shape().rank() == 0)
      return Values{};
    return forEachResult(node, [&](const Shape &shape) { return builder.parameter(shape); });
  });
}

Graph replaceWithZeros(const Graph &graph, Range nodes) {
  return rebuild(graph, nodes, [](Builder &builder, const Node &node, const Values &) {
    return node.operands.empty() ? Values{}
                                 : forEachResult(node, [&](const Shape &shape) { return builder.splat(shape, 0); });
  });
}

Graph forwardFirstOperands(const Graph &graph, Range nodes) { return forwardOperands(graph, nodes, false); }
Graph forwardLastOperands(const Graph &graph, Range nodes) { return forwardOperands(graph, nodes, true); }
Graph inlineFirstRegions(const Graph &graph, Range nodes) { return inlineRegions(graph, nodes, false); }
Graph inlineLastRegions(const Graph &graph, Range nodes) { return inlineRegions(graph, nodes, true); }

Graph dropLoopOperands(const Graph &graph, NodeId loop, Range operands) {
  return rebuild(graph, {loop, loop + 1}, [&](Builder &builder, const Node &node, const Values &inputs) {
    Node smaller = node;
    smaller.operands = without(inputs, operands);
    smaller.shapes = without(node.shapes, operands);
    if (smaller.shapes.empty())
      return Values{};
    int shift = node.op == Op::For;
    for (Region &region : smaller.regions)
      region = withoutParameters(*region, {operands.begin + shift, operands.end + shift},
                                 &region == &smaller.regions.back() ? operands : Range{});
    Values kept = builder.add(std::move(smaller)), results;
    for (int carry = 0, next = 0; carry < node.resultCount(); ++carry)
      results.push_back(operands.contains(carry) ? inputs[carry] : kept[next++]);
    return results;
  });
}

} // namespace snug::reduce
