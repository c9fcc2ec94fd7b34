//===- FirstNan.h - Makes an argmax find the first NaN in any order -------===//
//
// JAX's argmax and argmin break ties by index, except between two NaNs, where the
// left one wins. Lanes, threads and tiles fold out of order, so the index must
// decide there too:
//
//   a != a     =>     a != a and (b == b or i < j)
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

Graph preferFirstNan(Graph graph);

} // namespace snug
