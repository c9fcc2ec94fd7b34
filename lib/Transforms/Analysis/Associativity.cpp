//===- Associativity.cpp - Proves that a combiner may be regrouped --------===//
//
// A combiner is evaluated on symbols, once for each way in which its arguments can
// be ordered. Maxima, magnitudes and selects are then decided, and whatever the
// spelling, log(exp(a) + exp(b)) must come out as
//
//   larger + log1p(exp(smaller - larger))
//
// The few pairs that are not finite are evaluated as they are.
//
//===----------------------------------------------------------------------===//

#include "Associativity.h"

#include "Rewriting.h"
#include "snug/Interpreter/Interpreter.h"

#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

/// `larger * L + gap * G + power * exp(-G) + excess * log1p(exp(-G))`, where L is the larger argument and G is its
/// distance from the other. A Pred is 0 or 1 in `truth`.
struct Symbol {
  int64_t larger = 0, gap = 0, power = 0, excess = 0, truth = 0;

  Symbol operator-() const { return {-larger, -gap, -power, -excess}; }
  Symbol operator+(Symbol y) const { return {larger + y.larger, gap + y.gap, power + y.power, excess + y.excess}; }
  bool operator==(const Symbol &) const = default;
  /// Nothing unless it is a multiple of the gap.
  std::optional<int64_t> sign() const {
    return *this == Symbol{.gap = gap} ? std::optional<int64_t>((gap > 0) - (gap < 0)) : std::nullopt;
  }
};

std::optional<Symbol> compare(ScalarOp op, int64_t sign) {
  bool holds = op == Eq   ? sign == 0
               : op == Ne ? sign != 0
               : op == Lt ? sign < 0
               : op == Le ? sign <= 0
               : op == Gt ? sign > 0
                          : sign >= 0;
  return Symbol{.truth = holds};
}

std::optional<Symbol> evaluate(ScalarOp op, ArrayRef<Symbol> x, bool isTie) {
  if (op == Select)
    return x[0].truth ? x[1] : x[2];
  if (op == Neg)
    return -x[0];
  if (op == Add || op == Sub)
    return x[0] + (op == Add ? x[1] : -x[1]);
  if (op == Exp && x[0] == Symbol{.gap = isTie ? 0 : -1})
    return Symbol{.power = 1};
  if (op == Log1p && x[0] == Symbol{.power = 1})
    return Symbol{.excess = 1};
  std::optional<int64_t> sign = (x.size() == 1 ? x[0] : x[0] + -x[1]).sign();
  if (sign && op == Abs)
    return *sign < 0 ? -x[0] : x[0];
  if (sign && (op == Max || op == Min))
    return (*sign > 0) == (op == Max) ? x[0] : x[1];
  return sign && isComparison(op) ? compare(op, *sign) : std::nullopt;
}

bool holdsWhenOrdered(const Graph &combiner, Symbol a, Symbol b) {
  std::vector<Symbol> values{a, b};
  for (const Node &node : ArrayRef(combiner.nodes).drop_front(2)) {
    SmallVector<Symbol, 3> operands;
    for (Value operand : node.operands)
      operands.push_back(values[operand.node]);
    bool isZero = node.op == Op::Constant && isFloat(node.shape().type) && node.as<Tensor>().numberAt(0) == 0;
    std::optional<Symbol> value =
        node.op == Op::Elementwise ? evaluate(node.as<ScalarOp>(), operands, a == b) : std::nullopt;
    if (!value && !isZero)
      return false;
    values.push_back(value.value_or(Symbol()));
  }
  return values[combiner.results[0].node] == Symbol{.larger = 1, .excess = 1};
}

/// No finite number is told from another here: the symbols have shown that only order decides.
bool holdsWhenNotFinite(const Graph &combiner) {
  DType type = combiner[0].shape().type;
  for (double a : {-INFINITY, INFINITY, NAN})
    for (double b : {-INFINITY, INFINITY, NAN, 1.0F})
      for (auto [first, second] : {std::pair(a, b), std::pair(b, a)}) {
        double found = interpret(combiner, {Tensor::scalar(type, first), Tensor::scalar(type, second)})[0].numberAt(0);
        if (std::isnan(a) || std::isnan(b) ? !std::isnan(found) : found != std::max(a, b))
          return false;
      }
  return true;
}

} // namespace

bool isLogAddExp(const Graph &combiner) {
  // Each node can double a coefficient, and this many leave them in range.
  constexpr NodeId kMostNodes = 48;
  if (combiner.parameterCount != 2 || !isFloat(combiner[0].shape().type) || combiner.size() > kMostNodes ||
      !isScalarMap(combiner))
    return false;
  Symbol larger{.larger = 1}, smaller{.larger = 1, .gap = -1};
  return holdsWhenOrdered(combiner, larger, smaller) && holdsWhenOrdered(combiner, smaller, larger) &&
         holdsWhenOrdered(combiner, larger, larger) && holdsWhenNotFinite(combiner);
}

} // namespace snug
