//===- TrigonometricFunctions.cpp - Inverse and hyperbolic functions ------===//
//
// The complex ones are from Kahan, "Branch Cuts for Complex Elementary
// Functions" (1987), and keep the sign of a zero on a cut.
//
//===----------------------------------------------------------------------===//

#include "SpecialFunctions.h"

#include <cmath>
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

/// As `withSignOf`, where the sign of a zero counts.
Term copySign(Term magnitude, Term x) { return select((x < 0) | (1 / x < 0), -magnitude, magnitude); }

/// There 1 is lost beside z * z, and the products in the usual formulas may overflow.
Term isFar(Term z) { return (abs(real(z)) > kLarge) | (abs(imag(z)) > kLarge); }
Term logOfTwice(Term z) { return real(log(z)) + std::numbers::ln2; }

Term complexAtanh(Term z) {
  Term x = abs(real(z)), y = imag(z), size = abs(z), gap = 1 - x;
  Term re = log1p(4 * x / (gap * gap + y * y)) * 0.25;
  re = select((gap == 0) & (abs(y) < 1 / kLarge), (std::numbers::ln2 - log(abs(y))) * 0.5, re);
  re = select(isFar(z), select(size == INFINITY, x.with(0), x / size / size), re);
  Term im = select(isFar(z), copySign(y.with(std::numbers::pi / 2), y), atan2(2 * y, gap * (1 + x) - y * y) * 0.5);
  return complex(copySign(re, real(z)), select(y != y, y, im));
}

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
  return complex(atan2(real(x), select(isFar(x), abs(imag(x)), real(a) * real(b) - imag(a) * imag(b))),
                 select(isFar(x), copySign(logOfTwice(x), imag(x)), asinh(real(a) * imag(b) - imag(a) * real(b))));
}

Term acos(Term x) {
  if (!isComplex(x.type()))
    return atan2(sqrt((1 - x) * (1 + x)), x);
  Term a = rootOfSum(-x, 1), b = rootOfSum(x, 1);
  return select(isFar(x), complex(atan2(abs(imag(x)), real(x)), -copySign(logOfTwice(x), imag(x))),
                complex(2 * atan2(real(a), real(b)), asinh(real(b) * imag(a) - imag(b) * real(a))));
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
    return select(isFar(x), complex(logOfTwice(x), atan2(imag(x), real(x))),
                  complex(asinh(real(a) * real(b) + imag(a) * imag(b)), 2 * atan2(imag(a), real(b))));
  }
  Term excess = x - 1, isLarge = x > kLarge;
  Term logarithm = log1p(select(isLarge, excess, excess + sqrt(excess) * sqrt(x + 1)));
  return select(isLarge, logarithm + std::numbers::ln2, logarithm);
}

Term atanh(Term x) { return isComplex(x.type()) ? complexAtanh(x) : (log1p(x) - log1p(-x)) * 0.5; }

Term square(Term x) {
  if (!isComplex(x.type()))
    return x * x;
  // The parts' squares may overflow or cancel.
  Term a = real(x), b = imag(x);
  return complex(select((abs(a) == abs(b)) & (abs(a) < INFINITY), a.with(0), (a - b) * (a + b)), 2 * (a * b));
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
