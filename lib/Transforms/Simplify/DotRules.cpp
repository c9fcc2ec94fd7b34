//===- DotRules.cpp - Folds views into dots, and takes their factors apart ===//

#include "Einsum.h"
#include "Rules.h"
#include "snug/Graph/DimMap.h"

namespace snug {
namespace {

/// The product of a table must be this many times less work than that of its gathered rows.
constexpr int64_t kLeastTableGain = 4;
/// It is stored whole, so it may be only this many times the size of the table.
constexpr int64_t kMostTableGrowth = 2;
constexpr size_t kMostSplitPieces = 4;

/// A Dot with one operand singled out.
struct Sides {
  Labelled own, other;
  Dims result;
};

Sides sidesOf(const Node &node, int side) {
  const auto &labels = node.as<DotAttrs>();
  Labelled lhs{node.operands[0], labels.lhs}, rhs{node.operands[1], labels.rhs};
  return {side ? rhs : lhs, side ? lhs : rhs, sequence(node.shape().rank())};
}

/// table[rows] @ w is (table @ w)[rows].
Value multiplyTable(Simplifier &s, const Node &node, const Sides &sides) {
  const Node &gather = s[sides.own.value];
  if (gather.op != Op::Gather || !s.isPrivate(sides.own.value))
    return {};
  IndexingAttrs attrs = gather.as<IndexingAttrs>();
  const Shape &table = s.shapeOf(gather.operands[0]);
  int64_t rank = node.shape().rank(), rowLabel = rank + gather.shape().rank();
  attrs.indexDims = pick(sides.own.labels, attrs.indexDims);
  if (table.elements() > gather.shape().elements() / kLeastTableGain ||
      llvm::any_of(attrs.indexDims, [&](int64_t label) { return llvm::is_contained(sides.other.labels, label); }))
    return {};

  // The product keeps the table's indexed dimensions first, under labels of their own.
  Dims labels, kept;
  for (auto [d, p] : llvm::enumerate(attrs.windowDims)) {
    bool isIndexed = llvm::is_contained(attrs.indexedDims, int64_t(d));
    if (isIndexed ? p >= 0 : p < 0 || gather.shape().dims[p] != table.dims[d])
      return {};
    labels.push_back(isIndexed ? rowLabel + int64_t(d) : sides.own.labels[p]);
    if (llvm::is_contained(attrs.indexDims, labels.back()))
      return {};
  }
  kept = pick(labels, attrs.indexedDims);
  Dims extents = pick(table.dims, attrs.indexedDims);
  attrs.windowDims.assign(kept.size(), -1);
  attrs.indexedDims = sequence(int64_t(kept.size()));
  for (int64_t label : sides.result)
    if (!llvm::is_contained(attrs.indexDims, label)) {
      kept.push_back(label);
      extents.push_back(node.shape().dims[label]);
      attrs.windowDims.push_back(label);
    }
  if (product(extents) > kMostTableGrowth * table.elements())
    return {};
  Values operands = gather.operands;
  operands[0] =
      dotOf(s, {gather.operands[0], labels}, sides.other, kept, node.shape().type, node.as<DotAttrs>().precision);
  return s.add(Op::Gather, operands, node.shapes, attrs)[0];
}

/// Whether `x` is a reshaped outer product, such as the Jacobian of a matrix of weights.
bool isFlattenedProduct(Simplifier &s, Value x) {
  if (s[x].op != Op::Reshape || !s.allows(Freedom::FiniteMath))
    return false;
  const Node &product = s[s.viewOf(s[x].operands[0]).source];
  return product.is(ScalarOp::Mul) && s.expands(product);
}

/// Sums over the dimensions that were flattened into a summed one, so that the product can be reordered.
Value multiplyUnflattened(Simplifier &s, const Node &node, const Sides &sides) {
  if (!isFlattenedProduct(s, sides.own.value))
    return {};
  Value source = s[sides.own.value].operands[0];
  const Dims &extents = s.shapeOf(source).dims;
  Labelled own{source, Dims(extents.size(), -1)}, other = sides.other;
  Dims otherExtents = s.shapeOf(other.value).dims;
  auto fresh = int64_t(sides.own.labels.size() + other.labels.size());
  for (const ReshapeGroup &group : reshapeGroups(extents, s.shapeOf(sides.own.value).dims)) {
    int64_t label = sides.own.labels[group.to[0]], at = positionOf(other.labels, label);
    if (group.to.size() > 1 || (group.from.size() > 1 && label < node.shape().rank()))
      return {};
    own.labels[group.from.back()] = label;
    for (int64_t d : ArrayRef(group.from).drop_back()) {
      own.labels[d] = fresh++;
      otherExtents[at] /= extents[d];
      otherExtents.insert(otherExtents.begin() + at, extents[d]);
      other.labels.insert(other.labels.begin() + at++, own.labels[d]);
    }
  }
  if (llvm::is_contained(own.labels, -1))
    return {};
  other.value = s.reshape(other.value, otherExtents);
  return dotOf(s, own, other, sides.result, node.shape().type, node.as<DotAttrs>().precision);
}

/// concatenate(a, b) @ w is a @ w1 + b @ w2, which pays if a piece comes from a table or is an outer product.
Value multiplyPieces(Simplifier &s, const Node &node, const Sides &sides) {
  const Node &joined = s[sides.own.value];
  auto isFromTable = [&](Value piece) {
    return s[piece].op == Op::Gather &&
           s.shapeOf(s[piece].operands[0]).elements() <= s.shapeOf(piece).elements() / kLeastTableGain;
  };
  if (joined.op != Op::Concatenate || !s.isPrivate(sides.own.value) ||
      sides.own.labels[joined.dim()] < node.shape().rank())
    return {};
  if ((joined.operands.size() > kMostSplitPieces || llvm::none_of(joined.operands, isFromTable)) &&
      llvm::none_of(joined.operands, [&](Value piece) { return isFlattenedProduct(s, piece); }))
    return {};
  int64_t dim = positionOf(sides.other.labels, sides.own.labels[joined.dim()]), start = 0;
  Value sum;
  for (Value piece : joined.operands) {
    int64_t limit = start + s.shapeOf(piece).dims[joined.dim()];
    Labelled part{s.sliceDim(sides.other.value, dim, std::exchange(start, limit), limit), sides.other.labels};
    Value term =
        dotOf(s, {piece, sides.own.labels}, part, sides.result, node.shape().type, node.as<DotAttrs>().precision);
    sum = sum ? s.apply(ScalarOp::Add, {sum, term}) : term;
  }
  return sum;
}

} // namespace

Value simplifyDot(Simplifier &s, const Node &node) {
  const Shape &shape = node.shape();
  auto [lhs, rhs, result] = sidesOf(node, 0);
  auto isSummed = [&](int64_t label) { return label >= shape.rank(); };
  for (Labelled *factor : {&lhs, &rhs}) {
    Dims labels;
    for (auto [label, extent] : llvm::zip_equal(factor->labels, s.shapeOf(factor->value).dims))
      if (extent != 1)
        labels.push_back(label);
    *factor = {s.withoutUnitDims(factor->value), labels};
    View view = s.viewOf(factor->value);
    if (llvm::count_if(pick(labels, view.dims), isSummed) == llvm::count_if(labels, isSummed))
      *factor = {view.source, pick(labels, view.dims)};
  }
  if (llvm::none_of(lhs.labels, isSummed))
    return s.apply(ScalarOp::Mul, {s.broadcast(s.convert(lhs.value, shape.type), shape.dims, lhs.labels),
                                   s.broadcast(s.convert(rhs.value, shape.type), shape.dims, rhs.labels)});
  llvm::erase_if(result, [&, &lhs = lhs, &rhs = rhs](int64_t label) {
    return !llvm::is_contained(lhs.labels, label) && !llvm::is_contained(rhs.labels, label);
  });
  if (Values{lhs.value, rhs.value} == node.operands && int(result.size()) == shape.rank())
    return {};
  return s.broadcast(dotOf(s, lhs, rhs, result, shape.type, node.as<DotAttrs>().precision), shape.dims, result);
}

Value multiplyParts(Simplifier &s, const Node &node) {
  if (!s.allows(Freedom::Reorder, node.shape().type))
    return {};
  for (int side : {0, 1})
    for (auto rule : {multiplyTable, multiplyPieces, multiplyUnflattened})
      if (Value result = rule(s, node, sidesOf(node, side)))
        return result;
  return {};
}

} // namespace snug
