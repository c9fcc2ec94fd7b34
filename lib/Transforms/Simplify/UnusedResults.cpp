//===- UnusedResults.cpp - Stops computing results that nothing reads -----===//

#include "Loops/Loops.h"
#include "RegionBuilder.h"
#include "Rules.h"
#include "snug/Transforms/UnusedCarries.h"

#include <llvm/ADT/DenseSet.h>

namespace snug {
namespace {

template <typename Range> Range keptOf(const Range &all, ArrayRef<bool> keep) {
  Range kept;
  for (auto [element, isKept] : llvm::zip(all, keep))
    if (isKept)
      kept.push_back(element);
  return kept;
}

/// All the node's results, given those that were kept.
Values spread(Builder &s, const Node &node, ArrayRef<bool> keep, ArrayRef<Value> kept) {
  Values results;
  for (auto [shape, isKept] : llvm::zip_equal(node.shapes, keep))
    results.push_back(isKept ? kept.consume_front() : s.undefined(shape));
  return results;
}

Values dropCarries(Builder &s, Loop loop, ArrayRef<bool> used) {
  std::vector<bool> needed = neededOperands(loop, used);
  SmallVector<bool> keep(needed.begin(), needed.begin() + loop.carryCount());
  if (loop.isParallel() || !llvm::is_contained(keep, false))
    return {};
  LoopBuilder inner(s);
  Values arguments;
  for (auto [k, operand] : llvm::enumerate(loop.node.operands))
    arguments.push_back(!needed[k] ? Value() : k < keep.size() ? inner.carry(operand) : inner.capture(operand));
  auto argument = [&](int id) { return loop.operandOf(id) < 0 ? inner.index : arguments[loop.operandOf(id)]; };
  Values next = inlineCone(inner, loop.body(), keptOf(loop.body().results, keep), argument);
  if (loop.isFor())
    return spread(s, loop.node, keep, inner.finishFor(loop.trips(), next));
  const Graph &condition = *loop.node.regions[0];
  return spread(s, loop.node, keep,
                inner.finishWhile(inlineCone(inner, condition, condition.results, argument)[0], next));
}

/// A sort must keep the operands that its comparator reads.
Values dropSorted(Simplifier &s, const Node &node, ArrayRef<bool> used) {
  const Graph &comparator = *node.regions[0];
  std::vector<bool> compared = coneOf(comparator, comparator.results);
  SmallVector<bool> keep;
  Builder smaller;
  Values arguments;
  for (auto [k, shape] : llvm::enumerate(node.shapes)) {
    keep.push_back(used[k] || compared[2 * k] || compared[2 * k + 1]);
    for (int side = 0; side < 2; ++side)
      arguments.push_back(keep.back() ? smaller.parameter({shape.type, {}}) : Value());
  }
  if (!llvm::is_contained(keep, false))
    return {};
  Region region = smaller.finishRegion(smaller.inlineGraph(comparator, arguments));
  return spread(s, node, keep,
                s.add(Op::Sort, keptOf(node.operands, keep), keptOf(node.shapes, keep), node.dims(), {region}));
}

} // namespace

Graph withoutUnusedCarries(const Graph &graph) {
  llvm::DenseSet<Value> read(graph.results.begin(), graph.results.end());
  for (const Node &node : graph.nodes)
    read.insert_range(node.operands);
  Builder builder;
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    node.operands = map(node.operands);
    builder.source = node.source;
    SmallVector<bool> used;
    for (int result = 0; isLoop(node.op) && result < node.resultCount(); ++result)
      used.push_back(read.contains({id, result}));
    if (llvm::is_contained(used, false))
      map[id] = dropCarries(builder, Loop{node}, used);
    if (map[id].empty())
      map[id] = id < graph.parameterCount ? Values{builder.parameter(node.shape())} : builder.add(std::move(node));
  }
  return builder.finish(map(graph.results));
}

Values dropUnusedResults(Simplifier &s, const Node &node, ArrayRef<bool> used) {
  if (isLoop(node.op))
    return dropCarries(s, Loop{node}, used);
  if (node.op == Op::Sort)
    return dropSorted(s, node, used);
  if (node.op != Op::Case && node.op != Op::Barrier)
    return {};
  Node copy = node;
  copy.shapes = keptOf(node.shapes, used);
  if (node.op == Op::Barrier)
    copy.operands = keptOf(node.operands, used);
  for (Region &region : copy.regions) {
    Graph branch = *region;
    branch.results = keptOf(branch.results, used);
    region = std::make_shared<const Graph>(withoutDeadNodes(std::move(branch)));
  }
  return spread(s, node, used, copy.shapes.empty() ? Values() : s.add(std::move(copy)));
}

} // namespace snug
