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
Term sinh(Term x) { return (x(Expm1) - (-x)(Expm1)) * 0.5; }
Term cosh(Term x) { return (x(Exp) + (-x)(Exp)) * 0.5; }

Number add(Number x, Number y) { return {x.re + y.re, x.im + y.im}; }

Number multiply(Number x, Number y, bool strictMath = true) {
  auto times = [&](Term a, Term b) { return !strictMath && (a.isZero() || b.isZero()) ? a.filled(0) : a * b; };
  return {times(x.re, y.re) - times(x.im, y.im), times(x.re, y.im) + times(x.im, y.re)};
}

/// Smith's method: scales by the larger part of the divisor.
Number divide(Number x, Number y) {
  if (y.im.isZero())
    return {x.re / y.re, x.im / y.re};
  Term isWide = y.re(Abs)(Ge, y.im(Abs));
  Number top = select(isWide, x, overI(x)), bottom = select(isWide, y, overI(y));
  Term ratio = select(isZero(y), y.re.filled(0), bottom.im / bottom.re), scale = bottom.re + bottom.im * ratio;
  return {(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale};
}

Term magnitude(Number z) {
  Term a = z.re(Abs), b = z.im(Abs), large = a(Max, b), ratio = a(Min, b) / large;
  Term scaled = select(large(Eq, 0), large, large * (ratio * ratio + 1)(Sqrt));
  return select(a(Eq, INFINITY) | b(Eq, INFINITY), a.filled(INFINITY), scaled);
}

Number squareRoot(Number z) {
  Term large = (z.re(Abs) * 0.5 + magnitude(z) * 0.5)(Sqrt), small = z.im / (large * 2);
  // The reciprocal tells -0 from 0, which picks the side of the branch cut.
  Term isBelow = z.im(Lt, 0) | (z.im.filled(1) / z.im)(Lt, 0);
  Number root = select(z.re(Ge, 0), Number{large, small}, Number{small(Abs), select(isBelow, -large, large)});
  return select(isZero(z), Number{z.re.filled(0), z.im}, root);
}

Number exponential(Number z) {
  Term scale = z.re(Exp);
  if (z.re.isZero())
    return {z.im(Cos), z.im(Sin)};
  return {scale * z.im(Cos), select(z.im(Eq, 0), z.im, scale * z.im(Sin))};
}

Number exponentialMinusOne(Number z) {
  Term halfSine = (z.im * 0.5)(Sin);
  return {z.re(Expm1) * z.im(Cos) - halfSine * halfSine * 2, exponential(z).im};
}

Number logarithm(Number z) { return {magnitude(z)(Log), z.im(Atan2, z.re)}; }

Number logarithmOfOnePlus(Number z) {
  Number far = logarithm({z.re + 1, z.im});
  Term near = (z.re * (z.re + 2) + z.im * z.im)(Log1p) * 0.5;
  return {select(z.re(Abs)(Max, z.im(Abs))(Lt, 0.5), near, far.re), far.im};
}

Number hyperbolicTangent(Number z) {
  Term tanh = z.re(Tanh), sech = z.re.filled(1) / cosh(z.re), cosine = z.im(Cos) * sech;
  Term scale = tanh * tanh + cosine * cosine;
  return {tanh / scale, z.im(Sin) * sech * cosine / scale};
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
  case IsFinite: return {x.re(IsFinite) & x.im(IsFinite), {}};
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
  case Sin: return {x.re(Sin) * cosh(x.im), x.re(Cos) * sinh(x.im)};
  case Cos: return {x.re(Cos) * cosh(x.im), -(x.re(Sin) * sinh(x.im))};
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
