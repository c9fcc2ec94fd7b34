//===- LoopSlices.cpp - Moves a slice of a stack of stacks across a loop --===//
//
//   for i:                            for i:
//     for j: use(stack[i, j])   <=>     row = stack[i]
//                                       for j: use(row[j])
//
// The left form copies less. The right one shows which step of the outer loop is
// read, which checkpointing must know.
//
//===----------------------------------------------------------------------===//

#include "LoopBoundary.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

/// The dimensions along which a DynamicSlice of an invariant takes the same single position in every trip.
Dims fixedDims(Loop loop, const Node &slice) {
  auto isInvariant = [&](Value x) {
    int k = loop.operandOf(x.node);
    return k >= loop.carryCount() && k < loop.operandCount();
  };
  Dims dims;
  if (slice.op == Op::DynamicSlice && isInvariant(slice.operands[0]))
    for (auto [d, extent] : llvm::enumerate(loop.body().shapeOf(slice.operands[0]).dims))
      if (extent > 1 && slice.shape().dims[d] == 1 && isInvariant(slice.operands[1 + d]))
        dims.push_back(int64_t(d));
  return dims;
}

Values sliceBeforeLoop(Builder &builder, const Node &node) {
  Loop loop{node};
  if (loop.isParallel() ||
      llvm::all_of(loop.body().nodes, [&](const Node &slice) { return fixedDims(loop, slice).empty(); }))
    return {};
  const Graph &body = loop.body();
  auto outside = [&](Value parameter) { return node.operands[loop.operandOf(parameter.node)]; };
  LoopBuilder inner(builder);
  ValueMap map(body);
  for (auto [k, argument] : llvm::enumerate(inner.enter(node.operands, loop.carryCount())))
    map[NodeId(k)] = {argument};
  for (NodeId id = body.parameterCount; id < body.size(); ++id) {
    const Node &slice = body[id];
    Values operands = map(slice.operands);
    if (Dims dims = fixedDims(loop, slice); !dims.empty()) {
      Value part = outside(slice.operands[0]);
      for (int64_t d : dims)
        part = sliceAt(builder, part, d, outside(slice.operands[1 + d]));
      Dims extents = builder.shapeOf(part).dims, sizes;
      Values starts;
      for (auto [d, extent] : llvm::enumerate(extents))
        if (extent != 1) {
          starts.push_back(operands[1 + d]);
          sizes.push_back(slice.shape().dims[d]);
        }
      llvm::erase(extents, 1);
      Value read = inner.dynamicSlice(inner.capture(builder.reshape(part, extents)), starts, sizes);
      map[id] = {inner.reshape(read, slice.shape().dims)};
    } else {
      map[id] = inner.clone(slice, operands);
    }
  }
  return inner.finishFor(loop.trips(), map(body.results));
}

} // namespace

Graph sliceOutsideLoops(const Graph &graph) { return rewriteNodes(graph, Op::For, sliceBeforeLoop); }

Graph sliceInsideLoops(Graph graph) {
  for (int round = 0; round < kMostLevelsCrossed; ++round) {
    bool changed = false;
    graph = rewriteGraphs(graph, [&](Graph part) {
      std::optional<Graph> moved = moveProducers(part, Movable::Views);
      changed |= moved.has_value();
      return moved ? std::move(*moved) : std::move(part);
    });
    if (!changed)
      break;
    graph = simplify(graph);
  }
  return graph;
}

} // namespace snug
