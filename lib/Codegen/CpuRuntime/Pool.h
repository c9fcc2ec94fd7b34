//===- Pool.h - The state that the libraries of one process share ---------===//

#pragma once

#include "snug/Codegen/Cpu/Abi.h"

#include <stdatomic.h>

enum {
  /// Libraries share a pool only if they agree on this. It changes with anything below, or with its meaning.
  POOL_VERSION = 1,
  MAX_WORKERS = 256,
  /// Two cache lines, because processors fetch them in pairs.
  APART = 128,
};

typedef void *WorkerEntry(void *worker);

typedef struct Job {
  SnugLaunch *launch;
  SnugTask *function;
  void *context;
  int64_t tasks, workers;
  uint64_t floatMode;
  /// In the library that the job comes from.
  WorkerEntry *entry;
} Job;

typedef struct Worker {
  /// The entry of the library whose code the thread is in; 0 if there is no thread.
  atomic_uintptr_t home;
  uintptr_t thread;
} Worker;

/// It starts as zeros.
typedef struct Pool {
  _Alignas(APART) atomic_uint gate;
  atomic_int sleepers;
  /// Workers from this number on have no part in the newest job, and go to sleep.
  atomic_int wanted;
  Job job;

  /// The process that is running a job, if any, and the one whose threads the workers are.
  _Alignas(APART) atomic_int user, process;
  atomic_int libraries;
  _Alignas(APART) Worker workers[MAX_WORKERS];

  struct {
    _Alignas(APART) atomic_long next;
  } shares[MAX_WORKERS];
} Pool;

/// Null if there was no memory for one.
extern Pool *snug_pool;

/// A library joins as it is loaded, and calls this as it is unloaded. The loader does either for one at a time.
void snug_leave_pool(void);
