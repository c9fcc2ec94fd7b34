//===- GpuProcessor.cpp - Describes NVIDIA's GPUs -------------------------===//

#include "snug/Support/Arithmetic.h"
#include "snug/Target/GpuSchedule.h"

namespace snug {
namespace {

/// A mid-range GPU, which has very few units for F64.
constexpr Processor::MemoryLevel kGpuMemory[] = {{2 * kMiB, 1e-12}, {INT64_MAX, 2.5e-12}};

/// Multiprocessors are those of a large card: T4, A100, RTX 3090, RTX 4090, H100, B200. PTX 8.1 brought long parameter
/// lists and vector atomics.
constexpr GpuModel kModels[] = {
    {.sm = 75, .ptx = 81, .multiprocessors = 40},
    {.sm = 80, .ptx = 81, .multiprocessors = 108, .hasAmpereMma = true, .f64MmaRows = 8},
    {.sm = 86, .ptx = 81, .multiprocessors = 82, .hasAmpereMma = true},
    {.sm = 87, .ptx = 81, .multiprocessors = 82, .hasAmpereMma = true},
    {.sm = 88, .ptx = 90, .multiprocessors = 82, .hasAmpereMma = true},
    {.sm = 89, .ptx = 81, .multiprocessors = 128, .hasAmpereMma = true},
    {.sm = 90, .ptx = 81, .multiprocessors = 132, .hasAmpereMma = true, .f64MmaRows = 16, .hasVectorAtomics = true},
    {.sm = 100, .ptx = 86, .multiprocessors = 148, .hasAmpereMma = true, .f64MmaRows = 16, .hasVectorAtomics = true},
    {.sm = 101, .ptx = 86, .multiprocessors = 148, .hasAmpereMma = true, .hasVectorAtomics = true},
    {.sm = 103, .ptx = 88, .multiprocessors = 148, .hasAmpereMma = true, .hasVectorAtomics = true},
    {.sm = 110, .ptx = 90, .multiprocessors = 148, .hasAmpereMma = true, .hasVectorAtomics = true},
    {.sm = 120, .ptx = 87, .multiprocessors = 148, .hasAmpereMma = true, .hasVectorAtomics = true},
    {.sm = 121, .ptx = 88, .multiprocessors = 148, .hasAmpereMma = true, .hasVectorAtomics = true},
};

} // namespace

const Processor kCudaGpu{.name = "sm_",
                         .hasVersions = true,
                         .knownVersion = [](int sm) { return std::min(sm, gpuModelOf(Target::cuda(sm)).sm); },
                         .isDevice = true,
                         .vectorAlignment = kGpuVectorBytes,
                         .notCounted = "the CUDA context, the kernels' code, and any copies of arrays on the host",
                         .workspaceOf = gpuWorkspace,
                         .hasHostThreads = false,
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
                         .priceProduct = priceGpuProduct,
                         .largestKernel = 400};

const GpuModel &gpuModelOf(const Target &target) {
  const GpuModel *model = kModels;
  while (model + 1 != std::end(kModels) && model[1].sm <= target.version)
    ++model;
  return *model;
}

} // namespace snug
