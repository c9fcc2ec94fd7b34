//===- TileStages.h - Cuts a tile group into loops ------------------------===//

#pragma once

#include "TileGroup.h"

namespace snug {

/// Whether tiles of the node spare it making, or reading, a large intermediate.
bool touchesLarge(const Graph &graph, const GraphTraits &traits, NodeId id, const Factor &factor, int64_t largeBytes);

/// Given a group's members, fills in its stages and what stays outside them.
void cutIntoStages(const Graph &graph, const GraphTraits &traits, const TileOptions &options, TileGroup &group);

} // namespace snug
