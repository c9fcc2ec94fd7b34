//===- TileLoops.h - Turns the stages of a tile group into loops ----------===//
//
//   s = exp(dot(q, k))               for i in 4096 / 64:
//   o = dot(s, v)            =>        s = exp(dot(q[64 i : 64 i + 64], k))
//   t = sum(s, over rows)              o[64 i : 64 i + 64] = dot(s, v)
//                                      t += sum(s, over rows)
//
// What is left when the tiles do not divide the extent gets a loop of its own.
// The search decides on sizes; this file only rewrites.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "TileGroup.h"

namespace snug {

struct Tiling {
  /// Of the group's units, in one tile.
  int64_t units = 1;
  /// At most the number of whole tiles.
  int workers = 1;
  /// Later tiles may take longer, as a triangle's rows do. They then start first, or are dealt out to the parts in
  /// turn.
  bool isUneven = false;
};

bool hasAccumulators(const TileGroup &group, const TileGroup::Stage &stage);
bool canRunInParallel(const Graph &graph, const TileGroup &group, const TileGroup::Stage &stage);

/// A graph from the stage's inputs to its outputs.
Graph buildStage(const Graph &graph, const TileGroup &group, const TileGroup::Stage &stage, Tiling tiling);

/// The graph with each stage's outputs made by the graph given for it.
Graph spliceStages(const Graph &graph, const TileGroup &group, ArrayRef<const Graph *> stages);

} // namespace snug
