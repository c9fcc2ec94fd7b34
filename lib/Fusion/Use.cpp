//===- Use.cpp - At which elements a kernel evaluates a node --------------===//

#include "Use.h"

#include "snug/Graph/DimMap.h"
#include "snug/Support/Hash.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

Path pathThrough(const Graph &graph, const Node &node, Path path, size_t operand) {
  path = mixHash(mixHash(path, uint64_t(node.op) << 32 | operand), withoutUnits(node.shape().dims));
  path = mixHash(path, withoutUnits(graph.shapeOf(node.operands[operand]).dims));
  // Only where the map says all can two nodes be known to read alike.
  if (!isView(node.op) && node.op != Op::Reduce)
    return mixHash(path, uint64_t(&node - graph.nodes.data()));
  for (const IterationDim &along : dimMapOf(graph, node)) {
    const Link &link = along.operands[operand];
    path = mixHash(path, Dims{along.resultDim, link.dim, link.scale, link.offset});
  }
  return mixHash(path, node.shape().dims);
}

Path innerPathOf(const Graph &graph, const Node &reduce) {
  return mixHash(mixHash(1, graph.shapeOf(reduce.operands[0]).dims), reduce.dims());
}

Use useOfOperand(const Graph &graph, const Node &node, size_t operand, Use use) {
  const Shape &shape = graph.shapeOf(node.operands[operand]);
  double share = double(shape.elements()) / double(node.shape().elements());
  if (node.op == Op::Elementwise || (node.op == Op::DynamicUpdateSlice && operand == 0))
    return use;
  if (share == 1 && node.op == Op::Broadcast && llvm::is_sorted(node.dims()))
    return use;
  if (shape.elements() == 1)
    return {.group = use.group, .path = 1, .points = 1};
  use.path = pathThrough(graph, node, use.path, operand);
  if (isFold(node.op)) {
    int64_t count = foldedCount(graph, node);
    use.points *= double(count);
    use.copies *= int(count);
  }
  bool isUnrolled = node.op == Op::Broadcast     ? share * kUnrolledExtent >= 1
                    : node.op == Op::Concatenate ? node.shape().dims[node.dim()] <= kUnrolledExtent
                                                 : node.op == Op::Gather && operand > 0;
  if (isUnrolled)
    use.points *= share;
  return use;
}

} // namespace snug
