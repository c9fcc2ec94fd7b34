//===- ComplexMath.cpp - Complex elementwise operations from real ones ----===//
//
// The formulas avoid needless overflow, and cancellation near zero.
//
//===----------------------------------------------------------------------===//

#include "ComplexMath.h"

#include "Rewriting.h"
#include "snug/Support/Error.h"

#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

/// A real array with operators, so that formulas read as formulas.
struct Term {
  Builder *builder;
  Value value;

  Term operator()(ScalarOp op) const { return {builder, builder->apply(op, {value})}; }
  Term operator()(ScalarOp op, Term y) const { return {builder, builder->apply(op, {value, y.value})}; }
  Term operator()(ScalarOp op, double y) const { return (*this)(op, filled(y)); }
  Term filled(double number) const { return {builder, builder->splat(builder->shapeOf(value), number)}; }
  bool isZero() const { return isSplat(builder->graph(), value, 0); }

  Term operator-() const { return (*this)(Neg); }
  Term operator+(auto y) const { return (*this)(Add, y); }
  Term operator-(auto y) const { return (*this)(Sub, y); }
  Term operator*(auto y) const { return (*this)(Mul, y); }
  Term operator/(auto y) const { return (*this)(Div, y); }
  Term operator&(Term y) const { return (*this)(And, y); }
  Term operator|(Term y) const { return (*this)(Or, y); }
};

struct Number {
  Term re, im;
};

Term select(Term p, Term x, Term y) { return {p.builder, p.builder->apply(Select, {p.value, x.value, y.value})}; }
Number select(Term p, Number x, Number y) { return {select(p, x.re, y.re), select(p, x.im, y.im)}; }
Number constantLike(Number z, double re) { return {z.re.filled(re), z.re.filled(0)}; }
Number timesI(Number z) { return {-z.im, z.re}; }
Number overI(Number z) { return {z.im, -z.re}; }
Term isZero(Number z) { return z.re(Eq, 0) & z.im(Eq, 0); }
Term isInfinite(Term x) { return x(Abs)(Eq, INFINITY); }
Term isInfinite(Number z) { return isInfinite(z.re) | isInfinite(z.im); }
Term isFinite(Number z) { return z.re(IsFinite) & z.im(IsFinite); }
/// The reciprocal tells -0 from 0, which picks the side of a branch cut.
Term isNegative(Term x) { return x(Lt, 0) | (x.filled(1) / x)(Lt, 0); }
Term sinh(Term x) { return (x(Expm1) - (-x)(Expm1)) * 0.5; }
Term cosh(Term x) { return (x(Exp) + (-x)(Exp)) * 0.5; }

/// `factor * growth`, where `growth` is `scale * exp(x)` for a large x, and may overflow though the product does not.
Term timesGrowth(Term factor, Term growth, Term x, Term scale) {
  Term root = (x * 0.5)(Exp);
  return select(factor(Eq, 0) & x(Eq, x), factor * scale,
                select(isInfinite(growth), factor * scale * root * root, factor * growth));
}
Term timesCosh(Term factor, Term x) { return timesGrowth(factor, cosh(x), x(Abs), x.filled(0.5)); }
Term timesSinh(Term factor, Term x) {
  return timesGrowth(factor, sinh(x), x(Abs), select(isNegative(x), x.filled(-0.5), x.filled(0.5)));
}

Number add(Number x, Number y) { return {x.re + y.re, x.im + y.im}; }

Number multiply(Number x, Number y, bool strictMath = true) {
  // Only the missing part of a real or imaginary factor is skipped: `zeros * nan` is how a program asks for NaNs.
  bool skipsZeros = !strictMath && !(x.re.isZero() && x.im.isZero()) && !(y.re.isZero() && y.im.isZero());
  auto times = [&](Term a, Term b) { return skipsZeros && (a.isZero() || b.isZero()) ? a.filled(0) : a * b; };
  return {times(x.re, y.re) - times(x.im, y.im), times(x.re, y.im) + times(x.im, y.re)};
}

/// Smith's method: scales by the larger part of the divisor.
Number divide(Number x, Number y) {
  if (y.im.isZero())
    return {x.re / y.re, x.im / y.re};
  Term isWide = y.re(Abs)(Ge, y.im(Abs));
  Number top = select(isWide, x, overI(x)), bottom = select(isWide, y, overI(y));
  Term ratio = select(isZero(y), y.re.filled(0), bottom.im / bottom.re), scale = bottom.re + bottom.im * ratio;
  Number quotient{(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale};
  // As in C's annex G: of an infinity, only the direction counts.
  auto direction = [](Term part) { return select(isInfinite(part), part(Sign), part.filled(0)); };
  Number turned = multiply({direction(x.re), direction(x.im)}, {y.re, -y.im});
  Number infinite{turned.re * INFINITY, turned.im * INFINITY};
  return select(isInfinite(x) & isFinite(y) & isZero(y)(Not), infinite,
                select(isFinite(x) & isInfinite(y), constantLike(x, 0), quotient));
}

Term magnitude(Number z) {
  Term a = z.re(Abs), b = z.im(Abs), large = a(Max, b), ratio = a(Min, b) / large;
  Term scaled = select(large(Eq, 0), large, large * (ratio * ratio + 1)(Sqrt));
  return select(a(Eq, INFINITY) | b(Eq, INFINITY), a.filled(INFINITY), scaled);
}

Number squareRoot(Number z) {
  Term isLarge = z.re(Abs)(Max, z.im(Abs))(Gt, 1), shrink = select(isLarge, z.re.filled(0.25), z.re.filled(4));
  Number scaled{z.re * shrink, z.im * shrink};
  Term large = ((scaled.re(Abs) + magnitude(scaled)) * 0.5)(Sqrt)*select(isLarge, z.re.filled(2), z.re.filled(0.5));
  Term small = z.im / (large * 2);
  Number root = select(z.re(Ge, 0), Number{large, small}, Number{small(Abs), select(isNegative(z.im), -large, large)});
  return select(isZero(z) | isInfinite(z.im), Number{z.im(Abs), z.im}, root);
}

Number exponential(Number z) {
  if (z.re.isZero())
    return {z.im(Cos), z.im(Sin)};
  auto scaled = [&](Term factor) { return timesGrowth(factor, z.re(Exp), z.re, z.re.filled(1)); };
  return {scaled(z.im(Cos)), select(z.im(Eq, 0), z.im, scaled(z.im(Sin)))};
}

Number exponentialMinusOne(Number z) {
  Term halfSine = (z.im * 0.5)(Sin);
  Number whole = exponential(z);
  return {select(z.re(Abs)(Gt, 1), whole.re - 1, z.re(Expm1) * z.im(Cos) - halfSine * halfSine * 2), whole.im};
}

/// `first + x * x + y * y`, with the rounding errors added back, since the terms may cancel.
Term addSquares(Term first, Term x, Term y) {
  Term sum = first, error = first.filled(0);
  for (Term part : {x, y}) {
    Term square = part * part, next = sum + square, added = next - sum;
    Term lost{part.builder, part.builder->apply(Fma, {part.value, part.value, (-square).value})};
    error = error + lost + ((sum - (next - added)) + (square - added));
    sum = next;
  }
  return sum + error;
}

Term logarithmOfMagnitude(Number z) {
  Term a = z.re(Abs), b = z.im(Abs), large = a(Max, b), ratio = select(a(Eq, b), a.filled(1), a(Min, b) / large);
  return large(Log) + (ratio * ratio)(Log1p) * 0.5;
}

Term isNearTheUnitCircle(Number z) {
  Term large = z.re(Abs)(Max, z.im(Abs));
  return large(Gt, 0.5) & large(Lt, 2);
}

Number logarithm(Number z) {
  Term near = addSquares(z.re.filled(-1), z.re, z.im)(Log1p) * 0.5;
  return {select(isNearTheUnitCircle(z), near, logarithmOfMagnitude(z)), z.im(Atan2, z.re)};
}

Number logarithmOfOnePlus(Number z) {
  Number sum{z.re + 1, z.im};
  Term near = addSquares(z.re * 2, z.re, z.im)(Log1p) * 0.5;
  return {select(isNearTheUnitCircle(sum), near, logarithmOfMagnitude(sum)), z.im(Atan2, sum.re)};
}

Number hyperbolicTangent(Number z) {
  Term tanh = z.re(Tanh), sech = z.re.filled(1) / cosh(z.re), cosine = z.im(Cos) * sech;
  Term scale = tanh * tanh + cosine * cosine;
  Number general{tanh / scale, z.im(Sin) * sech * cosine / scale};
  return select(isInfinite(z.re), Number{tanh, z.re.filled(0)}, general);
}

Number power(Number x, Number y) {
  Number general = select(isZero(x) & y.re(Gt, 0), constantLike(x, 0), exponential(multiply(y, logarithm(x))));
  return select(isZero(y), constantLike(x, 1), general);
}

Number sign(Number z) {
  Term size = magnitude(z);
  return select(isZero(z), z, Number{z.re / size, z.im / size});
}

/// By real parts, then imaginary ones.
Term compare(ScalarOp op, Number x, Number y) { return select(x.re(Eq, y.re), x.im(op, y.im), x.re(op, y.re)); }

Number evaluate(ScalarOp op, Number x, Number y, Number z, bool strictMath) {
  if (isComparison(op))
    return {compare(op, x, y), {}};
  // clang-format off
  switch (op) {
  case Real: return {x.re, {}};
  case Imag: return {x.im, {}};
  case Abs: return {magnitude(x), {}};
  case IsFinite: return {isFinite(x), {}};
  case Neg: return {-x.re, -x.im};
  case Sign: return sign(x);
  case Sqrt: return squareRoot(x);
  case Rsqrt: return divide(constantLike(x, 1), squareRoot(x));
  case Cbrt: return power(x, constantLike(x, 1.0 / 3));
  case Exp: return exponential(x);
  case Expm1: return exponentialMinusOne(x);
  case Log: return logarithm(x);
  case Log1p: return logarithmOfOnePlus(x);
  case Tanh: return hyperbolicTangent(x);
  case Tan: return overI(hyperbolicTangent(timesI(x)));
  case Sin: return {timesCosh(x.re(Sin), x.im), timesSinh(x.re(Cos), x.im)};
  case Cos: return {timesCosh(x.re(Cos), x.im), -timesSinh(x.re(Sin), x.im)};
  case Add: return add(x, y);
  case Sub: return {x.re - y.re, x.im - y.im};
  case Mul: return multiply(x, y, strictMath);
  case Div: return divide(x, y);
  case Fma: return add(multiply(x, y), z);
  case Min: return select(compare(Le, x, y), x, y);
  case Max: return select(compare(Ge, x, y), x, y);
  case Pow: return power(x, y);
  case Atan2: return overI(logarithm(divide(add(y, timesI(x)), squareRoot(add(multiply(x, x), multiply(y, y))))));
  default: SNUG_UNREACHABLE(std::string(nameOf(op)) + " is not defined on complex numbers");
  }
  // clang-format on
}

} // namespace

Parts applyComplex(Builder &builder, ScalarOp op, ArrayRef<Parts> operands, bool strictMath) {
  Number numbers[3] = {};
  for (auto [number, parts] : llvm::zip(numbers, operands))
    number = {{&builder, parts.re}, {&builder, parts.im}};
  Number result = evaluate(op, numbers[0], numbers[1], numbers[2], strictMath);
  return {result.re.value, result.im.value};
}

} // namespace snug
