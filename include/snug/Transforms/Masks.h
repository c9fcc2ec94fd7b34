//===- Masks.h - Skips the trips of a loop that a mask removes ------------===//
//
// Where a mask is the same all over a tile, a select of it is one of its operands,
// and often nothing is left to do. Each trip bounds the mask from the ranges of the
// indices that it is made of, and takes one of three branches:
//
//   m = i >= j                       max(i) < min(j):    acc
//   p = select(m, q @ k, 0)    =>    min(i) >= max(j):   acc + (q @ k) @ v
//   acc + p @ v                      otherwise:          as written
//
// A fact that the first branch rests on, such as exp(fill - max) being 0, is tested
// as the trip runs. Linear in the size of the body.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// The body of a For as one Case, or nothing if no mask spares most of its work. `strictMath` forbids skipping a zero
/// that multiplies what may be infinite.
std::optional<Graph> withMaskedTripsSkipped(const Graph &body, int64_t trips, bool strictMath);

} // namespace snug
