//===- LoopControl.h - Tells whether an edit touched what ends a loop -----===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug::reduce {

/// Sums up a `While`'s condition and the part of its body that feeds it. An edit to those changes the result, and an
/// edit to the rest of the body does not.
uint64_t controlFingerprint(const Node &loop);

} // namespace snug::reduce
