//===- ErrorFunctions.cpp - Error functions and a Bessel function ---------===//

#include "Series.h"
#include "SpecialFunctions.h"

#include <cmath>
#include <numbers>

namespace snug::import {
namespace {

// From Giles, "Approximating the erfinv function" (2010). XLA uses these too, so normal samples agree with its own.
constexpr double kSingleCentre[] = {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
                                    -0.00125372503, -0.00417768164, 0.246640727,    1.50140941};
constexpr double kSingleTail[] = {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
                                  -0.0076224613,   0.00943887047,  1.00167406,    2.83297682};
constexpr double kDoubleCentre[] = {
    -3.64441206401782e-21,   -1.6850591381820166e-19, 1.28584807152564e-18,    1.1157877678025181e-17,
    -1.333171662854621e-16,  2.0972767875968562e-17,  6.637638134358324e-15,   -4.054566272975207e-14,
    -8.151934197605472e-14,  2.6335093153082323e-12,  -1.2975133253453532e-11, -5.415412054294628e-11,
    1.0512122733215323e-09,  -4.112633980346984e-09,  -2.9070369957882005e-08, 4.2347877827932404e-07,
    -1.3654692000834679e-06, -1.3882523362786469e-05, 0.00018673420803405714,  -0.000740702534166267,
    -0.006033670871430149,   0.24015818242558962,     1.6536545626831027};
constexpr double kDoubleFlank[] = {
    2.2137376921775787e-09,  9.075656193888539e-08,  -2.7517406297064545e-07, 1.8239629214389228e-08,
    1.5027403968909828e-06,  -4.013867526981546e-06, 2.9234449089955446e-06,  1.2475304481671779e-05,
    -4.7318229009055734e-05, 6.828485145957318e-05,  2.4031110387097894e-05,  -0.0003550375203628475,
    0.0009532893797373805,   -0.0016882755560235047, 0.002491442096107851,    -0.003751208507569241,
    0.005370914553590064,    1.0052589676941592,     3.0838856104922208};
constexpr double kDoubleTail[] = {-2.7109920616438573e-11, -2.555641816996525e-10,  1.5076572693500548e-09,
                                  -3.789465440126737e-09,  7.61570120807834e-09,    -1.496002662714924e-08,
                                  2.914795345090108e-08,   -6.771199775845234e-08,  2.2900482228026655e-07,
                                  -9.9298272942317e-07,    4.526062597223154e-06,   -1.968177810553167e-05,
                                  7.599527703001776e-05,   -0.00021503011930044477, -0.00013871931833623122,
                                  1.0103004648645344,      4.849906401408584};

/// The mean of exp(x (cos t - 1)) cos t over a period. The trapezoid rule gives it exactly for x up to 10^5.
long double besselByQuadrature(long double x) {
  constexpr int kPoints = 2048;
  long double sum = 0;
  for (int i = 0; i < kPoints; ++i) {
    long double halfSine = std::sin(std::numbers::pi_v<long double> * (i + 0.5L) / (2 * kPoints));
    long double versine = 2 * halfSine * halfSine;
    // The cosines alone sum to 0, so they can be taken away where they would swamp the rest.
    sum += (x < 1 ? std::expm1(-x * versine) : std::exp(-x * versine)) * (1 - versine);
  }
  return sum / kPoints;
}

} // namespace

/// Shepherd and Laframboise (1981): (1 + 2x) exp(x^2) erfc(x) is smooth in (x - k) / (x + k).
Term erfc(Term x) {
  constexpr double kPivot = 3.75;
  double underflow = x.type() == DType::F64 ? 27.5 : 10.5;
  Term a = apply(ScalarOp::Min, abs(x), x.with(underflow));
  Term smooth =
      approximate((a - kPivot) / (a + kPivot), -1, (underflow - kPivot) / (underflow + kPivot), [](long double q) {
        long double at = kPivot * (1 + q) / (1 - q);
        return (1 + 2 * at) * std::exp(at * at) * std::erfc(at);
      });
  Term tail = exp(-(a * a)) * (smooth / (1 + 2 * a));
  return select(x < 0, 2 - tail, tail);
}

Term inverseErf(Term x) {
  Term w = -log1p(x * -x), root = sqrt(w);
  Term ratio = x.type() == DType::F32
                   ? select(w < 5, polynomial(w - 2.5, kSingleCentre), polynomial(root - 3, kSingleTail))
                   : select(w < 6.25, polynomial(w - 3.125, kDoubleCentre),
                            select(w < 16, polynomial(root - 3.25, kDoubleFlank), polynomial(root - 5, kDoubleTail)));
  return select(abs(x) == 1, x.with(INFINITY), ratio) * x;
}

Term scaledBesselI1(Term x) {
  constexpr double kSplit = 8;
  Term a = abs(x);
  Term near =
      approximate(a, 0, kSplit, [](long double at) { return besselByQuadrature(at) * (1 + at) * (1 + at) / at; });
  Term far = approximate(kSplit / a, 0, 1,
                         [](long double t) { return besselByQuadrature(kSplit / t) * std::sqrt(kSplit / t); });
  return select(a <= kSplit, x * near / ((1 + a) * (1 + a)), apply(ScalarOp::Sign, x) * far / sqrt(a));
}

} // namespace snug::import
