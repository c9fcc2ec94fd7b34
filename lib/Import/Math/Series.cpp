//===- Series.cpp - Polynomials over terms --------------------------------===//

#include "Series.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numbers>

namespace snug::import {
namespace {

/// More than any series here needs in double precision.
constexpr int kNodes = 40;

} // namespace

Term polynomial(Term x, ArrayRef<double> coefficients) {
  Term sum = x.with(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum * x + coefficient;
  return sum;
}

Term approximate(Term x, double low, double high, llvm::function_ref<long double(long double)> function) {
  double middle = (low + high) / 2, radius = (high - low) / 2;
  std::vector<long double> weights(kNodes);
  for (int node = 0; node < kNodes; ++node) {
    long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / kNodes;
    long double value = function(middle + radius * std::cos(angle));
    for (int k = 0; k < kNodes; ++k)
      weights[k] += value * std::cos(k * angle) * (k ? 2 : 1) / kNodes;
  }
  long double negligible = std::abs(weights.front()) * (x.type() == DType::F64 ? 0x1p-55L : 0x1p-26L);
  while (weights.size() > 2 && std::abs(weights.back()) < negligible)
    weights.pop_back();

  // Clenshaw's recurrence.
  Term t = (x - middle) * (1 / radius), twice = t + t, later = x.with(0), sum = x.with(double(weights.back()));
  for (size_t k = weights.size() - 1; k-- > 0;)
    later = std::exchange(sum, (k ? twice : t) * sum + (double(weights[k]) - later));
  return sum;
}

} // namespace snug::import
