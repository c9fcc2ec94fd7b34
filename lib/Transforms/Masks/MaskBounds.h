//===- MaskBounds.h - Bounds a mask without making it ---------------------===//
//
// Interval arithmetic, in F64 scalars. It starts from the least and the greatest
// elements of the short arrays that are broadcast into the mask. An interval is
// either exact in F64 and within its type, or else all numbers.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

/// Two Pred scalars. Both may be false of a mask that is uniform, but neither is ever true in error.
struct MaskVerdict {
  Value isAllFalse, isAllTrue;
};

/// Adds the tests of a Pred array to the graph that holds it. Nothing if they could never hold. They search only
/// stored masks, and arrays that are short beside `tileElements`.
std::optional<MaskVerdict> boundMask(Builder &builder, Value mask, int64_t tileElements);

} // namespace snug
