//===- MaskBounds.cpp - Bounds a mask without making it -------------------===//

#include "MaskBounds.h"

#include "snug/Graph/Term.h"

#include <cmath>
#include <map>

namespace snug {
namespace {

using enum ScalarOp;

/// An array with this fraction of the tile's elements costs little to search.
constexpr int64_t kLeastShare = 16;
constexpr int kDeepestMask = 32;

struct Interval {
  Term low, high;
};
using Bounds = std::optional<Interval>;

Term least(Term a, Term b) { return apply(Min, a, b); }
Term greatest(Term a, Term b) { return apply(Max, a, b); }

class Bounder {
public:
  Bounder(Builder &b, int64_t tileElements) : b(b), tileElements(tileElements) {}

  Bounds of(Value value, int depth = 0) {
    if (!known.contains(value))
      known.emplace(value, depth < kDeepestMask ? find(value, depth) : std::nullopt);
    return known.at(value);
  }

private:
  Term number(double value) { return {b, b.scalar(DType::F64, value)}; }

  /// Whether `value` is a part of an array that is in memory already.
  bool isStored(Value value) const {
    while (isReindex(b[value].op))
      value = b[value].operands[0];
    return b[value].op == Op::Parameter || b[value].op == Op::Constant;
  }

  Bounds find(Value value, int depth) {
    Node node = b[value];
    Shape shape = b.shapeOf(value);
    if (node.op == Op::Broadcast || node.op == Op::Reshape || node.op == Op::Transpose)
      return of(node.operands[0], depth + 1);
    if (shape.elements() <= tileElements / kLeastShare || (shape.type == DType::Pred && isStored(value)))
      return search(value, shape);
    if (node.op == Op::Iota)
      return within({number(0), number(double(shape.dims[node.dim()] - 1))}, shape.type);
    if (node.op != Op::Elementwise)
      return std::nullopt;
    SmallVector<Interval, 3> operands;
    bool knowsAny = false;
    for (Value operand : node.operands) {
      Bounds bounds = of(operand, depth + 1);
      if (!bounds && b.shapeOf(operand).type != DType::Pred)
        return std::nullopt;
      knowsAny |= bounds.has_value();
      operands.push_back(bounds.value_or(Interval{number(0), number(1)}));
    }
    if (!knowsAny)
      return std::nullopt;
    if (isComparison(node.as<ScalarOp>()))
      return compare(node.as<ScalarOp>(), operands[0], operands[1]);
    Bounds bounds = calculate(node, operands);
    return bounds ? Bounds(within(*bounds, shape.type)) : std::nullopt;
  }

  Interval search(Value value, const Shape &shape) {
    bool isPred = shape.type == DType::Pred;
    auto extreme = [&](ScalarOp op) {
      return Term(b, shape.rank() == 0 ? value : b.reduce(value, sequence(shape.rank()), op)).as(DType::F64);
    };
    return within({extreme(isPred ? And : Min), extreme(isPred ? Or : Max)}, shape.type);
  }

  /// Rounds as the type does, which keeps the order. An integer that may wrap, or a NaN, may be anything.
  Interval within(Interval x, DType type) {
    if (type == DType::Pred)
      return x;
    double top = std::ldexp(1, 52), bottom = -top;
    if (isFloat(type)) {
      x = {x.low.as(type).as(DType::F64), x.high.as(type).as(DType::F64)};
    } else {
      top = std::min(top, std::ldexp(1, int(8 * byteWidth(type)) - isSigned(type)));
      bottom = isSigned(type) ? -top : 0;
    }
    Term fits = (x.low >= bottom) & (x.high < top);
    return {select(fits, x.low, number(-INFINITY)), select(fits, x.high, number(INFINITY))};
  }

  Interval compare(ScalarOp op, Interval x, Interval y) {
    auto verdict = [](Term always, Term never) { return Interval{always.as(DType::F64), (~never).as(DType::F64)}; };
    if (op == Gt || op == Ge)
      std::swap(x, y);
    if (op == Lt || op == Gt)
      return verdict(x.high < y.low, x.low >= y.high);
    if (op == Le || op == Ge)
      return verdict(x.high <= y.low, x.low > y.high);
    Term same = (x.high <= y.low) & (x.low >= y.high), apart = (x.high < y.low) | (x.low > y.high);
    return op == Eq ? verdict(same, apart) : verdict(apart, same);
  }

  Bounds calculate(const Node &node, ArrayRef<Interval> operands) {
    const Interval &x = operands.front(), &y = operands.back();
    DType from = b.shapeOf(node.operands[0]).type;
    ScalarOp op = node.as<ScalarOp>();
    if (node.shape().type == DType::Pred && op == Not)
      return Interval{1 - x.high, 1 - x.low};
    if (node.shape().type == DType::Pred && op != Select) {
      if (op != And && op != Or)
        return std::nullopt;
      op = op == And ? Min : Max;
    }
    switch (op) {
    case Convert:
      return isFloat(from) && !isFloat(node.shape().type) ? std::nullopt : Bounds(x);
    case Add:
      return Interval{x.low + y.low, x.high + y.high};
    case Sub:
      return Interval{x.low - y.high, x.high - y.low};
    case Neg:
      return Interval{-x.high, -x.low};
    case Abs:
      return Interval{greatest(greatest(x.low, -x.high), number(0)), greatest(x.high, -x.low)};
    case Min:
    case Max:
      return Interval{apply(op, x.low, y.low), apply(op, x.high, y.high)};
    case Mul: {
      Term p = x.low * y.low, q = x.low * y.high, r = x.high * y.low, s = x.high * y.high;
      return Interval{least(least(p, q), least(r, s)), greatest(greatest(p, q), greatest(r, s))};
    }
    case Select: {
      const Interval &chosen = operands[1];
      auto pick = [&](Term then, Term otherwise, Term either) {
        return select(x.low == 1, then, select(x.high == 0, otherwise, either));
      };
      return Interval{pick(chosen.low, y.low, least(chosen.low, y.low)),
                      pick(chosen.high, y.high, greatest(chosen.high, y.high))};
    }
    default:
      return std::nullopt;
    }
  }

  Builder &b;
  int64_t tileElements;
  std::map<Value, Bounds> known;
};

} // namespace

std::optional<MaskVerdict> boundMask(Builder &builder, Value mask, int64_t tileElements) {
  Bounds bounds = Bounder(builder, tileElements).of(mask);
  if (!bounds)
    return std::nullopt;
  return MaskVerdict{bounds->high == 0, bounds->low == 1};
}

} // namespace snug
