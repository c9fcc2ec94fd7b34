//===- UniformMask.h - Rebuilds a graph for a mask that is the same all over -===//
//
// What follows from such a mask is a broadcast of something short, and is computed
// on that. Where it meets a whole array, it must absorb it or be its identity:
//
//   select(mask, x, fill)            =>   fill
//   exp(fill - max[i])               =>   u[i], broadcast along j
//   sum over j of u[i] * v[j, d]     =>   u[i] * sum(v), in F64
//   u[i] * g[i, j]                   =>   0, assuming that u is 0
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

struct UniformMask {
  NodeId mask = -1;
  bool value = false;
  /// Allows 0 * x to become 0, and an infinity plus x that infinity.
  bool skipsZeros = false;
};

struct Specialised {
  Values results;
  /// Pred scalars, all of which must be true for the results to be right.
  Values assumptions;
};

/// Copies `graph` into `builder`. Only what follows from the mask changes.
Specialised inlineWithUniformMask(Builder &builder, const Graph &graph, ArrayRef<Value> arguments, UniformMask uniform);

} // namespace snug
