//===- Ranges.cpp - What is known about integers --------------------------===//

#include "Ranges.h"

#include "Rewriting.h"

#include <algorithm>

namespace snug {
namespace {

using enum ScalarOp;

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

std::optional<Range> compare(ScalarOp op, Range a, Range b) {
  switch (op) {
  case Lt:
    return Range{a.max < b.min, a.min < b.max};
  case Le:
    return Range{a.max <= b.min, a.min <= b.max};
  case Gt:
    return compare(Lt, b, a);
  case Ge:
    return compare(Le, b, a);
  default:
    return a.max < b.min || b.max < a.min ? Range{op == Ne, op == Ne} : Range{0, 1};
  }
}

/// Before wrapping around.
std::optional<Range> arithmetic(ScalarOp op, Range a, Range b) {
  // clang-format off
  switch (op) {
  case Convert: return a;
  case Neg: return Range{-a.max, -a.min};
  case Add: return Range{a.min + b.min, a.max + b.max};
  case Sub: return Range{a.min - b.max, a.max - b.min};
  case Min: return Range{std::min(a.min, b.min), std::min(a.max, b.max)};
  case Max: return Range{std::max(a.min, b.min), std::max(a.max, b.max)};
  case Mul:
    if (std::max(a.max, b.max) > INT64_MAX)
      break;
    return Range{std::min({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max}),
                 std::max({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max})};
  case Div:
    if (a.min < 0 || b.min <= 0)
      break;
    return Range{a.min / b.max, a.max / b.min};
  case Rem:
    if (b.min <= 0)
      break;
    return Range{a.min < 0 ? 1 - b.max : 0, b.max - 1};
  case And:
    if (a.min < 0 || b.min < 0)
      break;
    return Range{0, std::min(a.max, b.max)};
  default: break;
  }
  // clang-format on
  return isComparison(op) ? compare(op, a, b) : std::nullopt;
}

std::optional<Range> ofConstant(const Tensor &tensor) {
  // Larger tables are seldom indices, and every round would read them again.
  constexpr int64_t kMostElements = 4096;
  int64_t count = tensor.shape().elements();
  if (count == 0 || count > kMostElements)
    return std::nullopt;
  auto at = [&](int64_t i) {
    __int128 value = isSigned(tensor.shape().type) ? __int128(tensor.integerAt(i)) : __int128(tensor.bitsAt(i));
    return Range{value, value};
  };
  Range range = at(0);
  for (int64_t i = 1; i < count; ++i)
    range = hull(range, at(i));
  return range;
}

/// Of a Reduce or a Scatter that adds up any number of its terms.
std::optional<Range> ofCounts(const Graph &graph, const Node &node, llvm::function_ref<Range(Value)> rangeOf) {
  if (simpleCombiner(*node.regions[0]) != Add || node.shape().elements() == 0)
    return std::nullopt;
  bool scatters = node.op == Op::Scatter;
  Value terms = node.operands[scatters];
  int64_t most = graph.shapeOf(terms).elements() / (scatters ? 1 : node.shape().elements());
  std::optional<Range> added = arithmetic(Mul, rangeOf(terms), {0, most});
  return added ? arithmetic(Add, *added, rangeOf(node.operands[!scatters])) : std::nullopt;
}

std::optional<Range> unwrappedRange(const Graph &graph, const Node &node, llvm::function_ref<Range(Value)> rangeOf) {
  switch (node.op) {
  case Op::Constant:
    return ofConstant(node.as<Tensor>());
  case Op::Iota:
    return Range{0, node.shape().dims[node.dim()] - 1};
  case Op::Broadcast:
  case Op::Transpose:
  case Op::Reshape:
  case Op::Slice:
  case Op::Reverse:
  case Op::DynamicSlice:
  case Op::Gather:
    return rangeOf(node.operands[0]);
  case Op::Pad:
  case Op::Concatenate: {
    Range range = rangeOf(node.operands[0]);
    for (Value operand : node.operands)
      range = hull(range, rangeOf(operand));
    return range;
  }
  case Op::Reduce:
  case Op::Scatter:
    return ofCounts(graph, node, rangeOf);
  case Op::Elementwise:
    if (node.is(Select))
      return hull(rangeOf(node.operands[1]), rangeOf(node.operands[2]));
    if (!hasRange(graph.shapeOf(node.operands[0]).type))
      return std::nullopt;
    return arithmetic(node.as<ScalarOp>(), rangeOf(node.operands.front()), rangeOf(node.operands.back()));
  default:
    return std::nullopt;
  }
}

/// JAX's index arithmetic is a few steps long.
constexpr int kMostAffineSteps = 12;

/// The counter runs below `count`. It is parameter 0 or, if not `isIndex`, a rank-1 iota.
std::optional<Affine> affineIn(const Graph &graph, Value x, bool isIndex, int64_t count, int steps = 0) {
  const Node &node = graph[x];
  if (!isInteger(graph.shapeOf(x).type) || steps > kMostAffineSteps)
    return std::nullopt;
  __int128 scale = 1, offset = 0;
  if (isIndex ? x.node != 0 : node.op != Op::Iota) {
    if (node.op != Op::Elementwise || node.operands.size() > 2)
      return std::nullopt;
    bool constantFirst = integerOf(graph, node.operands.front()).has_value();
    std::optional<int64_t> constant = integerOf(graph, constantFirst ? node.operands.front() : node.operands.back());
    std::optional<Affine> inner =
        affineIn(graph, constantFirst ? node.operands.back() : node.operands.front(), isIndex, count, steps + 1);
    __int128 times = 1, plus = 0;
    if (constant && node.is(Mul))
      times = *constant;
    else if (constant && (node.is(Add) || node.is(Sub))) {
      times = node.is(Sub) && constantFirst ? -1 : 1;
      plus = node.is(Sub) && !constantFirst ? -__int128(*constant) : *constant;
    } else if (node.is(Neg))
      times = -1;
    else if (!node.is(Convert))
      return std::nullopt;
    if (!inner)
      return std::nullopt;
    scale = times * inner->scale;
    offset = times * inner->offset + plus;
  }
  if (!hull({scale, scale}, {offset, offset}).isWithin(INT64_MIN, INT64_MAX))
    return std::nullopt;
  __int128 last = offset + scale * (count - 1);
  Range range = hull({offset, offset}, {last, last});
  if (!Range::of(graph.shapeOf(x).type).contains(range) || range.max > INT64_MAX)
    return std::nullopt;
  return Affine{int64_t(scale), int64_t(offset)};
}

} // namespace

Range Range::of(DType type) {
  if (type == DType::Pred)
    return {0, 1};
  __int128 count = __int128(1) << (8 * std::min<int64_t>(byteWidth(type), 8));
  return isSigned(type) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Range inferRange(const Graph &graph, const Node &node, llvm::function_ref<Range(Value)> rangeOf) {
  Range whole = Range::of(node.shape().type), range = unwrappedRange(graph, node, rangeOf).value_or(whole);
  return whole.contains(range) ? range : whole;
}

std::optional<Affine> affineInIndex(const Graph &body, Value x, int64_t trips) {
  return affineIn(body, x, true, trips);
}

std::optional<Affine> affineInCoordinate(const Graph &graph, Value x) {
  const Shape &shape = graph.shapeOf(x);
  return shape.rank() == 1 ? affineIn(graph, x, false, shape.dims[0]) : std::nullopt;
}

} // namespace snug
