//===- Phases.h - Runs a program twice, so that its gradient is never whole -===//
//
// An update that is scaled by the norm of the whole gradient cannot start before the
// last layer's gradient is known. In two phases, neither keeps more than one layer's:
//
//   g = grad(w)                       first:   n = norm(grad(w))
//   w' = w - g / norm(g)      =>      second:  w' = w - grad(w) / n
//
// Every sum that both phases make is pinned, so the two gradients have the same bits.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

struct Phases {
  /// Takes the graph's parameters, and returns scalars.
  Graph totals;
  /// Takes the graph's parameters and then those scalars, and returns the graph's results.
  Graph rest;
};

/// Cuts a prepared graph at the scalar totals that stand between its last products or loops and its large results.
/// Nothing if there are none, or if what both phases need has an effect.
std::optional<Phases> splitAtTotals(const Graph &graph);

/// One graph that runs both.
Graph joinPhases(const Graph &totals, const Graph &rest);

} // namespace snug
