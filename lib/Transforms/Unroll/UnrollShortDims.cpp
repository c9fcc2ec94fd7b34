//===- UnrollShortDims.cpp - Writes out sums and sorts of a few elements ----===//
//
// A sum over three coordinates in the middle of a large map costs more in loop
// overhead and strided loads than in arithmetic. Written out, it is a plain map
// over the long dimensions, which fuses with its neighbours:
//
//   sum((x[:, None] - y) ** 2, -1)  =>  (x0[:, None] - y0) ** 2 + (x1[:, None] - y1) ** 2 + ...
//
// A sum is unrolled only over broadcasts or a stack, so no large array is sliced.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "ShortMap.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

/// The most terms of a reduction, and of a dot, which otherwise has a micro-kernel.
constexpr int64_t kMostTerms = 16, kMostDotTerms = 4;
/// The most pieces of a stack, and elements of a sort: a network for more would not fit in one kernel.
constexpr int64_t kMostPieces = 32;
/// A network is hundreds of nodes, so it takes many lines to pay for its compile time, and a module gets only a few.
constexpr int64_t kFewestSortedLines = 4096, kMostNetworks = 8;

Value foldTerms(Builder &builder, Value x, int64_t dim, ScalarOp op) {
  int64_t count = builder.shapeOf(x).dims[dim];
  if (count > kMostPieces)
    return {};
  ShortMap map(builder, x, dim);
  if (!map.isFound() || (count > kMostTerms && !map.readsStack()))
    return {};
  Value result = map.at(0);
  bool sumsProducts = op == ScalarOp::Add && builder[x].is(ScalarOp::Mul) && isFloat(builder.shapeOf(x).type);
  for (int64_t k = 1; k < count; ++k) {
    Value term = map.at(k);
    Values factors = sumsProducts ? builder[term].operands : Values();
    result = sumsProducts ? builder.apply(ScalarOp::Fma, {factors[0], factors[1], result})
                          : builder.apply(op, {result, term});
  }
  return result;
}

Value unrollDot(Builder &builder, const Node &node) {
  const auto &labels = node.as<DotAttrs>();
  Shape lhs = builder.shapeOf(node.operands[0]);
  int64_t rank = node.shape().rank(), summed = positionOf(labels.lhs, rank);
  if (summed < 0 || llvm::is_contained(labels.lhs, rank + 1) || lhs.dims[summed] > kMostDotTerms ||
      lhs.type != node.shape().type)
    return {};
  Dims extents = node.shape().dims;
  extents.push_back(lhs.dims[summed]);
  Value terms = builder.apply(ScalarOp::Mul, {builder.broadcast(node.operands[0], extents, labels.lhs),
                                              builder.broadcast(node.operands[1], extents, labels.rhs)});
  return foldTerms(builder, terms, rank, ScalarOp::Add);
}

Value unroll(Builder &builder, const Node &node) {
  if ((node.op != Op::Dot && node.op != Op::Reduce) || isHalf(node.shape().type) || node.rounding != Rounding::Free)
    return {};
  if (node.op == Op::Dot)
    return unrollDot(builder, node);
  std::optional<ScalarOp> op = plainCombiner(builder.graph(), node);
  return op && node.dims().size() == 1 ? foldTerms(builder, node.operands[0], node.dim(), *op) : Value();
}

/// Marks the short sorts of which only single positions are read.
std::vector<bool> orderStatistics(const Graph &graph) {
  std::vector<bool> marked(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node &node = graph[id];
    for (Value operand : node.operands)
      if (marked[operand.node] && (node.op != Op::Slice || node.shape().dims[graph[operand].dim()] != 1))
        marked[operand.node] = false;
    if (node.op == Op::Sort) {
      const Shape &shape = graph.shapeOf(node.operands[0]);
      marked[id] =
          shape.dims[node.dim()] <= kMostPieces && shape.elements() >= kFewestSortedLines * shape.dims[node.dim()];
    }
  }
  for (Value result : graph.results)
    marked[result.node] = false;
  return marked;
}

} // namespace

Graph unrollShortDims(Graph graph, const TransformOptions &options) {
  bool changed = false;
  int64_t networks = 0;
  Graph result = rewriteGraphs(std::move(graph), [&](Graph old) {
    auto mayUnroll = [](const Node &node) {
      return node.op == Op::Dot || node.op == Op::Reduce || node.op == Op::Sort;
    };
    if (llvm::none_of(old.nodes, mayUnroll))
      return old;
    std::vector<bool> isStatistic = orderStatistics(old);
    Builder builder;
    ValueMap map(old);
    for (NodeId id = 0; id < old.size(); ++id) {
      Node &node = old.nodes[id];
      builder.source = node.source;
      node.operands = map(node.operands);
      bool sorts = isStatistic[id] && networks < kMostNetworks && !(options.strictMath && isFloat(node.shape().type));
      Value unrolled = sorts ? sortByNetwork(builder, node) : unroll(builder, node);
      networks += sorts && unrolled;
      changed |= bool(unrolled);
      map[id] = unrolled ? Values{unrolled} : builder.clone(node, node.operands);
    }
    return builder.finish(map(old.results));
  });
  return changed ? simplify(std::move(result)) : std::move(result);
}

} // namespace snug
