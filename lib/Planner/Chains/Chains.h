//===- Chains.h - Gathers the folds over each large plane into chains -----===//
//
// Folds along the same dimensions of one plane share a chain, and folds along others
// get another, which makes the plane again. Those chains are one *family*, which is
// taken whole or not at all. The gradient of attention is a family of two:
//
//   along keys:      max, sum, sum(e * dP);  then dQ
//   along queries:   dK, dV
//
// Each fold that joins a chain takes a walk over what it depends on.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Cost/Draft.h"

namespace snug {

struct ChainOptions {
  /// A family may take this many times as long as the kernels that it replaces.
  double mostSlowdown = 1;
  /// In a loop, takes a family even if its plane is still needed, since a checkpoint may yet remove that need.
  bool leavesPlanes = false;
};

/// A version of a prepared graph, or nothing if it has no family to take or the processor runs no chains.
std::optional<Graph> withChains(const Graph &graph, Estimator &estimator, ChainOptions options,
                                std::vector<Move> &moves);

} // namespace snug
