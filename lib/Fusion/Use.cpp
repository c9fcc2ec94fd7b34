//===- Use.cpp - At which elements a kernel evaluates a node --------------===//

#include "Use.h"

#include "snug/Support/Hash.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

Dims withoutUnits(ArrayRef<int64_t> dims) {
  return Dims(llvm::make_filter_range(dims, [](int64_t d) { return d != 1; }));
}

Path pathThrough(const Graph &graph, const Node &node, Path path, size_t operand) {
  path = mixHash(mixHash(path, uint64_t(node.op) << 32 | operand), withoutUnits(node.shape().dims));
  path = mixHash(path, withoutUnits(graph.shapeOf(node.operands[operand]).dims));
  if (const auto *dims = node.attributes ? std::get_if<Dims>(node.attributes.get()) : nullptr;
      dims && node.op != Op::UnclampedSlice && node.op != Op::Concatenate)
    return mixHash(mixHash(path, *dims), node.shape().dims);
  if (node.op == Op::Slice)
    return mixHash(mixHash(mixHash(path, node.as<SliceAttrs>().starts), node.as<SliceAttrs>().strides),
                   node.shape().dims);
  return mixHash(path, uint64_t(&node - graph.nodes.data()));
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
  if (node.op == Op::Reduce || node.op == Op::ReduceWindow || node.op == Op::Dot || node.op == Op::Convolution) {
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
