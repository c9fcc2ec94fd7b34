//===- LoopSpans.cpp - Masks steps in place of slicing them off -----------===//
//
// A slice of a scan's output shifts the steps, and its gradient shifts them back.
// With a mask, step t stays at position t, so the work can move into the loops:
//
//   sum(g(ys[50:]))           =>  sum(where(t >= 50, g(ys), 0))
//   pad(g(ys[50:]), 50)       =>  where(t >= 50, g(ys), 0)
//
//===----------------------------------------------------------------------===//

#include "LoopBoundary.h"

namespace snug {
namespace {

using enum ScalarOp;

/// An array that is positions `first` to `first + count - 1`, along `dim`, of one with an element for each step.
struct Span {
  int64_t dim = 0, first = 0, count = 0, steps = 0;
  bool operator==(const Span &) const = default;
};

class Widener {
public:
  explicit Widener(const Graph &graph) : graph(graph), map(graph) {}

  std::optional<Graph> run() {
    bool changed = false;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      builder.source = node.source;
      Value masked = finish(node);
      changed |= bool(masked);
      map[id] = masked ? Values{masked} : builder.clone(node, map(node.operands));
      if (node.op == Op::For)
        for (const Stack &stack : stacksOf(Loop{node}))
          if (int64_t trips = Loop{node}.trips(); node.shapes[stack.carry].bytes() >= kSmallestMovedBytes)
            wide[{id, stack.carry}] = {{stack.dim, 0, trips, trips}, map[id][stack.carry]};
      if (!masked && node.resultCount() == 1)
        follow(id);
    }
    return changed ? std::optional(builder.finish(map(graph.results))) : std::nullopt;
  }

private:
  struct Wide {
    Span span;
    Value value;
  };

  /// Gives a node a wide version, if it slices most of the steps or works step by step on such a slice.
  void follow(NodeId id) {
    Node node = graph[id];
    const Value *known = llvm::find_if(node.operands, [&](Value operand) { return wide.contains(operand); });
    std::optional<Alignment> alignment = known != node.operands.end() ? alignmentOf(graph, node) : std::nullopt;
    if (!alignment)
      return;
    Span span = wide[*known].span;
    int64_t dim = alignment->operands[known - node.operands.begin()][span.dim];
    if (dim < 0 && node.op == Op::Slice)
      return followSlice(id, wide[*known]);
    if (dim < 0)
      return;
    for (auto [operand, dims] : llvm::zip_equal(node.operands, alignment->operands)) {
      span.dim = positionOf(dims, dim);
      if (!(operand = widened(operand, span)))
        return;
    }
    span.dim = dim;
    node.shapes[0].dims[dim] = span.steps;
    wide[{id, 0}] = {span, span.count == span.steps ? map[id][0] : builder.add(std::move(node))[0]};
  }

  void followSlice(NodeId id, Wide whole) {
    Node slice = graph[id];
    SliceAttrs attrs = slice.as<SliceAttrs>();
    Span &span = whole.span;
    span.count = std::exchange(slice.shapes[0].dims[span.dim], span.steps);
    span.first += std::exchange(attrs.starts[span.dim], 0);
    // Fewer steps than this are picked out inside the loop.
    if (attrs.strides[span.dim] == 1 && span.count >= span.steps / 2)
      wide[{id, 0}] = {span, builder.add(Op::Slice, {whole.value}, slice.shapes, attrs)[0]};
  }

  /// Null if `x` covers other steps than `span`.
  Value widened(Value x, Span span) {
    if (auto found = wide.find(x); found != wide.end())
      return found->second.span == span ? found->second.value : Value();
    if (span.dim < 0)
      return map(x);
    const Node &node = graph[x];
    Dims extents = graph.shapeOf(x).dims, low(extents.size()), high = low;
    extents[span.dim] = span.steps;
    if (node.op == Op::Broadcast && !llvm::is_contained(node.dims(), span.dim))
      return builder.broadcast(map(node.operands[0]), extents, node.dims());
    low[span.dim] = span.first;
    high[span.dim] = span.steps - span.first - span.count;
    return builder.pad(map(x), builder.scalar(graph.shapeOf(x).type, 0), low, high, Dims(low.size()));
  }

  /// The wide array, with `filler` in the steps that were sliced off.
  Value masked(const Wide &array, Value filler) {
    Value step = builder.iota({DType::S64, {array.span.steps}}, 0);
    auto from = [&](int64_t first) { return builder.scalar(DType::S64, double(first)); };
    Value isInside = builder.apply(And, {builder.apply(Ge, {step, from(array.span.first)}),
                                         builder.apply(Lt, {step, from(array.span.first + array.span.count)})});
    Value mask = builder.broadcast(isInside, builder.shapeOf(array.value).dims, {array.span.dim});
    return builder.apply(Select, {mask, array.value, filler});
  }

  /// The node on the wide array, if it reduces the steps or pads them back to where they were.
  Value finish(const Node &node) {
    auto found = node.op == Op::Reduce || node.op == Op::Pad ? wide.find(node.operands[0]) : wide.end();
    if (found == wide.end() || found->second.span.count == found->second.span.steps)
      return {};
    Span span = found->second.span;
    Value filler = map(node.operands.back());
    if (node.op == Op::Reduce)
      return plainCombiner(graph, node) && llvm::is_contained(node.dims(), span.dim)
                 ? builder.clone(node, {masked(found->second, filler), filler})[0]
                 : Value();
    PadAttrs pad = node.as<PadAttrs>();
    if (std::exchange(pad.low[span.dim], 0) != span.first || pad.interior[span.dim] != 0 ||
        node.shape().dims[span.dim] != span.steps)
      return {};
    return builder.add(Op::Pad, {masked(found->second, filler), filler}, node.shapes, pad)[0];
  }

  const Graph &graph;
  Builder builder;
  ValueMap map;
  std::map<Value, Wide> wide;
};

} // namespace

std::optional<Graph> maskSlicedSteps(const Graph &graph) { return Widener(graph).run(); }

} // namespace snug
