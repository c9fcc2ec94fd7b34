//===- Replay.cpp - What the ways to replay a loop share ------------------===//

#include "Replay.h"

#include "Rewriting.h"
#include "snug/Transforms/Pinning.h"

namespace snug {

Value stepRead(const Graph &graph, const Node &node, Value array, const Stack &stack) {
  if (node.op != Op::DynamicSlice || node.operands[0] != array || node.shape().dims[stack.dim] != 1)
    return {};
  // A U64 may not fit the S64 that counts steps.
  Value position = node.operands[1 + stack.dim];
  return graph.shapeOf(position).type == DType::U64 ? Value() : position;
}

Value storeStep(Builder &outer, LoopBuilder &inner, Value x, int64_t trips) {
  Shape shape = inner.shapeOf(x);
  shape.dims.insert(shape.dims.begin(), trips);
  return updateAt(inner, inner.carry(outer.undefined(shape)), stackAlong(inner, {x}, 0), 0, inner.index);
}

Value loadStep(Builder &builder, Value stack, Value position) {
  return unstack(builder, sliceAt(builder, stack, 0, position), 0, 0);
}

Node withNodesPinned(const Node &loop, ArrayRef<NodeId> nodes) {
  Graph body = *loop.regions[0];
  for (NodeId id : nodes)
    pin(body, id);
  Node copy = loop;
  copy.regions = {std::make_shared<const Graph>(std::move(body))};
  return copy;
}

ValueMap copyPrefix(Builder &builder, const Graph &graph, NodeId end) {
  ValueMap map(graph);
  for (NodeId id = 0; id < end; ++id) {
    builder.source = graph[id].source;
    map[id] = builder.clone(graph[id], graph[id].operands);
  }
  return map;
}

} // namespace snug
