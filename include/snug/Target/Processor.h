//===- Processor.h - Describes a kind of processor ------------------------===//
//
// Prices are seconds on one thread. Only their ratios matter, and they are fixed,
// so that a plan is the same wherever it is made.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/DType.h"

#include <llvm/ADT/ArrayRef.h>

#include <string_view>

namespace snug {

struct ChainSize;
struct Kernel;
struct ProductSize;
struct Target;

/// What a scheduler makes of a product of plain, row-major arrays.
struct ProductPrice {
  /// Its time over that of its multiply-adds alone, on a processor that they fill.
  double effort = 1;
  /// For each thread.
  int64_t workspace = 0;
};

struct Processor {
  /// As `--target` spells it. With `hasVersions` a number follows, as in sm_90.
  std::string_view name;
  bool hasVersions = false;
  /// The one whose prices these are.
  int version = 0;
  /// The newest version that snug knows and whose code this one runs, or else this one.
  int (*knownVersion)(int version) = nullptr;
  /// This description with the prices of one version.
  const Processor &(*pricedFor)(int version) = nullptr;

  /// Its arrays are in a device's memory, and a call only queues work on a stream.
  bool isDevice = false;
  /// Of each buffer in the arena that is large enough to be read in vectors.
  int64_t vectorAlignment = 1;
  /// What a call holds that no plan counts, for reports.
  std::string_view notCounted;
  /// The working memory that one launch needs, for all its threads and on any instruction set.
  int64_t (*workspaceOf)(const Kernel &, const Target &);

  /// What moving a byte costs in an array of up to this size.
  struct MemoryLevel {
    int64_t bytes;
    double seconds;
  };

  /// The plan deals out work to threads, and each lane of a vector takes whole features or lines. Otherwise a kernel is
  /// one launch that fills the processor if it has `pointsToFill` points.
  bool hasHostThreads;
  double pointsToFill;

  /// One addition's worth of work on 32 bits, half of a multiply-add in a contraction, and starting a kernel.
  double operationSeconds, flopSeconds, launchSeconds;
  /// How many times faster matrix units multiply factors of each type, or F32 factors that may be rounded to tf32.
  double f16Speed = 1, bf16Speed = 1, byteSpeed = 1, tf32Speed = 1;
  /// What F64 work costs beside F32's, for a rewrite that would add some.
  double wideCost;

  /// Ascending. The last also stands for all larger arrays.
  llvm::ArrayRef<MemoryLevel> memory;
  /// The price rises evenly from one level to the next, rather than in a step.
  bool blendsLevels;
  /// An arena is charged for each byte above the free ones.
  int64_t freeArenaBytes;
  double arenaSecondsPerByte;
  /// The size of the cache that tiles would stay in, and where the search for a tile's size starts, for each thread.
  int64_t leastTiledBytes, firstTileBytes;

  /// A contraction copies its factors to a workspace first, so that wait is not hidden by its arithmetic.
  bool packsPanels;
  /// For a GPU, how many blocks run side by side.
  int multiprocessors = 1;
  ProductPrice (*priceProduct)(const Processor &, const ProductSize &, DType);
  /// The time of a chain's kernel, or infinity if its tiles fit no block. Null where chains are not used.
  double (*priceChain)(const Processor &, const ChainSize &) = nullptr;
  /// In expressions. LLVM's time grows faster than a function's length, and long kernels spill.
  int largestKernel;

  /// Of the address of a large argument or output.
  int64_t alignmentOfPort(DType type) const { return std::max<int64_t>(vectorAlignment, byteWidth(realType(type))); }
};

extern const Processor kCpu, kCudaGpu;

} // namespace snug
