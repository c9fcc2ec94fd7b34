//===- LoopBoundary.cpp - Moves work on stacked arrays into the loop ------===//

#include "LoopBoundary.h"

#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

/// A dot with fewer rows in a step runs slowly, which only a very large array makes up for.
constexpr int64_t kFewestStepRows = 16, kSmallestBytesForSlowDot = 16 * kMiB;

} // namespace

std::optional<Alignment> stepAlignment(const Graph &graph, const Node &node, int64_t dim) {
  std::optional<Alignment> alignment = alignmentOf(graph, node);
  if (!alignment || dim < 0 || !alignment->isFree[dim])
    return std::nullopt;
  if (node.op != Op::Dot)
    return alignment;
  int64_t rows = 1, bytes = node.shape().bytes();
  for (int side : {0, 1}) {
    const Dims &own = alignment->operands[side];
    if (!llvm::is_contained(own, dim))
      continue;
    bytes = std::max(bytes, graph.shapeOf(node.operands[side]).bytes());
    for (int64_t d : own)
      rows *= d >= 0 && d != dim ? node.shape().dims[d] : 1;
  }
  return rows >= kFewestStepRows || bytes >= kSmallestBytesForSlowDot ? alignment : std::nullopt;
}

void copyNeeded(Builder &builder, const Graph &graph, ValueMap &map, NodeId position, ArrayRef<NodeId> moved,
                const std::vector<bool> &isLate) {
  Values needed;
  for (NodeId id : moved)
    llvm::copy_if(graph[id].operands, std::back_inserter(needed), [&](Value x) { return !isLate[x.node]; });
  std::vector<bool> isEarly = coneOf(graph, needed);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (id < position || isEarly[id]) {
      builder.source = graph[id].source;
      map[id] = builder.clone(graph[id], map(graph[id].operands));
    }
}

Graph copyRest(Builder &builder, const Graph &graph, ValueMap &map) {
  for (NodeId id = 0; id < graph.size(); ++id)
    if (map[id].empty())
      map[id] = builder.clone(graph[id], map(graph[id].operands));
  return finishInPlace(builder, map(graph.results));
}

Value Steps::read(Value x, int64_t dim, Value position) {
  if (auto found = made.find(x); found != made.end() && found->second.dim == dim && found->second.position == position)
    return found->second.value;
  Value whole = inner.capture(outside(x));
  return dim < 0 ? whole : sliceAt(inner, whole, dim, position, extent);
}

void Steps::make(NodeId id, int64_t dim, Value position) {
  Node node = graph[id];
  Alignment alignment = *alignmentOf(graph, node);
  for (auto [operand, dims] : llvm::zip_equal(node.operands, alignment.operands))
    operand = read(operand, positionOf(dims, dim), position);
  // A node that mixes the steps is made whole, and fuses with the slice.
  bool isFree = alignment.isFree[dim];
  for (Shape &shape : node.shapes)
    shape.dims[dim] = isFree ? extent : shape.dims[dim];
  for (Value result : inner.add(std::move(node)))
    made[{id, result.result}] = {isFree ? result : sliceAt(inner, result, dim, position, extent), dim, position};
}

Graph moveIntoLoops(Graph graph, const TransformOptions &options) {
  Graph result = std::move(graph);
  for (int round = 0; round < kMostLevelsCrossed; ++round) {
    bool changed = false;
    result = rewriteGraphs(std::move(result), [&](Graph part) {
      if (llvm::none_of(part.nodes, [](const Node &node) { return node.op == Op::For; }))
        return part;
      std::optional<Graph> moved = round == 0 ? maskSlicedSteps(part) : std::nullopt;
      if (!moved)
        moved = moveConsumers(part);
      if (!moved)
        moved = moveProducers(part, Movable::Everything);
      if (!moved && !options.strictMath)
        moved = contractAccumulators(part);
      changed |= moved.has_value();
      return moved ? std::move(*moved) : std::move(part);
    });
    if (!changed)
      break;
    result = shrink(std::move(result), options);
  }
  return result;
}

} // namespace snug
