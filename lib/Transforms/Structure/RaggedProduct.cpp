//===- RaggedProduct.cpp - Recognises a product that is masked by groups of rows -===//

#include "RaggedProduct.h"

namespace snug {
namespace {

using enum ScalarOp;

Labelled sourceOf(const Graph &graph, const Labelled &x) {
  const Node &node = graph[x.value];
  if (node.op == Op::Transpose)
    return {node.operands[0], pick(x.labels, inversePermutation(node.dims()))};
  return node.op == Op::Broadcast ? Labelled{node.operands[0], pick(x.labels, node.dims())} : x;
}

Labelled operandOf(const Graph &graph, const Labelled &map, int operand) {
  return sourceOf(graph, {graph[map.value].operands[operand], map.labels});
}

/// Takes in `starts <= t` or `t < ends`, however it is turned.
bool noteBound(const Graph &graph, const Labelled &test, RaggedProduct &product) {
  const Node &node = graph[test.value];
  bool isLower = node.is(Le) || node.is(Ge);
  if (!isLower && !node.is(Lt) && !node.is(Gt))
    return false;
  int counterSide = node.is(Le) || node.is(Gt);
  Labelled counter = operandOf(graph, test, counterSide), bound = operandOf(graph, test, 1 - counterSide);
  if (affineInCoordinate(graph, counter.value) != Affine{1, 0} || bound.labels.size() != 1 ||
      bound.labels == counter.labels || !isSigned(graph.shapeOf(bound.value).type) ||
      (product.rows > 0 && (product.rowLabel != counter.labels[0] || product.groupLabel != bound.labels[0])))
    return false;
  (isLower ? product.starts : product.ends) = bound.value;
  product.rows = graph.shapeOf(counter.value).dims[0];
  product.rowLabel = counter.labels[0];
  product.groupLabel = bound.labels[0];
  return true;
}

bool hasRowsAlone(const Labelled &x, const RaggedProduct &product) {
  return llvm::is_contained(x.labels, product.rowLabel) && !llvm::is_contained(x.labels, product.groupLabel);
}

std::optional<RaggedProduct> asMasked(const Graph &graph, const Labelled &x) {
  if (!graph[x.value].is(Select) || !isSplat(graph, graph[x.value].operands[2], 0))
    return std::nullopt;
  Labelled mask = operandOf(graph, x, 0);
  RaggedProduct product{.factor = operandOf(graph, x, 1)};
  bool isMasked = graph[mask.value].is(And) && noteBound(graph, operandOf(graph, mask, 0), product) &&
                  noteBound(graph, operandOf(graph, mask, 1), product) && product.starts && product.ends &&
                  hasRowsAlone(product.factor, product) && product.factor.labels.size() + 1 == x.labels.size();
  return isMasked ? std::optional(product) : std::nullopt;
}

bool isAllButLast(const Graph &graph, Value part, Value whole) {
  const Node &node = graph[part];
  return node.op == Op::Slice && node.operands[0] == whole && node.as<SliceAttrs>() == SliceAttrs{{0}, {1}} &&
         node.shape().dims[0] + 1 == graph.shapeOf(whole).dims[0];
}

} // namespace

std::optional<RaggedProduct> asRaggedProduct(const Graph &graph, const Node &dot) {
  if (dot.op != Op::Dot || dot.rounding != Rounding::Free)
    return std::nullopt;
  Labelled sides[] = {{dot.operands[0], dot.as<DotAttrs>().lhs}, {dot.operands[1], dot.as<DotAttrs>().rhs}};
  for (int side : {0, 1}) {
    std::optional<RaggedProduct> product = asMasked(graph, sides[side]);
    if (!product)
      continue;
    product->other = sides[1 - side];
    product->sumsRows = product->rowLabel >= dot.shape().rank();
    if (product->sumsRows == (product->groupLabel >= dot.shape().rank()))
      continue;
    if (std::optional<RaggedProduct> second = asMasked(graph, product->other);
        second && second->starts == product->starts && second->ends == product->ends &&
        second->rowLabel == product->rowLabel && second->groupLabel == product->groupLabel)
      product->other = second->factor;
    if (product->sumsRows ? hasRowsAlone(product->other, *product)
                          : !llvm::is_contained(product->other.labels, product->rowLabel))
      return product;
  }
  return std::nullopt;
}

bool followEachOther(const Graph &graph, Value starts, Value ends, llvm::function_ref<Range(Value)> rangeOf) {
  const Node &sums = graph[ends], &first = graph[starts];
  if (sums.op != Op::Scan || simpleCombiner(*sums.regions[0]) != Add || sums.as<ScanAttrs>().reverse)
    return false;
  Value sizes = sums.operands[0];
  if (!rangeOf(sizes).isWithin(0, int64_t(Range::of(sums.shape().type).max / sums.shape().dims[0])))
    return false;
  if (first.op == Op::Concatenate && first.operands.size() == 2)
    return isSplat(graph, first.operands[0], 0) && isAllButLast(graph, first.operands[1], ends);
  return first.is(Sub) && first.operands == Values{ends, sizes};
}

} // namespace snug
