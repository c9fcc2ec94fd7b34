//===- SmallFactorizations.h - LU and QR of many small matrices, as loops -===//
//
// cuSOLVER factors one matrix at a time, so a batch of ten thousand would be as
// many calls. Here each trip of a loop does one column of the whole batch, by
// LAPACK's unblocked algorithms, with their pivots and their signs.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

/// The results of a Lapack node, or nothing if it is better left to the library.
Values expandSmallFactorization(Builder &builder, const Node &node);

} // namespace snug
