//===- InPlace.h - Lets a loop write its tiles over the ones that it read -===//
//
//   y = undefined                      y = x
//   for rows:                  =>      for rows:
//     y[rows] = f(x[rows])               y[rows] = f(y[rows])
//
// Always legal without halos, since a trip reads no rows that another writes. It pays
// if the loop is the last to need x, and x is a temporary or the parameter that y must end in.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Cost/Draft.h"
#include "TileGroup.h"

namespace snug {

/// Fills in each stage's `overwritten`.
void findOverwrittenInputs(const Draft &draft, const Setting &setting, TileGroup &group);

} // namespace snug
