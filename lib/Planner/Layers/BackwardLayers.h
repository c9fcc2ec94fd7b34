//===- BackwardLayers.h - Gives each backward node its layer --------------===//

#pragma once

#include "Layering.h"

namespace snug {

/// Takes a layering whose forward nodes have their layers.
void placeBackwardNodes(const Graph &graph, const Setting &setting, Layering &layering);

} // namespace snug
