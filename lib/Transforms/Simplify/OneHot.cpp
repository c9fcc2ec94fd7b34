//===- OneHot.cpp - Products with a one-hot array, as gathers and scatters -===//
//
//   one_hot(i) @ table      =>  table[i]
//   one_hot(i).T @ x        =>  zeros.at[i].add(x)
//
// An index out of range selects nothing, as in the product. The zeros of the
// one-hot array no longer meet the other elements, so an infinity or NaN among
// those stays where it is. A scatter adds its terms one by one, so it adds many in F64.
//
//===----------------------------------------------------------------------===//

#include "Einsum.h"

namespace snug {
namespace {

using enum ScalarOp;

/// With fewer classes, the dense product is as fast.
constexpr int64_t kFewestClasses = 16;
/// As many terms as a dot adds in one chain.
constexpr int64_t kLongestNarrowSum = 256;

struct OneHot {
  /// The label that is counted along.
  int64_t hot = 0;
  Labelled index;
};

/// An identity matrix can be read both ways.
SmallVector<OneHot, 2> readingsOf(Simplifier &s, const Labelled &factor) {
  const Node &test = s[factor.value].is(Convert) ? s[s[factor.value].operands[0]] : s[factor.value];
  SmallVector<OneHot, 2> readings;
  if (factor.divides || !test.is(Eq) || !isInteger(s.shapeOf(test.operands[0]).type))
    return readings;
  for (int side : {0, 1}) {
    View counter = s.viewOf(test.operands[side]), index = s.viewOf(test.operands[1 - side]);
    if (affineInCoordinate(s.graph(), counter.source) == Affine{1, 0} &&
        !llvm::is_contained(index.dims, counter.dims[0]) && test.shape().dims[counter.dims[0]] >= kFewestClasses)
      readings.push_back({factor.labels[counter.dims[0]], {index.source, pick(factor.labels, index.dims)}});
  }
  return readings;
}

Dims positionsOf(const Dims &labels, const Dims &wanted) {
  Dims positions;
  for (int64_t label : wanted)
    positions.push_back(positionOf(labels, label));
  return positions;
}

/// `first`, then those of `more` that are new and not the hot label.
Dims joinedLabels(Dims first, const Dims &more, int64_t hot) {
  for (int64_t label : more)
    if (label != hot && !llvm::is_contained(first, label))
      first.push_back(label);
  return first;
}

/// The hot label is summed: each factor that has it is read at the index.
Value byGather(Simplifier &s, Einsum rest, const OneHot &oneHot) {
  const Labelled &index = oneHot.index;
  const Shape &indices = s.shapeOf(index.value);
  Value isInside = s.isBetween(index.value, 0, rest.extents[oneHot.hot] - 1);
  rest.extents[oneHot.hot] = 1;
  for (Labelled &factor : rest.factors) {
    int64_t dim = positionOf(factor.labels, oneHot.hot);
    if (dim < 0)
      continue;
    Dims labels = joinedLabels(index.labels, factor.labels, oneHot.hot);
    IndexingAttrs attrs{{dim}, positionsOf(labels, factor.labels), sequence(indices.rank())};
    factor.value = s.add(Op::Gather, {factor.value, index.value}, {{rest.type, pick(rest.extents, labels)}}, attrs)[0];
    factor.labels = labels;
  }
  // Terms out of range are dropped by a select, which an infinity cannot pass.
  Dims result = std::exchange(rest.result, joinedLabels(rest.result, index.labels, oneHot.hot));
  if (!canEvaluate(rest))
    return {};
  Value mask = s.broadcast(isInside, pick(rest.extents, rest.result), positionsOf(rest.result, index.labels));
  Value terms = s.apply(Select, {mask, evaluate(s, rest), s.scalar(rest.type, 0)});
  return s.reduce(terms, Dims(llvm::drop_begin(sequence(int64_t(rest.result.size())), result.size())), Add);
}

/// The hot label is in the result: each term is added at its index.
Value byScatter(Simplifier &s, Einsum rest, const OneHot &oneHot) {
  const Labelled &index = oneHot.index;
  Shape shape{rest.type, pick(rest.extents, rest.result)};
  Dims result = std::exchange(rest.result, joinedLabels(index.labels, rest.result, oneHot.hot));
  rest.extents[oneHot.hot] = 1;
  IndexingAttrs attrs{
      {positionOf(result, oneHot.hot)}, positionsOf(rest.result, result), sequence(int64_t(index.labels.size()))};
  attrs.repeatable = true;
  if (!canEvaluate(rest))
    return {};
  int64_t terms = 1;
  for (int64_t label : index.labels)
    terms *= llvm::is_contained(result, label) ? 1 : rest.extents[label];
  if (isFloat(shape.type) && terms > kLongestNarrowSum)
    shape.type = DType::F64;
  Values operands{s.splat(shape, 0), s.convert(evaluate(s, rest), shape.type), index.value};
  return s.convert(s.add(Op::Scatter, operands, {shape}, attrs, {combinerRegion(Add, shape.type)})[0], rest.type);
}

} // namespace

bool isOneHot(Simplifier &s, Value x) {
  View view = s.viewOf(x);
  return !readingsOf(s, {view.source, view.dims}).empty();
}

Value evaluateOneHot(Simplifier &s, const Einsum &einsum) {
  auto isKept = [&](int64_t label) { return llvm::is_contained(einsum.result, label); };
  auto isMask = [&](const Labelled &factor) { return s.shapeOf(factor.value).type == DType::Pred; };
  for (bool gathers : {true, false})
    for (auto [k, factor] : llvm::enumerate(einsum.factors))
      for (const OneHot &oneHot : readingsOf(s, factor)) {
        Einsum rest = einsum;
        rest.factors.erase(rest.factors.begin() + k);
        if (llvm::any_of(rest.factors, isMask))
          continue;
        if (gathers && !isKept(oneHot.hot))
          return byGather(s, rest, oneHot);
        auto hasHot = [&](const Labelled &other) { return llvm::is_contained(other.labels, oneHot.hot); };
        if (!gathers && llvm::none_of(rest.factors, hasHot) && !llvm::all_of(oneHot.index.labels, isKept))
          return byScatter(s, rest, oneHot);
      }
  return {};
}

} // namespace snug
