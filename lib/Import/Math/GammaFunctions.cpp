//===- GammaFunctions.cpp - The gamma function's logarithm and derivatives ===//
//
// Poles and arguments outside a domain give what XLA gives.
//
//===----------------------------------------------------------------------===//

#include "Series.h"
#include "SpecialFunctions.h"

#include <cmath>
#include <numbers>

namespace snug::import {
namespace {

using std::numbers::pi;

/// From here on, the asymptotic series below reach double precision.
constexpr int kAsymptotic = 10;
/// B(2), B(4) and so on.
constexpr double kBernoulli[] = {1. / 6, -1. / 30,     1. / 42,      -1. / 30,       5. / 66,       -691. / 2730,
                                 7. / 6, -3617. / 510, 43867. / 798, -174611. / 330, 854513. / 138, -236364091. / 2730};

/// The sum over k from 1 of B(2k) / divisor(2k) / x^(2k - 2).
Term bernoulliSeries(Term x, double (*divisor)(int)) {
  SmallVector<double> coefficients;
  for (int k = x.type() == DType::F64 ? 8 : 3; k > 0; --k)
    coefficients.push_back(kBernoulli[k - 1] / divisor(2 * k));
  return polynomial(1 / (x * x), coefficients);
}

/// Pi times the distance from the nearest integer. Reducing first keeps the poles exact.
Term reducedAngle(Term x) { return (x - apply(ScalarOp::RoundEven, x)) * pi; }

Term isWhole(Term x) { return x == floor(x); }

} // namespace

Term lgamma(Term x) {
  Term reflects = x < 0.5, y = select(reflects, 1 - x, x), logarithm = log(y);
  // With its two zeros divided out, the function is smooth in log(y).
  Term quotient = approximate(logarithm, std::log(0.5), std::log(kAsymptotic), [](long double u) {
    long double at = std::exp(u);
    return at * std::lgamma(at) / ((at - 1) * (at - 2));
  });
  Term near = select(reflects, -x, x - 1) * (y - 2) * quotient / y;
  Term far = (y - 0.5) * (logarithm - 1) + (std::log(2 * pi) - 1) / 2 +
             bernoulliSeries(y, [](int n) { return n * (n - 1.0); }) / y;
  Term direct = select(y < kAsymptotic, near, far);
  Term reflected = std::log(pi) - log(abs(apply(ScalarOp::Sin, reducedAngle(x)))) - direct;
  return select((x <= 0) & isWhole(x), x.with(INFINITY), select(reflects, reflected, direct));
}

Term digamma(Term x) {
  Term reflects = x < 0, y = select(reflects, 1 - x, x), far = y + kAsymptotic;
  Term sum = log(far) - 0.5 / far - bernoulliSeries(far, [](int n) { return double(n); }) / (far * far);
  for (int k = kAsymptotic; k-- > 0;)
    sum = sum - 1 / (y + k);
  sum = select(reflects, sum - pi / apply(ScalarOp::Tan, reducedAngle(x)), sum);
  return select((x <= 0) & isWhole(x), x.with(NAN), sum);
}

Term zeta(Term s, Term q) {
  // Euler and Maclaurin's formula, after the first terms.
  Term far = q + kAsymptotic, inverseSquare = 1 / (far * far), series = s.with(0);
  for (int k = s.type() == DType::F64 ? int(std::size(kBernoulli)) : 5; k > 0; --k)
    series = series * ((s + (2 * k - 1)) * inverseSquare * (s + 2 * k)) + kBernoulli[k - 1] / std::tgamma(2 * k + 1);
  Term first = apply(ScalarOp::Pow, far, 1 - s);
  Term sum = select(first == 0, first, first * (1 / (s - 1) + (0.5 + series * s / far) / far));
  for (int k = kAsymptotic; k-- > 0;)
    sum = sum + apply(ScalarOp::Pow, q + k, -s);
  Term nan = s.with(NAN), infinity = s.with(INFINITY);
  sum = select((s < 1) | ((q <= 0) & ~isWhole(s)), nan, sum);
  sum = select((q <= 0) & isWhole(q), select(isWhole(s * 0.5), infinity, nan), sum);
  return select(s == 1, infinity, sum);
}

Term polygamma(Term n, Term x) {
  Term magnitude = exp(lgamma(n + 1)) * zeta(n + 1, x);
  Term result = select(n == 0, digamma(x), select(isWhole(n * 0.5), -magnitude, magnitude));
  return select(isWhole(n) & (n >= 0), result, n.with(NAN));
}

} // namespace snug::import
