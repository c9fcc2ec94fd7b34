//===- TrigonometricFunctions.cpp - Inverse and hyperbolic functions ------===//
//
// The complex ones are from Kahan, "Branch Cuts for Complex Elementary
// Functions" (1987), and keep the sign of a zero on a cut.
//
//===----------------------------------------------------------------------===//

#include "SpecialFunctions.h"

#include <numbers>

namespace snug::import {
namespace {

/// Above this, x * x + 1 is x * x in double precision.
constexpr double kLarge = 0x1p28;

Term real(Term z) { return apply(ScalarOp::Real, z); }
Term imag(Term z) { return apply(ScalarOp::Imag, z); }
Term complex(Term x, Term y) { return apply(ScalarOp::Complex, x, y); }
Term atan2(Term y, Term x) { return apply(ScalarOp::Atan2, y, x); }
Term timesI(Term z) { return complex(-imag(z), real(z)); }
Term overI(Term z) { return complex(imag(z), -real(z)); }
Term rootOfSum(Term z, double shift) { return sqrt(complex(real(z) + shift, imag(z))); }
Term withSignOf(Term x, Term magnitude) { return apply(ScalarOp::Sign, x) * magnitude; }

/// exp(|x|) / 2, which is finite a little beyond where the exponential is.
Term halfExp(Term x) {
  Term root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

} // namespace

Term asin(Term x) {
  if (!isComplex(x.type()))
    return atan2(x, sqrt((1 - x) * (1 + x)));
  Term a = rootOfSum(-x, 1), b = rootOfSum(x, 1);
  return complex(atan2(real(x), real(a) * real(b) - imag(a) * imag(b)), asinh(real(a) * imag(b) - imag(a) * real(b)));
}

Term acos(Term x) {
  if (!isComplex(x.type()))
    return atan2(sqrt((1 - x) * (1 + x)), x);
  Term a = rootOfSum(-x, 1), b = rootOfSum(x, 1);
  return complex(2 * atan2(real(a), real(b)), asinh(real(b) * imag(a) - imag(b) * real(a)));
}

Term atan(Term x) { return isComplex(x.type()) ? overI(atanh(timesI(x))) : atan2(x, x.with(1)); }

Term asinh(Term x) {
  if (isComplex(x.type()))
    return overI(asin(timesI(x)));
  Term a = abs(x), isLarge = a > kLarge;
  Term logarithm = log1p(select(isLarge, a - 1, a + a * a / (1 + sqrt(1 + a * a))));
  return withSignOf(x, select(isLarge, logarithm + std::numbers::ln2, logarithm));
}

Term acosh(Term x) {
  if (isComplex(x.type())) {
    Term a = rootOfSum(x, -1), b = rootOfSum(x, 1);
    return complex(asinh(real(a) * real(b) + imag(a) * imag(b)), 2 * atan2(imag(a), real(b)));
  }
  Term excess = x - 1, isLarge = x > kLarge;
  Term logarithm = log1p(select(isLarge, excess, excess + sqrt(excess) * sqrt(x + 1)));
  return select(isLarge, logarithm + std::numbers::ln2, logarithm);
}

Term atanh(Term x) {
  Term twice = log1p(x) - log1p(-x);
  return isComplex(x.type()) ? complex(real(twice) * 0.5, imag(twice) * 0.5) : twice * 0.5;
}

Term sinh(Term x) {
  if (isComplex(x.type()))
    return overI(apply(ScalarOp::Sin, timesI(x)));
  Term less = apply(ScalarOp::Expm1, abs(x)), half = halfExp(x);
  return withSignOf(x, select(abs(x) < 1, (less + less / (less + 1)) * 0.5, half - 0.25 / half));
}

Term cosh(Term x) {
  if (isComplex(x.type()))
    return apply(ScalarOp::Cos, timesI(x));
  Term half = halfExp(x);
  return half + 0.25 / half;
}

} // namespace snug::import
