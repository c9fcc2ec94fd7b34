//===- Target.cpp - The targets, and their names --------------------------===//

#include "snug/Target/Target.h"
#include "snug/Support/Arithmetic.h"

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>

namespace snug {
namespace {

/// A core of about 3 GHz with 512-bit vectors, 1 MiB of L2 and a share of L3.
constexpr Processor::MemoryLevel kCpuMemory[] = {{16 * kKiB, 2e-12},      {64 * kKiB, 5e-12},  {640 * kKiB, 6e-12},
                                                 {3 * kMiB / 2, 1.2e-11}, {6 * kMiB, 1.5e-11}, {24 * kMiB, 4.5e-11}};
constexpr Processor kCpu{.hasHostThreads = true,
                         .pointsToFill = 1,
                         .operationSeconds = 1e-11,
                         .flopSeconds = 6e-12,
                         .launchSeconds = 1e-8,
                         .wideCost = 2,
                         .memory = kCpuMemory,
                         .blendsLevels = true,
                         .freeArenaBytes = 32 * kMiB,
                         .arenaSecondsPerByte = 1e-10,
                         .leastTiledBytes = kMiB,
                         .firstTileBytes = kMiB / 2,
                         .packsPanels = true,
                         .packingCost = 10,
                         .largestKernel = 800};

/// A mid-range GPU, which has very few units for F64.
constexpr Processor::MemoryLevel kGpuMemory[] = {{2 * kMiB, 1e-12}, {INT64_MAX, 2.5e-12}};
constexpr Processor kGpu{.hasHostThreads = false,
                         .pointsToFill = 65536,
                         .operationSeconds = 1e-13,
                         .flopSeconds = 1e-13,
                         .launchSeconds = 4e-6,
                         .wideCost = 16,
                         .memory = kGpuMemory,
                         .blendsLevels = false,
                         .freeArenaBytes = 256 * kMiB,
                         .arenaSecondsPerByte = 2e-12,
                         .leastTiledBytes = 64 * kMiB,
                         .firstTileBytes = 256 * kMiB,
                         .packsPanels = false,
                         .packingCost = 24,
                         .largestKernel = 400};

} // namespace

const Processor &Target::processor() const { return isGpu() ? kGpu : kCpu; }

std::string targetName(const Target &target) { return target.isGpu() ? fmt::format("sm_{}", target.sm) : "cpu"; }

std::optional<int> parseSm(std::string_view targetName) {
  llvm::StringRef text = targetName;
  int sm = 0;
  if (text == "cpu" || (text.consume_front("sm_") && !text.getAsInteger(10, sm) && sm > 0))
    return sm;
  return std::nullopt;
}

} // namespace snug
