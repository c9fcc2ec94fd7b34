//===- LoopAccumulators.cpp - Contracts the terms of a large sum, not the sum -===//
//
// The gradient for a large loop invariant is a sum with one term for each step. If
// all that is done with it is linear and ends small, it is done to each term:
//
//   for t: g += term(t)                  for t:
//   total = sum(g * d, rows)     =>        total += sum(term(t) * d, rows)
//
// A term may be far larger than its sum, so it is contracted in F64, which must be
// wider than the sum.
//
//===----------------------------------------------------------------------===//

#include "LoopBoundary.h"

#include <set>

namespace snug {
namespace {

using enum ScalarOp;

/// A smaller sum stays in the cache, where adding to it costs less than contracting each term.
constexpr int64_t kSmallestSumBytes = kMiB;
/// What is carried in its place must be this many times smaller.
constexpr int64_t kLeastGain = 16;
/// The most operations that a step may spend on each element of its term.
constexpr int64_t kMostWork = 32;
/// Each sum takes a walk over the graph.
constexpr int kMostSumsTried = 32;

/// Whether a carry is only added to.
bool isRunningSum(Loop loop, int carry, ArrayRef<int> uses) {
  const Graph &body = loop.body();
  Value sum = loop.parameter(carry);
  for (NodeId id = body.parameterCount; id < body.size() && uses[sum.node] == 1; ++id)
    if (llvm::is_contained(body[id].operands, sum)) {
      if (!body[id].is(Add) && !(body[id].is(Sub) && body[id].operands[0] == sum))
        return false;
      sum = {id, 0};
    }
  return sum == loop.next(carry) && uses[sum.node] == 1;
}

double dotWork(const Graph &graph, const Node &dot) {
  auto work = double(dot.shape().elements());
  for (auto [label, extent] : llvm::zip_equal(dot.as<DotAttrs>().lhs, graph.shapeOf(dot.operands[0]).dims))
    work *= label >= dot.shape().rank() ? double(extent) : 1;
  return work;
}

/// The nodes that are linear in a loop's result, up to the first small ones.
struct Contraction {
  std::vector<NodeId> nodes;
  Values ends;
  /// Marks the nodes that depend on the loop.
  std::vector<bool> isLate;
};

std::optional<Contraction> contractionOf(const Graph &graph, Value sum) {
  Contraction found{.isLate = std::vector<bool>(graph.size())};
  found.isLate[sum.node] = true;
  std::set<Value> linear{sum};
  int64_t elements = graph.shapeOf(sum).elements();
  double work = 0;
  auto isLinear = [&](Value x) { return linear.contains(x); };
  auto isLate = [&](Value x) { return bool(found.isLate[x.node]); };
  for (NodeId id = sum.node + 1; id < graph.size(); ++id) {
    const Node &node = graph[id];
    found.isLate[id] = llvm::any_of(node.operands, isLate);
    int64_t count = llvm::count_if(node.operands, isLinear);
    if (count == 0)
      continue;
    bool scales = node.is(Mul) || node.is(Neg) || node.op == Op::Dot || (node.is(Div) && isLinear(node.operands[0]));
    bool moves = node.op == Op::Broadcast || node.op == Op::Transpose || node.op == Op::Reshape ||
                 (node.op == Op::Reduce && plainCombiner(graph, node) == Add);
    if (count != llvm::count_if(node.operands, isLate) ||
        !(count == 1 ? scales || moves : node.is(Add) || node.is(Sub)))
      return std::nullopt;
    work += node.op == Op::Dot ? dotWork(graph, node) : double(node.shape().elements());
    found.nodes.push_back(id);
    if (node.shape().elements() <= elements / kLeastGain)
      found.ends.push_back({id, 0});
    else
      linear.insert({id, 0});
  }
  bool pays = !found.ends.empty() && work <= double(kMostWork) * double(elements);
  return pays && llvm::none_of(graph.results, isLinear) ? std::optional(std::move(found)) : std::nullopt;
}

Graph contractInside(const Graph &graph, Value sum, const Contraction &contraction) {
  Loop loop{graph[sum]};
  Builder builder;
  ValueMap map(graph);
  copyNeeded(builder, graph, map, sum.node, contraction.nodes, contraction.isLate);

  builder.source = loop.node.source;
  LoopBuilder inner(builder);
  Values arguments = inner.enter(map(loop.node.operands), loop.carryCount());
  Value unused = std::exchange(arguments[loop.parameter(sum.result).node], inner.splat(graph.shapeOf(sum), 0));
  Values next = inner.inlineGraph(loop.body(), arguments);
  std::map<Value, Value> terms{{sum, inner.convert(std::exchange(next[sum.result], unused), DType::F64)}};
  for (NodeId id : contraction.nodes) {
    Values operands;
    for (Value operand : graph[id].operands)
      operands.push_back(terms.contains(operand) ? terms[operand]
                                                 : inner.convert(inner.capture(map(operand)), DType::F64));
    Node wide = graph[id];
    wide.shapes[0].type = DType::F64;
    for (Region &combiner : wide.regions)
      combiner = widenedTo(combiner, DType::F64);
    terms[{id, 0}] = inner.clone(wide, operands)[0];
  }
  for (Value end : contraction.ends)
    next.push_back(
        inner.apply(Add, {inner.carry(builder.splat({DType::F64, graph.shapeOf(end).dims}, 0)), terms[end]}));
  map[sum.node] = inner.finishFor(loop.trips(), next);
  for (auto [end, total] : llvm::zip_equal(contraction.ends, llvm::drop_begin(map[sum.node], loop.carryCount())))
    map[end.node] = {builder.convert(total, graph.shapeOf(end).type)};
  return copyRest(builder, graph, map);
}

} // namespace

std::optional<Graph> contractAccumulators(const Graph &graph) {
  int tried = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Loop loop{graph[id]};
    if (!loop.isFor() || loop.isParallel())
      continue;
    std::vector<int> uses = useCounts(loop.body());
    for (auto [k, shape] : llvm::enumerate(loop.node.shapes)) {
      if (shape.type != DType::F32 || shape.bytes() < kSmallestSumBytes || !isSplat(graph, loop.node.operands[k], 0) ||
          ++tried > kMostSumsTried || !isRunningSum(loop, int(k), uses))
        continue;
      if (std::optional<Contraction> contraction = contractionOf(graph, {id, int(k)}))
        return contractInside(graph, {id, int(k)}, *contraction);
    }
  }
  return std::nullopt;
}

} // namespace snug
