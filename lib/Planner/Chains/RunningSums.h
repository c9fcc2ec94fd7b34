//===- RunningSums.h - Lets a sum share the pass of the maximum that it needs -===//
//
// A term that is a multiple of exp(x - c), for any c that is the same along the row,
// can be summed against the running maximum of x. What is the same along the row,
// and is known only after the pass, then leaves the sum:
//
//   sum(exp(x - c) * g / s)    =>    sum(exp(x - shift) * g) * exp(max - c) / s
//
// Terms that could overflow such a sum are scaled down by a power of two meanwhile.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "BodyBuilder.h"

namespace snug {

struct RunningMaximum {
  Value input, maximum, shift;
};

struct RunningSum {
  Value term;
  /// The F32 that the total must be multiplied by.
  Value factor;
};

/// `isWeighted` says that the term is multiplied again as it is summed.
std::optional<RunningSum> asRunningSum(BodyBuilder &b, Value term, const RunningMaximum &running, bool isWeighted,
                                       int64_t columns);

} // namespace snug
