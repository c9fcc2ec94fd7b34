//===- Associativity.h - Proves that a combiner may be regrouped ----------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Whether a combiner is log(exp(a) + exp(b)) on real floats, which is commutative and associative.
bool isLogAddExp(const Graph &combiner);

} // namespace snug
