//===- LoopProducers.cpp - Makes a scan's input in the step that reads it -===//
//
//   xs = f(a)                       for t:
//   for t: use(xs[t])       =>        use(f(a[t]))
//
// One backward sweep finds the nodes whose every read ends in the same slice. A
// map over arrays that exist anyway is copied in, even if it has other readers.
//
//===----------------------------------------------------------------------===//

#include "LoopBoundary.h"

namespace snug {
namespace {

/// A node that is only read by one loop, each trip taking the position `start` of its body along `dim`.
struct Reading {
  NodeId loop = -1;
  int64_t dim = -1;
  Value start;
  bool operator==(const Reading &) const = default;
};

/// For each operand of a For, how it is read; `dim` is -1 unless one slice is all that a trip reads.
std::vector<Reading> readingsOf(const Graph &graph, NodeId id) {
  Loop loop{graph[id]};
  const Graph &body = loop.body();
  std::vector<Reading> readings(loop.operandCount());
  std::vector<int> uses = useCounts(body);
  for (const Node &slice : body.nodes) {
    int k = slice.op == Op::DynamicSlice ? loop.operandOf(slice.operands[0].node) : -1;
    if (k < loop.carryCount() || k >= loop.operandCount() || uses[slice.operands[0].node] != 1)
      continue;
    const Shape &whole = body.shapeOf(slice.operands[0]);
    for (int d = 0; d < whole.rank(); ++d)
      if (slice.shape().dims[d] == 1 && whole.dims[d] >= loop.trips() && whole.dims[d] > 1 &&
          slice.shape().elements() * whole.dims[d] == whole.elements())
        readings[k] = {id, d, slice.operands[1 + d]};
  }
  return readings;
}

/// Marks the maps that may be copied: they read only parameters, the results of loops, small arrays and other such
/// maps.
std::vector<bool> lightMaps(const Graph &graph) {
  std::vector<bool> isLight(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    isLight[id] =
        (graph[id].op == Op::Elementwise || isMovement(graph[id].op)) && llvm::all_of(graph[id].operands, [&](Value x) {
          return isLight[x.node] || graph[x].op == Op::Parameter || graph[x].op == Op::For ||
                 graph.shapeOf(x).bytes() < kSmallestMovedBytes;
        });
  return isLight;
}

/// For each node, its reading if it is to move into a loop.
std::vector<Reading> movedProducers(const Graph &graph, Movable movable) {
  std::vector<std::optional<Reading>> readings(graph.size());
  std::vector<Reading> moved(graph.size());
  std::vector<bool> isReadWhole(graph.size()), isLight = lightMaps(graph);
  for (Value result : graph.results)
    isReadWhole[result.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node &node = graph[id];
    Reading own = readings[id].value_or(Reading{});
    std::vector<Reading> ofOperands(node.operands.size());
    bool mayMove = own.dim >= 0 && node.shape().bytes() >= kSmallestMovedBytes && (!isReadWhole[id] || isLight[id]) &&
                   (movable == Movable::Everything || isMovement(node.op));
    if (node.op == Op::For && !Loop{node}.isParallel()) {
      ofOperands = readingsOf(graph, id);
    } else if (std::optional<Alignment> alignment = mayMove ? stepAlignment(graph, node, own.dim) : std::nullopt) {
      moved[id] = own;
      for (auto [reading, dims] : llvm::zip_equal(ofOperands, alignment->operands))
        reading = {own.loop, positionOf(dims, own.dim), own.start};
    } else if (mayMove && node.op == Op::Pad && graph.shapeOf(node.operands[0]).bytes() < node.shape().bytes()) {
      // The gradient of some chosen steps is padded to all of them.
      moved[id] = own;
    }
    for (auto [operand, reading] : llvm::zip_equal(node.operands, ofOperands)) {
      std::optional<Reading> &known = readings[operand.node];
      // Of two loops that read a light map, the earlier takes it in this round.
      if (reading.dim < 0 || (moved[id].dim >= 0 && isReadWhole[id]) || known.value_or(reading) != reading)
        isReadWhole[operand.node] = true;
      if (reading.dim >= 0)
        known = known && known->loop == reading.loop && *known != reading ? Reading{} : reading;
    }
  }
  return moved;
}

Values withProducersInside(Builder &builder, const Graph &graph, const ValueMap &map, NodeId id,
                           ArrayRef<NodeId> producers, ArrayRef<Reading> moved) {
  Loop loop{graph[id]};
  const Graph &body = loop.body();
  LoopBuilder inner(builder);
  Steps steps(graph, map, inner);
  ValueMap inside(body);
  for (auto [k, argument] : llvm::enumerate(inner.enter(map(loop.node.operands), loop.carryCount())))
    inside[NodeId(k)] = {argument};
  std::vector<Reading> readings = readingsOf(graph, id);
  for (NodeId k = body.parameterCount; k < body.size(); ++k) {
    const Node &node = body[k];
    int operand = node.op == Op::DynamicSlice ? loop.operandOf(node.operands[0].node) : loop.operandCount();
    Value array = operand < loop.operandCount() ? loop.node.operands[operand] : Value();
    if (!array || moved[array.node].dim < 0 || moved[array.node] != readings[operand]) {
      inside[k] = inner.clone(node, inside(node.operands));
      continue;
    }
    if (Value start = moved[array.node].start; !steps.made.contains(array))
      for (NodeId producer : producers)
        if (moved[producer].start == start)
          steps.make(producer, moved[producer].dim, inside(start));
    inside[k] = {steps.made[array].value};
  }
  return inner.finishFor(loop.trips(), inside(body.results));
}

} // namespace

std::optional<Graph> moveProducers(const Graph &graph, Movable movable) {
  std::vector<Reading> moved = movedProducers(graph, movable);
  std::map<NodeId, SmallVector<NodeId>> producers;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (moved[id].dim >= 0)
      producers[moved[id].loop].push_back(id);
  if (producers.empty())
    return std::nullopt;
  Builder builder;
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    builder.source = graph[id].source;
    map[id] = producers.contains(id) ? withProducersInside(builder, graph, map, id, producers[id], moved)
                                     : builder.clone(graph[id], map(graph[id].operands));
  }
  return builder.finish(map(graph.results));
}

} // namespace snug
