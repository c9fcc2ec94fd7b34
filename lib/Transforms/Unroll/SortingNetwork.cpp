//===- SortingNetwork.cpp - Sorts a few elements with minima and maxima ---===//
//
// The network is a plain map, so it runs across the vector lanes, fuses with what
// makes its inputs, and loses the exchanges that a median does not need. Floats are
// compared as integers. Elements that tie are not kept in order, which can show
// only in the sign of a zero or the payload of a NaN.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Ranges.h"
#include "Rewriting.h"
#include "ShortMap.h"

#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

/// What one side of a comparator does to its element.
struct Key {
  NodeId parameter = 0;
  bool putsNansLast = false;
};

/// Accepts an integer as it is, and a float in the total order, with or without its zeros and NaNs made alike.
std::optional<Key> keyOf(const Graph &comparator, Value x) {
  auto operand = [&](Value of, int k) { return comparator[of].operands[k]; };
  auto isBinary = [&](Value test, ScalarOp op, Value lhs, double rhs) {
    return comparator[test].is(op) && operand(test, 0) == lhs && isSplat(comparator, operand(test, 1), rhs);
  };
  DType type = comparator[0].shape().type;
  Key key;
  if (isFloat(type)) {
    if (!comparator[x].is(Select) || !isSigned(comparator.shapeOf(x).type))
      return std::nullopt;
    Value bits = operand(x, 2), flipped = operand(x, 1);
    if (!comparator[bits].is(Bitcast) || !isBinary(operand(x, 0), Lt, bits, 0) || !comparator[flipped].is(Xor) ||
        operand(flipped, 0) != bits ||
        integerOf(comparator, operand(flipped, 1)) != int64_t(Range::of(comparator.shapeOf(x).type).max))
      return std::nullopt;
    x = operand(bits, 0);
    Value tested;
    if (comparator[x].is(Select) && comparator[operand(x, 0)].is(Ne)) {
      tested = operand(operand(x, 0), 0);
      if (operand(operand(x, 0), 1) != tested || splatOf(comparator, operand(x, 1)) != Tensor::scalar(type, NAN))
        return std::nullopt;
      key.putsNansLast = true;
      x = operand(x, 2);
    }
    if (comparator[x].is(Select) && isBinary(operand(x, 0), Eq, operand(x, 2), 0) &&
        isSplat(comparator, operand(x, 1), 0))
      x = operand(x, 2);
    if (tested && tested != x)
      return std::nullopt;
  }
  key.parameter = x.node;
  return comparator[x].op == Op::Parameter ? std::optional(key) : std::nullopt;
}

/// Turns the bits of floats into integers of the same order, and back.
Value flipNegatives(Builder &builder, Value bits) {
  DType type = builder.shapeOf(bits).type;
  Value signs = builder.apply(ShrArithmetic, {bits, builder.scalar(type, double(8 * byteWidth(type) - 1))});
  return builder.apply(Xor, {bits, builder.apply(ShrLogical, {signs, builder.scalar(type, 1)})});
}

/// Batcher's odd-even merge sort, which works for any length.
void mergeExchange(Builder &builder, Values &wires) {
  size_t count = wires.size();
  for (size_t run = 1; run < count; run *= 2)
    for (size_t gap = run; gap > 0; gap /= 2)
      for (size_t first = gap % run; first + gap < count; first += 2 * gap)
        for (size_t i = first; i < first + gap && i + gap < count; ++i)
          if (i / (2 * run) == (i + gap) / (2 * run)) {
            Value least = builder.apply(Min, {wires[i], wires[i + gap]});
            wires[i + gap] = builder.apply(Max, {std::exchange(wires[i], least), wires[i + gap]});
          }
}

} // namespace

Value sortByNetwork(Builder &builder, const Node &sort) {
  const Graph &comparator = *sort.regions[0];
  const Node &test = comparator[comparator.results[0]];
  Shape shape = builder.shapeOf(sort.operands[0]);
  if (sort.resultCount() != 1 || (!test.is(Lt) && !test.is(Gt)) || isHalf(shape.type))
    return {};
  std::optional<Key> first = keyOf(comparator, test.operands[0]), second = keyOf(comparator, test.operands[1]);
  if (!first || !second || first->parameter == second->parameter || first->putsNansLast != second->putsNansLast)
    return {};

  ShortMap map(builder, sort.operands[0], sort.dim());
  Values wires;
  for (int64_t k = 0; k < shape.dims[sort.dim()]; ++k) {
    Value x = map.at(k);
    if (first->putsNansLast)
      x = builder.apply(Select, {builder.apply(Ne, {x, x}), builder.scalar(shape.type, NAN), x});
    wires.push_back(
        isFloat(shape.type) ? flipNegatives(builder, builder.bitcast(x, integerType(byteWidth(shape.type), true))) : x);
  }
  mergeExchange(builder, wires);
  if (test.is(Gt) == (first->parameter == 0))
    std::reverse(wires.begin(), wires.end());
  wires.truncate(sort.shape().dims[sort.dim()]);
  for (Value &wire : wires)
    wire = isFloat(shape.type) ? builder.bitcast(flipNegatives(builder, wire), shape.type) : wire;
  return stackAlong(builder, wires, sort.dim());
}

} // namespace snug
