//===- Rewriting.cpp - Walks and queries that the passes share ------------===//

#include "Rewriting.h"

#include <llvm/ADT/DenseMap.h>

namespace snug {
namespace {

Graph rewriteGraphs(Graph graph, llvm::function_ref<Graph(Graph)> rewrite,
                    llvm::DenseMap<const Graph *, Region> &done) {
  for (Node &node : graph.nodes)
    for (Region &region : node.regions) {
      if (!done.contains(region.get())) {
        Region rewritten = std::make_shared<const Graph>(rewriteGraphs(*region, rewrite, done));
        done[region.get()] = rewritten;
      }
      region = done[region.get()];
    }
  return rewrite(std::move(graph));
}

} // namespace

Graph rewriteGraphs(Graph graph, llvm::function_ref<Graph(Graph)> rewrite) {
  llvm::DenseMap<const Graph *, Region> done;
  return rewriteGraphs(std::move(graph), rewrite, done);
}

Graph rewriteNodes(Graph graph, ArrayRef<Op> ops, llvm::function_ref<Values(Builder &, const Node &)> rewrite) {
  auto isOffered = [&](const Node &node) { return llvm::is_contained(ops, node.op); };
  return rewriteGraphs(std::move(graph), [&](Graph old) {
    if (llvm::none_of(old.nodes, isOffered))
      return old;
    Builder builder;
    ValueMap map(old);
    for (NodeId id = 0; id < old.size(); ++id) {
      Node &node = old.nodes[id];
      builder.source = node.source;
      node.operands = map(node.operands);
      map[id] = isOffered(node) ? rewrite(builder, node) : Values();
      if (map[id].empty())
        map[id] = node.op == Op::Parameter ? builder.clone(node, {}) : builder.add(std::move(node));
    }
    return builder.finish(map(old.results));
  });
}

std::vector<int> useCounts(const Graph &graph) {
  std::vector<int> counts(graph.size());
  for (const Node &node : graph.nodes)
    for (Value operand : node.operands)
      ++counts[operand.node];
  for (Value result : graph.results)
    ++counts[result.node];
  return counts;
}

Values inlineCone(Builder &builder, const Graph &graph, ArrayRef<Value> roots,
                  llvm::function_ref<Value(int)> argument) {
  std::vector<bool> needed = coneOf(graph, roots);
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (needed[id])
      map[id] = id < graph.parameterCount ? Values{argument(id)} : builder.clone(graph[id], map(graph[id].operands));
  return map(roots);
}

Graph finishInPlace(const Builder &builder, ArrayRef<Value> results) {
  Graph graph = builder.graph();
  graph.results.assign(results.begin(), results.end());
  return graph;
}

Values parametersLike(Builder &builder, const Graph &graph) {
  Values parameters;
  for (NodeId id = 0; id < graph.parameterCount; ++id) {
    builder.source = graph[id].source;
    parameters.push_back(builder.parameter(graph[id].shape()));
  }
  return parameters;
}

std::optional<Tensor> splatOf(const Graph &graph, Value x) {
  // Simplified graphs need one step; the bound keeps a long chain of views from costing quadratic time.
  constexpr int kMostViews = 4;
  for (int step = 0; step < kMostViews && (graph[x].op == Op::Broadcast || graph[x].op == Op::Reshape); ++step)
    x = graph[x].operands[0];
  if (graph[x].op != Op::Constant || graph[x].shape().rank() != 0)
    return std::nullopt;
  return graph[x].as<Tensor>();
}

bool isSplat(const Graph &graph, Value x, double number) {
  std::optional<Tensor> scalar = splatOf(graph, x);
  return scalar && scalar->numberAt(0) == number;
}

std::optional<int64_t> integerOf(const Graph &graph, Value x) {
  DType type = graph.shapeOf(x).type;
  std::optional<Tensor> scalar = isInteger(type) || type == DType::Pred ? splatOf(graph, x) : std::nullopt;
  if (!scalar || (type == DType::U64 && scalar->integerAt(0) < 0))
    return std::nullopt;
  return scalar->integerAt(0);
}

std::optional<ScalarOp> plainCombiner(const Graph &graph, const Node &node) {
  std::optional<ScalarOp> op = simpleCombiner(*node.regions[0]);
  std::optional<Tensor> init = op ? splatOf(graph, node.operands[1]) : std::nullopt;
  return init && *init == identityOf(*op, node.shape().type) ? op : std::nullopt;
}

bool isScalarMap(const Graph &region) {
  return llvm::all_of(region.nodes, [](const Node &node) {
    return (node.op == Op::Parameter || node.op == Op::Constant || node.op == Op::Elementwise) &&
           node.shape().rank() == 0;
  });
}

Region widenedTo(const Region &region, DType type) {
  auto fixesPrecision = [](const Node &node) { return node.is(ScalarOp::Bitcast) || node.is(ScalarOp::Convert); };
  if (!isScalarMap(*region) || llvm::any_of(region->nodes, fixesPrecision))
    return region;
  Builder builder;
  ValueMap map(*region);
  for (NodeId id = 0; id < region->size(); ++id) {
    Node node = (*region)[id];
    DType own = node.shape().type, wide = own;
    if (isFloat(realType(own)) && byteWidth(realType(own)) < byteWidth(type))
      wide = isComplex(own) ? DType::C128 : type;
    node.shapes[0].type = node.op == Op::Constant ? own : wide;
    map[id] = {builder.convert(builder.clone(node, map(node.operands))[0], wide)};
  }
  return builder.finishRegion(map(region->results));
}

Values applyToArrays(Builder &builder, const Graph &region, ArrayRef<Value> arrays) {
  Dims extents = builder.shapeOf(arrays[0]).dims;
  ValueMap map(region);
  for (NodeId id = 0; id < region.size(); ++id) {
    Node node = region[id];
    if (node.op == Op::Elementwise) {
      node.shapes[0].dims = extents;
      map[id] = builder.clone(node, map(node.operands));
    } else {
      map[id] = {node.op == Op::Parameter ? arrays[id] : builder.broadcast(builder.clone(node, {})[0], extents, {})};
    }
  }
  return map(region.results);
}

Value interleave(Builder &builder, Value even, Value odd, int64_t dim) {
  Dims extents = builder.shapeOf(even).dims;
  extents[dim] *= 2;
  return builder.reshape(stackAlong(builder, {even, odd}, dim + 1), extents);
}

Value everyOther(Builder &builder, Value x, int64_t dim, int64_t start) {
  return builder.sliceDim(x, dim, start, builder.shapeOf(x).dims[dim], 2);
}

Value stackAlong(Builder &builder, ArrayRef<Value> arrays, int64_t dim) {
  Dims extents = builder.shapeOf(arrays.front()).dims;
  extents.insert(extents.begin() + dim, 1);
  Values pieces;
  for (Value array : arrays)
    pieces.push_back(builder.reshape(array, extents));
  return builder.concatenate(pieces, dim);
}

Value unstack(Builder &builder, Value x, int64_t dim, int64_t index) {
  Dims extents = builder.shapeOf(x).dims;
  extents.erase(extents.begin() + dim);
  return builder.reshape(builder.sliceDim(x, dim, index, index + 1), extents);
}

} // namespace snug
