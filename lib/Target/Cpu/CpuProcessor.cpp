//===- CpuProcessor.cpp - Describes a CPU ---------------------------------===//

#include "snug/Support/Arithmetic.h"
#include "snug/Target/CpuLibrary.h"
#include "snug/Target/Target.h"

namespace snug {
namespace {

/// A core of about 3 GHz with 512-bit vectors, 1 MiB of L2 and a share of L3.
constexpr Processor::MemoryLevel kCpuMemory[] = {{16 * kKiB, 2e-12},      {64 * kKiB, 5e-12},  {640 * kKiB, 6e-12},
                                                 {3 * kMiB / 2, 1.2e-11}, {6 * kMiB, 1.5e-11}, {24 * kMiB, 4.5e-11}};

/// A loop keeps its few partial results on the stack.
int64_t workspaceOf(const Kernel &kernel, const Target &) {
  return std::holds_alternative<LoopKernel>(kernel.body) ? 0 : cpuLibraryWorkspace(kernel);
}

} // namespace

const Processor kCpu{.name = "cpu",
                     .notCounted = "the program's code, thread stacks, and whatever else the calling process holds",
                     .workspaceOf = workspaceOf,
                     .hasHostThreads = true,
                     .pointsToFill = 1,
                     .operationSeconds = 1e-11,
                     .flopSeconds = 6e-12,
                     .launchSeconds = 1e-8,
                     .bf16Speed = 2,
                     .byteSpeed = 4,
                     .wideCost = 2,
                     .memory = kCpuMemory,
                     .blendsLevels = true,
                     .freeArenaBytes = 32 * kMiB,
                     .arenaSecondsPerByte = 1e-10,
                     .leastTiledBytes = kMiB,
                     .firstTileBytes = kMiB / 2,
                     .packsPanels = true,
                     .priceProduct = priceCpuProduct,
                     .largestKernel = 800};

} // namespace snug
