//===- Series.h - Polynomials over terms ----------------------------------===//
//
// Functions that have no scalar operation are Chebyshev series, fitted when a
// module needs them. Each stays within a few rounding errors of its function.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Term.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace snug::import {

/// Coefficients go from the highest power down.
Term polynomial(Term x, ArrayRef<double> coefficients);

/// `function(x)` for x in [low, high], where it must be smooth and about as large everywhere. Takes F32 or F64.
Term approximate(Term x, double low, double high, llvm::function_ref<long double(long double)> function);

} // namespace snug::import
