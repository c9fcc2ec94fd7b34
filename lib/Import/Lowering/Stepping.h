//===- Stepping.h - Loops that step along a dimension ---------------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug::import {

struct Stepping {
  /// Each has one slice for each step in `dim`. There is at least one.
  Values inputs;
  Values carries, invariants;
  int64_t dim = 0;
  bool reverse = false;
};

Shape withoutDim(Shape shape, int64_t dim);

/// `body` takes a slice of each input, the carries and the invariants. It returns a slice of each output, then the
/// carries. Returns the whole outputs, then the last carries.
Values stepAlong(Builder &builder, const Region &body, const Stepping &stepping);

} // namespace snug::import
