//===- Launcher.h - What the compiler and the launcher share --------------===//
//
// A host object holds the PTX, the constants, a list of commands, and the
// launcher, which carries out the commands through the CUDA driver.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

/// A command is one of these words, the count of its operands, and those. A block is named by its first word's
/// position.
enum SnugGpuCommand {
  SNUG_GPU_END,     ///< Ends a block.
  SNUG_GPU_LAUNCH,  ///< entry, grid, block size, shared bytes, then a place for each parameter
  SNUG_GPU_FOR,     ///< counter, trips, block
  SNUG_GPU_COUNT,   ///< place, trips, block: a loop whose S64 index is in memory, so that a graph need not unroll it
  SNUG_GPU_WHILE,   ///< place of the flag, condition block, body block
  SNUG_GPU_CASE,    ///< place of the selector, then the blocks
  SNUG_GPU_CALL,    ///< block
  SNUG_GPU_GRAPH,   ///< The number of a block that holds only the commands above, and so can be a CUDA graph.
  SNUG_GPU_SOLVE,   ///< A `SnugGpuSolve`.
  SNUG_GPU_PRODUCT, ///< A `SnugGpuProductCall`; the blocks that run in place of the library, before it and after it
  SNUG_GPU_HANDLE,  ///< call, count of arguments, then a place for each argument and each result
  SNUG_GPU_COPY,    ///< place to, place from, bytes; nothing happens if they are the same
  SNUG_GPU_ALIGNED, ///< place, alignment; fails unless it is aligned
};

/// A counter, like a number, is a value and not an address.
enum SnugGpuBase {
  SNUG_GPU_ARGUMENT,
  SNUG_GPU_OUTPUT,
  SNUG_GPU_CONSTANTS,
  SNUG_GPU_ARENA,
  SNUG_GPU_COUNTER,
  SNUG_GPU_NUMBER,
};

struct SnugGpuPlace {
  /// A `SnugGpuBase`, which one of those, and bytes past it.
  int64_t base, number, offset;
};

enum SnugGpuRoutine {
  SNUG_GPU_GETRF,
  SNUG_GPU_GEQRF,
  SNUG_GPU_ORGQR,
  SNUG_GPU_SYEVD,
  SNUG_GPU_GESVD,
  SNUG_GPU_SYEVJ,
  SNUG_GPU_GESVDJ
};

/// The arrays of a call to cuSOLVER. `SOURCE` is copied to `MATRIX`, which the routine overwrites. `LINE` holds pivots,
/// reflectors' scales, eigenvalues or singular values.
enum SnugGpuOperand {
  SNUG_GPU_SOURCE,
  SNUG_GPU_MATRIX,
  SNUG_GPU_LINE,
  SNUG_GPU_LEFT,
  SNUG_GPU_RIGHT,
  SNUG_GPU_INFO,
  SNUG_GPU_WORK,
  SNUG_GPU_OPERANDS
};

/// As an allocation of CUDA's would be. The launcher skips to it, so `WORK` has this much to spare.
enum { SNUG_GPU_WORK_ALIGNMENT = 256 };

struct SnugGpuSolve {
  /// `type` is cuSOLVER's letter for it, and `mode` that of `LapackAttrs`.
  int64_t routine, type, mode, batch, membersPerCall, rows, columns, reflectors, workElements;
  struct SnugGpuPlace places[SNUG_GPU_OPERANDS];
  /// In bytes, from one member of the batch to the next.
  int64_t strides[SNUG_GPU_OPERANDS];
};

/// The arrays of `RESULT = LEFT_FACTOR * RIGHT_FACTOR + ADDEND`.
enum SnugGpuMatrix { SNUG_GPU_LEFT_FACTOR, SNUG_GPU_RIGHT_FACTOR, SNUG_GPU_ADDEND, SNUG_GPU_RESULT, SNUG_GPU_MATRICES };

/// Of a matrix as it lies in memory, by columns.
struct SnugGpuLayout {
  int64_t type, isTransposed, rows, columns, pitch, batchStride;
};

/// The left factor is the image. The right one is the filter and the result the output, or with `makesFilter` the other
/// way round. Each is dense, with its channels last.
struct SnugGpuConvolution {
  int64_t makesFilter, images, channels, features;
  /// Down, then across.
  struct {
    int64_t image, output, taps, padding, stride, dilation;
  } sides[2];
};

struct SnugGpuProduct {
  /// It is for cuDNN if it has any images.
  struct SnugGpuConvolution convolution;
  /// The types are in cuBLASLt's numbers.
  int64_t computeType, scaleType, batch, hasAddend, workBytes;
  struct SnugGpuLayout layouts[SNUG_GPU_MATRICES];
};

enum { SNUG_GPU_SHIFTS = 2 };

struct SnugGpuProductCall {
  int64_t product;
  struct SnugGpuPlace work;
  struct {
    struct SnugGpuPlace start;
    /// It lies `bytes` further for each unit of these.
    struct {
      struct SnugGpuPlace counter;
      int64_t bytes;
    } shifts[SNUG_GPU_SHIFTS];
  } matrices[SNUG_GPU_MATRICES];
};

/// What `NAME_run` returns. An error of the driver or of cuSOLVER is added to one of the last two.
enum SnugGpuStatus {
  SNUG_GPU_OK,
  SNUG_GPU_MISALIGNED,
  SNUG_GPU_NO_DRIVER,
  SNUG_GPU_OLD_DRIVER,
  SNUG_GPU_NO_HOST_MEMORY,
  SNUG_GPU_NO_SOLVER,
  SNUG_GPU_SOLVER_WANTS_MORE,
  SNUG_GPU_NO_HANDLER,
  SNUG_GPU_CALL_FAILED,
  SNUG_GPU_PRODUCT_FAILED,
  SNUG_GPU_SOLVER_ERROR = 900,
  SNUG_GPU_DRIVER_ERROR = 1000
};

/// Every member takes 64 bits.
struct SnugGpuProgram {
  const char *ptx;
  /// One after another, each with its NUL.
  const char *entryNames;
  const int64_t *entrySharedBytes;
  const void *constants;
  const int64_t *commands;
  /// The block of each graph.
  const int64_t *graphs;
  const struct SnugGpuProduct *products;
  int64_t productCount, entryCount, constantBytes, graphCount, counterCount, mostParameters, firstCommand, callsSolver,
      makesCalls;
};

typedef int SnugGpuHandler(void *context, int call, void *const *arguments, void *const *results, void *stream);

int snugGpuPrepare(const struct SnugGpuProgram *program);
int snugGpuRun(const struct SnugGpuProgram *program, void *const *arguments, void *const *outputs, void *arena,
               void *stream);
int snugGpuRunCalling(const struct SnugGpuProgram *program, void *const *arguments, void *const *outputs, void *arena,
                      void *stream, SnugGpuHandler *handler, void *context);
int snugGpuRelease(const struct SnugGpuProgram *program);
const char *snugGpuError(const struct SnugGpuProgram *program, int status);
