//===- SkipTrips.h - Lets a finished plan's loops skip what their masks remove -===//

#pragma once

#include "Cost/Draft.h"

namespace snug {

/// The last change to a plan, since no tile runs through the tests that it adds. Adds a move for each loop.
Graph withTripsSkipped(Graph graph, const Setting &setting, Estimator &estimator, std::vector<Move> &moves);

} // namespace snug
