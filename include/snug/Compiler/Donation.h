//===- Donation.h - Lets outputs reuse arguments --------------------------===//

#pragma once

#include "snug/Graph/Module.h"

#include <set>

namespace snug {

/// Pairs arguments with outputs in order: first those of the same shape, as JAX does, then those of the same size.
/// Returns the arguments for which no output was left.
std::set<int> donate(Signature &signature, std::set<int> arguments);

} // namespace snug
