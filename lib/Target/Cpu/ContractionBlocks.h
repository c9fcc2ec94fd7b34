//===- ContractionBlocks.h - Cuts a product into blocks for the caches and the threads -===//

#pragma once

#include "snug/Support/Arithmetic.h"
#include "snug/Target/CpuPlans.h"

namespace snug {

/// An array up to this size is likely to be in the L2 cache, however it is walked.
constexpr int64_t kCachedBytes = 256 * kKiB;

/// Whether this many rows of A, or columns of B, are too large for that cache.
inline bool isUncached(const cpu::ContractionPlan &plan, int64_t count) {
  return count * plan.depth * plan.termBytes() > 2 * kCachedBytes;
}

/// By no other size than the depth, so that a tile of a product rounds as the whole would.
int64_t depthBlockOf(const cpu::ContractionPlan &plan, int64_t cacheBytes);

/// Sets the span of the depth, and the blocks of rows and columns, of a plan whose feeds are chosen.
void chooseBlocks(cpu::ContractionPlan &plan, int threads, int64_t cacheBytes);

} // namespace snug
