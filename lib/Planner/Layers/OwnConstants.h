//===- OwnConstants.h - Lets layers that differ only in constants share their code -===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Where one line of the source makes many scalars, or slices one parameter at many places, each number is read from
/// memory:
///
///   x[7]      =>      x[table7[0]]
Graph withOwnConstantsInMemory(const Graph &graph);

} // namespace snug
