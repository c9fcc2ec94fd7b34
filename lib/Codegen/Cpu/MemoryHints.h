//===- MemoryHints.h - Tells the caches what a loop kernel will need ------===//
//
// A processor runs only a few hundred instructions ahead, and its prefetchers
// follow only plain streams. So each trip also names a later trip's memory:
//
//   x[i]            x[i + 512]
//   x[row[i], j]    x[row[i + 8], j]
//
// A result too large for any cache is written past them.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "LoopSchedule.h"

namespace snug {

/// Sets `streamsStores` and `prefetches`, and appends the expressions that those need to `schedule.loop`.
void planMemoryHints(LoopSchedule &schedule, const Kernel &kernel);

/// Whether an array and a copy of it come from memory.
bool outgrowsCaches(const Slot &slot);

} // namespace snug
