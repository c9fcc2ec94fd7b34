//===- Entry.h - What the code of `NAME_run` calls in the runtime ---------===//

#pragma once

#include "snug/Codegen/Cpu/Abi.h"

/// For code that runs before the processor has been checked.
#ifdef __x86_64__
#define SNUG_BASELINE __attribute__((target("arch=x86-64")))
#else
#define SNUG_BASELINE
#endif

/// Whether this processor and its kernel run the instruction set that the runtime was compiled for, and these
/// of `SnugExtension`.
int32_t snug_cpu_is_supported(uint32_t extensions);

/// Called once at the start of a run. Returns how many threads it may use: from 1 to `planned`.
int64_t snug_start_threads(int64_t requested, int64_t planned);

int64_t snug_nanoseconds(void);

/// Where buffers lie during one run. A worker of a parallel loop has its own copy.
typedef struct SnugContext {
  char *arena, *frame, *constants;
  void *const *arguments;
  void *const *outputs;
  int64_t threads;
  const volatile int32_t *stop;
  /// The caller's `snug_handler`, and its context.
  void *handler, *handlerContext;
} SnugContext;

/// An address is a word whose low bits name one of the first five fields of `SnugContext`. The rest is an offset from
/// that field, in bytes or, for arguments and outputs, in entries. Two more bases name an output too, and
/// the next word is an offset into it, in bytes; with the second, the address is rounded up to a cache line.
enum { SNUG_BASE_BITS = 3, SNUG_BASE_ARGUMENTS = 3, SNUG_IN_OUTPUT = 5, SNUG_ALIGNED_IN_OUTPUT = 6 };

typedef void SnugKernel(SnugLaunch *launch);

/// Runs the launches in a table. Each is: a kernel's number, its most threads, its slot count, its workspace's address,
/// then an address for each slot. `slots` has room for the longest. Returns the first status that is not 0.
int64_t snug_run_launches(const SnugContext *context, SnugKernel *const *kernels, const int64_t *table,
                          const int64_t *end, void **slots);
