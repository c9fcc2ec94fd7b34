//===- SpecialFunctionRules.cpp - CHLO's operations on each element -------===//

#include "Math/SpecialFunctions.h"
#include "Rules.h"
#include "snug/Graph/SmallFloat.h"

#include <cmath>

namespace snug::import {
namespace {

Term floatOperand(Instruction &op, size_t index, bool takesComplex = false) {
  Shape shape = op.shape(index);
  op.require(isFloat(shape.type) || (takesComplex && isComplex(shape.type)), "does not take {}", nameOf(shape.type));
  op.require(shape == op.shape(0), "its operands are {} and {}, which differ", op.shape(0), shape);
  return {op.builder, op.operand(index)};
}

Rule unary(Term (*function)(Term), bool takesComplex) {
  return [=](Instruction &op) -> Values {
    op.expectOperands(1);
    Term x = floatOperand(op, 0, takesComplex);
    return {function(x.widened()).as(x.type())};
  };
}

Rule binary(Term (*function)(Term, Term)) {
  return [=](Instruction &op) -> Values {
    op.expectOperands(2);
    Term a = floatOperand(op, 0), b = floatOperand(op, 1);
    return {function(a.widened(), b.widened()).as(a.type())};
  };
}

/// Neighbouring floats of one sign have neighbouring bits.
Values lowerNextAfter(Instruction &op) {
  op.expectOperands(2);
  Term from = floatOperand(op, 0), to = floatOperand(op, 1);
  std::optional<SmallFloat> small = isSmall(from.type()) ? std::optional(SmallFloat::of(from.type())) : std::nullopt;
  if (small && !small->signBit)
    op.unsupported(fmt::format("next_after of {}", nameOf(from.type())));
  DType integer = integerTypeOfBits(bitWidth(from.type()), /*isSigned=*/true);
  uint64_t sign = uint64_t(1) << (bitWidth(integer) - 1);
  // Comparing bits, not floats, holds even where subnormal numbers are flushed.
  Term a = from.bitsAs(integer), b = to.bitsAs(integer), aSize = a & (sign - 1), bSize = b & (sign - 1);
  Term next = select((aSize > bSize) | ((a ^ b) < 0), a - 1, a + 1);
  next = select(aSize == 0, select(bSize == 0, b, (b & sign) + 1), select(a == b, b, next));
  if (small && !small->hasNegativeZero)
    next = select(next == next.withBits(sign), next.with(0), next);
  return {select((from != from) | (to != to), from.with(NAN), next.bitsAs(from.type()))};
}

Values lowerSquare(Instruction &op) {
  op.expectOperands(1);
  return {square({op.builder, op.operand(0)})};
}

Values lowerConjugate(Instruction &op) {
  op.expectOperands(1);
  return {conjugate(op.builder, op.operand(0))};
}

Values lowerConstantLike(Instruction &op) {
  Shape shape = op.shape(0);
  return {op.builder.splat(shape, isFloat(shape.type) ? op.number("value") : double(op.integer("value")))};
}

} // namespace

void addSpecialFunctionCalls(Rules &rules) {
  for (std::string platform : {"cpu", "cu", "hip"}) {
    rules[platform + "_lgamma_ffi"] = unary(lgamma, /*takesComplex=*/false);
    // Unlike CHLO's, this one has the one-sided limits at zero.
    rules[platform + "_digamma_ffi"] =
        unary([](Term x) { return select(x == 0, -1 / x, digamma(x)); }, /*takesComplex=*/false);
  }
}

void addSpecialFunctionRules(Rules &rules) {
  using Named = std::pair<const char *, Term (*)(Term)>;
  for (auto [name, function] : {Named{"asin", asin},
                                {"acos", acos},
                                {"atan", atan},
                                {"sinh", sinh},
                                {"cosh", cosh},
                                {"asinh", asinh},
                                {"acosh", acosh},
                                {"atanh", atanh},
                                {"exp2", exp2},
                                {"log2", log2}})
    rules[name] = unary(function, /*takesComplex=*/true);
  for (auto [name, function] : {Named{"erfc", erfc},
                                {"erf_inv", inverseErf},
                                {"bessel_i1e", scaledBesselI1},
                                {"lgamma", lgamma},
                                {"digamma", digamma}})
    rules[name] = unary(function, /*takesComplex=*/false);
  rules["polygamma"] = binary(polygamma);
  rules["zeta"] = binary(zeta);
  rules["next_after"] = lowerNextAfter;
  rules["square"] = lowerSquare;
  rules["conj"] = lowerConjugate;
  rules["constant_like"] = lowerConstantLike;
  rules["is_inf"] = [](Instruction &op) { return Values{abs(floatOperand(op, 0)) == INFINITY}; };
  rules["is_pos_inf"] = [](Instruction &op) { return Values{floatOperand(op, 0) == INFINITY}; };
  rules["is_neg_inf"] = [](Instruction &op) { return Values{floatOperand(op, 0) == -INFINITY}; };
}

} // namespace snug::import
