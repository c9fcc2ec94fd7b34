//===- Abi.h - What generated code and the precompiled runtime share ------===//
//
// Each source file in lib/Codegen/CpuRuntime is compiled when snug is built,
// once for each instruction set, without system headers and with hidden
// symbols. A module links only the files that it calls into. They may call libc
// and libm through their own declarations, must not allocate, and must keep
// their stack frames under 32 KiB.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// What `NAME_run` returns.
enum SnugStatus {
  SNUG_OK = 0,
  SNUG_MISALIGNED_ARENA = 1,
  SNUG_MISSING_CPU_FEATURE = 2,
  SNUG_MISSING_LAPACK = 3,
  SNUG_STOPPED = 4,
  SNUG_NO_HANDLER = 5,
  SNUG_CALL_FAILED = 6
};

/// Instructions that only some processors of a family have. Two are spelled differently in each family.
enum SnugExtension {
  SNUG_DOT_BF16 = 1,  ///< AVX-512 BF16, or Arm's `bfmmla`.
  SNUG_DOT_BYTES = 2, ///< AVX-512 VNNI, AVX-VNNI, or Arm's `sdot`.
  SNUG_AMX_BF16 = 4,
  SNUG_AMX_F16 = 8,
  SNUG_AMX_BYTES = 16,
  SNUG_AMX = SNUG_AMX_BF16 | SNUG_AMX_F16 | SNUG_AMX_BYTES
};

/// One launch of a kernel, which is a function `void kernel(SnugLaunch *)`.
typedef struct SnugLaunch {
  void *const *slots;
  /// 64-byte aligned, if it has 64 bytes or more.
  char *workspace;
  /// From 1 to `Kernel::threads`.
  int64_t threads;
  /// A kernel that cannot run sets this, and the program stops.
  int64_t status;
  /// A long kernel gives up, with `SNUG_STOPPED`, once this is positive.
  const volatile int32_t *stop;
} SnugLaunch;

/// `worker` is below `launch->threads`, and no two tasks that run at once have the same.
typedef void SnugTask(SnugLaunch *launch, void *context, int64_t task, int64_t worker);

/// Runs every task from 0 to `tasks - 1`, in any order, and returns when all are done. Tasks must not call it.
void snug_parallel_for(SnugLaunch *launch, SnugTask *function, void *context, int64_t tasks);

#ifdef __cplusplus
}
#endif
