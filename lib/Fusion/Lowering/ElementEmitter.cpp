//===- ElementEmitter.cpp - The expression for one element of a value -----===//

#include "snug/Fusion/ElementEmitter.h"

#include "snug/Graph/Builder.h"
#include "snug/Graph/DimMap.h"
#include "snug/Graph/Folds.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

Exprs callRegion(const Graph &region, ExprBuilder &exprs, ArrayRef<ExprId> arguments) {
  ElementEmitter emitter(region, exprs, [&](Value value, ArrayRef<ExprId>) {
    return value.node < region.parameterCount ? arguments[value.node] : kNoExpr;
  });
  Exprs results;
  for (Value result : region.results)
    results.push_back(emitter.element(result, {}));
  return results;
}

/// A convolution folds over input features and window positions, in the order in which its input holds them.
Dims foldOrderOf(const ConvolutionAttrs &attrs) {
  Dims order = sequence(int64_t(attrs.input.size()));
  order.erase(order.begin());
  llvm::sort(order, [&](int64_t a, int64_t b) { return attrs.input[a] < attrs.input[b]; });
  return order;
}

bool isProduct(const Node &node) { return node.op == Op::Dot || node.op == Op::Convolution; }

} // namespace

std::optional<ScalarOp> simpleFoldOf(const Node &node) {
  return isProduct(node) ? ScalarOp::Add : simpleCombiner(*node.regions[0]);
}

ScalarFunction scalarFunctionOf(const Graph &region) {
  ExprBuilder exprs;
  Exprs arguments;
  for (NodeId id = 0; id < region.parameterCount; ++id)
    arguments.push_back(exprs.argument(id, region[id].shape().type));
  ScalarFunction function{.results = callRegion(region, exprs, arguments)};
  SmallVector<ExprId *> roots(llvm::make_pointer_range(function.results));
  function.exprs = extractExprs(exprs.all(), roots);
  return function;
}

Combiner combinerOf(const Graph &region) {
  return {scalarFunctionOf(region), isHalf(region[0].shape().type) ? std::nullopt : simpleCombiner(region)};
}

ExprId ElementEmitter::flatten(ArrayRef<ExprId> index, ArrayRef<int64_t> dims) {
  SmallVector<ExprBuilder::Term, 6> terms;
  int64_t stride = 1;
  for (size_t d = dims.size(); d-- > 0; stride *= dims[d])
    if (dims[d] != 1)
      terms.push_back({stride, index[d]});
  return exprs.linear(terms);
}

Index ElementEmitter::reshape(ArrayRef<ExprId> index, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Index result(to.size(), exprs.index(0));
  for (const ReshapeGroup &group : reshapeGroups(from, to)) {
    Index own;
    Dims extents;
    for (int64_t d : group.from) {
      own.push_back(index[d]);
      extents.push_back(from[d]);
    }
    ExprId flat = flatten(own, extents);
    int64_t stride = product(extents);
    for (int64_t d : group.to) {
      stride /= to[d];
      result[d] = d == group.to.front() ? exprs.floorDiv(flat, stride) : exprs.mod(exprs.floorDiv(flat, stride), to[d]);
    }
  }
  return result;
}

Index ElementEmitter::clampedStarts(ArrayRef<Value> starts, const Shape &whole, const Shape &part) {
  Index clamped;
  for (auto [start, extent, size] : llvm::zip_equal(starts, whole.dims, part.dims))
    clamped.push_back(extent == size ? exprs.index(0)
                                     : exprs.clamp(exprs.asIndex(element(start, {})), 0, extent - size));
  return clamped;
}

std::pair<Index, ExprId> ElementEmitter::indexed(const IndexingAttrs &attrs, ArrayRef<Value> indices,
                                                 const Shape &whole, const Shape &points, ArrayRef<ExprId> point) {
  Index at, indexPoint;
  for (int64_t dim : attrs.windowDims)
    at.push_back(dim >= 0 ? point[dim] : exprs.index(0));
  for (int64_t dim : attrs.indexDims)
    indexPoint.push_back(point[dim]);
  ExprId inside = exprs.constant(DType::Pred, 1);
  for (auto [value, d] : llvm::zip_equal(indices, attrs.indexedDims)) {
    int64_t last = whole.dims[d] - (attrs.windowDims[d] >= 0 ? points.dims[attrs.windowDims[d]] : 1);
    ExprId start = exprs.asIndex(element(value, indexPoint));
    inside = exprs.apply(ScalarOp::And, {inside, exprs.inRange(start, 0, last + 1)});
    at[d] = exprs.add(at[d], exprs.clamp(start, 0, last));
  }
  return {std::move(at), inside};
}

ExprId ElementEmitter::choose(ExprId condition, llvm::function_ref<ExprId()> then,
                              llvm::function_ref<ExprId()> otherwise) {
  if (exprs[condition].min == exprs[condition].max)
    return exprs[condition].min ? then() : otherwise();
  ExprId chosen = then();
  return exprs.apply(ScalarOp::Select, {condition, chosen, otherwise()});
}

ExprId ElementEmitter::pad(const Node &node, ArrayRef<ExprId> index) {
  const auto &attrs = node.as<PadAttrs>();
  const Dims &extents = graph.shapeOf(node.operands[0]).dims;
  Index at;
  ExprId inside = exprs.constant(DType::Pred, 1);
  for (size_t d = 0; d < extents.size(); ++d) {
    int64_t step = attrs.interior[d] + 1;
    ExprId spread = exprs.affine(index[d], 1, -attrs.low[d]);
    // An index beyond the result is never used, so only sides that are really padded need a test.
    if (attrs.low[d] > 0)
      inside = exprs.apply(ScalarOp::And, {inside, exprs.apply(ScalarOp::Ge, {spread, exprs.index(0)})});
    if (int64_t end = (extents[d] - 1) * step + 1; attrs.low[d] + end < node.shape().dims[d])
      inside = exprs.apply(ScalarOp::And, {inside, exprs.apply(ScalarOp::Lt, {spread, exprs.index(end)})});
    inside = exprs.apply(ScalarOp::And, {inside, exprs.apply(ScalarOp::Eq, {exprs.mod(spread, step), exprs.index(0)})});
    at.push_back(exprs.floorDiv(spread, step));
  }
  return choose(inside, [&] { return element(node.operands[0], at); }, [&] { return element(node.operands[1], {}); });
}

ExprId ElementEmitter::concatenate(const Node &node, ArrayRef<ExprId> index) {
  ExprId position = index[node.dim()], result = kNoExpr;
  int64_t min = exprs[position].min, max = exprs[position].max, end = node.shape().dims[node.dim()];
  for (Value operand : llvm::reverse(node.operands)) {
    int64_t start = end - graph.shapeOf(operand).dims[node.dim()];
    if (start <= max && end > min) {
      Index at(index);
      at[node.dim()] = exprs.affine(position, 1, -start);
      ExprId piece = element(operand, at);
      result =
          result == kNoExpr
              ? piece
              : exprs.apply(ScalarOp::Select, {exprs.apply(ScalarOp::Lt, {position, exprs.index(end)}), piece, result});
    }
    end = start;
  }
  return result == kNoExpr ? exprs.constant(node.shape().type, 0) : result;
}

ExprId ElementEmitter::update(const Node &node, ArrayRef<ExprId> index) {
  const Shape &part = graph.shapeOf(node.operands[1]);
  Index at = clampedStarts(ArrayRef(node.operands).drop_front(2), node.shape(), part);
  ExprId inside = exprs.constant(DType::Pred, 1);
  for (auto [d, start] : llvm::enumerate(at)) {
    start = exprs.linear({{1, index[d]}, {-1, start}});
    inside = exprs.apply(ScalarOp::And, {inside, exprs.inRange(start, 0, part.dims[d])});
  }
  return choose(
      inside, [&] { return element(node.operands[1], at); }, [&] { return element(node.operands[0], index); });
}

Dims ElementEmitter::foldedExtents(const Node &node) const {
  Dims extents;
  if (node.op == Op::ReduceWindow)
    return node.as<WindowAttrs>().sizes;
  if (node.op == Op::Reduce) {
    for (int64_t d : node.dims())
      extents.push_back(graph.shapeOf(node.operands[0]).dims[d]);
  } else if (node.op == Op::Convolution) {
    const auto &attrs = node.as<ConvolutionAttrs>();
    for (int64_t role : foldOrderOf(attrs))
      extents.push_back(graph.shapeOf(node.operands[1]).dims[attrs.kernel[role]]);
  } else {
    for (auto [label, extent] : llvm::zip_equal(node.as<DotAttrs>().lhs, graph.shapeOf(node.operands[0]).dims))
      if (int64_t summed = label - node.shape().rank(); summed >= 0) {
        extents.resize(std::max(extents.size(), size_t(summed) + 1));
        extents[summed] = extent;
      }
  }
  return extents;
}

DType ElementEmitter::accumulatorType(const Node &node, int result) const {
  // A sum in order has no blocks or lanes to keep its error from growing with its length.
  constexpr int64_t kLongestNarrowChain = 512;
  DType type = node.shapes[result].type;
  if (isProduct(node) && isSummedInWords(node))
    return DType::S32;
  if (node.rounding == Rounding::InOrder && simpleFoldOf(node) && foldedCount(graph, node) > kLongestNarrowChain)
    return DType::F64;
  return isHalf(type) && simpleFoldOf(node) ? DType::F32 : type;
}

Index ElementEmitter::reducedIndex(const Node &reduce, ArrayRef<ExprId> index, ArrayRef<ExprId> place) const {
  Index at(index);
  for (auto [d, position] : llvm::zip_equal(reduce.dims(), place))
    at.insert(at.begin() + d, position);
  return at;
}

std::pair<Index, Index> ElementEmitter::convolutionIndices(const Node &node, ArrayRef<ExprId> index,
                                                           ArrayRef<ExprId> place) {
  const auto &attrs = node.as<ConvolutionAttrs>();
  const Dims &result = node.shape().dims;
  Index input(index.size()), kernel(index.size());
  ExprId feature = kernel[attrs.kernel[0]] = index[attrs.output[1]];
  auto groupOf = [&](int64_t groups) {
    return groups == 1 ? exprs.index(0) : exprs.floorDiv(feature, result[attrs.output[1]] / groups);
  };
  input[attrs.input[0]] =
      exprs.linear({{1, index[attrs.output[0]]}, {result[attrs.output[0]], groupOf(attrs.batchGroups)}});
  for (auto [role, position] : llvm::zip_equal(foldOrderOf(attrs), place)) {
    kernel[attrs.kernel[role]] = position;
    if (role == 1) {
      int64_t perGroup = graph.shapeOf(node.operands[1]).dims[attrs.kernel[1]];
      input[attrs.input[1]] = exprs.linear({{1, position}, {perGroup, groupOf(attrs.featureGroups)}});
    } else {
      input[attrs.input[role]] = exprs.linear({{attrs.window.strides[role - 2], index[attrs.output[role]]},
                                               {attrs.window.windowDilations[role - 2], position}});
    }
  }
  return {std::move(input), std::move(kernel)};
}

Exprs ElementEmitter::foldInputs(const Node &node, ArrayRef<ExprId> index, ArrayRef<ExprId> place) {
  Index first, second;
  if (node.op == Op::Reduce) {
    first = reducedIndex(node, index, place);
  } else if (node.op == Op::ReduceWindow) {
    const auto &window = node.as<WindowAttrs>();
    for (size_t d = 0; d < index.size(); ++d)
      first.push_back(exprs.linear({{window.strides[d], index[d]}, {window.windowDilations[d], place[d]}}));
  } else if (node.op == Op::Convolution) {
    std::tie(first, second) = convolutionIndices(node, index, place);
  } else {
    auto byLabel = [&](int64_t label) {
      return size_t(label) < index.size() ? index[label] : place[label - index.size()];
    };
    llvm::append_range(first, llvm::map_range(node.as<DotAttrs>().lhs, byLabel));
    llvm::append_range(second, llvm::map_range(node.as<DotAttrs>().rhs, byLabel));
  }
  Exprs inputs;
  for (int r = 0; r < node.resultCount(); ++r)
    inputs.push_back(exprs.convert(element(node.operands[r], first), accumulatorType(node, r)));
  if (isProduct(node))
    inputs.push_back(exprs.convert(element(node.operands[1], second), accumulatorType(node, 0)));
  return inputs;
}

ExprId ElementEmitter::finishSimpleFold(const Node &node, ExprId folded) {
  DType type = node.shape().type;
  if (!isProduct(node)) {
    ScalarOp op = *simpleFoldOf(node);
    ExprId init = element(node.operands[1], {});
    if (init != exprs.constant(type, identityOf(op, type).bitsAt(0)))
      folded = exprs.apply(op, {exprs.convert(init, accumulatorType(node, 0)), folded});
  }
  return exprs.convert(folded, type);
}

ExprId ElementEmitter::shortFold(const Node &node, int result, ArrayRef<ExprId> index) {
  std::optional<ScalarOp> simple = simpleFoldOf(node);
  Exprs state;
  if (!simple)
    for (Value init : ArrayRef(node.operands).drop_front(node.resultCount()))
      state.push_back(element(init, {}));
  Dims extents = foldedExtents(node);
  int64_t count = product(extents);
  for (int64_t term = 0; term < count; ++term) {
    Exprs inputs = foldInputs(node, index, reshape({exprs.index(term)}, {count}, extents));
    if (!simple) {
      llvm::append_range(state, inputs);
      state = callRegion(*node.regions[0], exprs, state);
    } else if (isProduct(node) && term > 0 && isFloat(node.shape().type)) {
      state = {exprs.apply(ScalarOp::Fma, {inputs[0], inputs[1], state[0]})};
    } else {
      ExprId input = isProduct(node) ? exprs.apply(ScalarOp::Mul, inputs) : inputs[0];
      state = {term == 0 ? input : exprs.apply(*simple, {state[0], input})};
    }
  }
  return simple ? finishSimpleFold(node, state[0]) : state[result];
}

ExprId ElementEmitter::view(const Node &node, ArrayRef<ExprId> index) {
  Value x = node.operands[0];
  const Shape &shape = graph.shapeOf(x);
  if (node.op == Op::Reshape)
    return element(x, reshape(index, node.shape().dims, shape.dims));
  Index at(shape.rank()), clamped;
  if (node.op == Op::DynamicSlice)
    clamped = clampedStarts(ArrayRef(node.operands).drop_front(), shape, node.shape());
  for (const IterationDim &along : dimMapOf(graph, node)) {
    const Link &link = along.operands[0];
    if (link.dim == kWhole)
      continue;
    ExprId &position = at[link.dim] = index[along.resultDim];
    if (link.scale != 1 || link.offset != 0)
      position = exprs.affine(position, link.scale, link.offset);
    if (link.start)
      position = exprs.add(position, clamped.empty() ? element(node.operands[link.start], {}) : clamped[link.dim]);
  }
  return element(x, at);
}

/// Only a combiner holds a Case or a Call. No expression traps, so every branch is evaluated.
ExprId ElementEmitter::branch(const Node &node, int result, ArrayRef<ExprId> index) {
  ExprId chosen = kNoExpr;
  for (int number = int(node.regions.size()); number-- > 0;) {
    const Region &region = node.regions[number];
    auto argument = [this, &node, &region](Value value, ArrayRef<ExprId> at) {
      int first = node.op == Op::Case;
      return value.node < region->parameterCount ? element(node.operands[first + value.node], at) : kNoExpr;
    };
    if (!inner.contains(&region))
      inner[&region] = std::make_unique<ElementEmitter>(*region, exprs, argument);
    ExprId own = inner[&region]->element(region->results[result], index);
    if (chosen != kNoExpr) {
      ExprId isTaken = exprs.apply(ScalarOp::Eq, {element(node.operands[0], {}), exprs.constant(DType::S32, number)});
      own = exprs.apply(ScalarOp::Select, {isTaken, own, chosen});
    }
    chosen = own;
  }
  return chosen;
}

ExprId ElementEmitter::compute(const Node &node, int result, ArrayRef<ExprId> index) {
  DType type = node.shapes[result].type;
  switch (node.op) {
  case Op::Elementwise: {
    SmallVector<ExprId, 3> operands;
    for (Value operand : node.operands)
      operands.push_back(element(operand, index));
    if (node.is(ScalarOp::Convert))
      return exprs.convert(operands[0], type);
    return node.is(ScalarOp::Bitcast) ? exprs.bitcast(operands[0], type) : exprs.apply(node.as<ScalarOp>(), operands);
  }
  case Op::Pad:
    return pad(node, index);
  case Op::Concatenate:
    return concatenate(node, index);
  case Op::DynamicUpdateSlice:
    return update(node, index);
  case Op::Gather: {
    ArrayRef<Value> indices = ArrayRef(node.operands).drop_front();
    const Shape &whole = graph.shapeOf(node.operands[0]);
    return element(node.operands[0], indexed(node.as<IndexingAttrs>(), indices, whole, node.shape(), index).first);
  }
  case Op::Reduce:
  case Op::ReduceWindow:
  case Op::Dot:
  case Op::Convolution:
    return shortFold(node, result, index);
  case Op::Case:
  case Op::Call:
    return branch(node, result, index);
  default:
    SNUG_CHECK(!isMap(node.op), "no element of " + std::string(nameOf(node.op)));
    throw NotScalar(node);
  }
}

ExprId ElementEmitter::element(Value value, ArrayRef<ExprId> index) {
  const Node &node = graph[value];
  if (node.op == Op::Constant && node.shape().elements() == 1)
    return exprs.constant(node.shape().type, node.as<Tensor>().bitsAt(0));
  if (node.op == Op::Undefined)
    return exprs.constant(node.shape().type, 0);
  if (ExprId given = source(value, index); given != kNoExpr)
    return given;
  if (node.op == Op::Iota)
    return exprs.convert(index[node.dim()], node.shape().type);
  if (node.op == Op::Barrier || node.op == Op::Materialize)
    return element(node.operands[value.result], index);
  if (isReindex(node.op))
    return view(node, index);
  for (const auto &[at, expr] : known[value])
    if (ArrayRef(at) == index)
      return expr;
  ExprId expr = compute(node, value.result, index);
  known[value].emplace_back(Index(index), expr);
  return expr;
}

} // namespace snug
