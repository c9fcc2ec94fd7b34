//===- Call.h - What the launcher's parts share ---------------------------===//

#pragma once

#include "Driver.h"
#include "Launcher.h"

#include <pthread.h>
#include <stdbool.h>

#define DECLARE(name, ...) CUresult (*name)(__VA_ARGS__);
extern struct Driver {
  SNUG_DRIVER_CALLS(DECLARE)
  SNUG_CONDITIONAL_CALLS(DECLARE)
} snugDriver __attribute__((visibility("hidden")));
#undef DECLARE

#define TRY(expression)                                                                                                \
  do {                                                                                                                 \
    int failure = (expression);                                                                                        \
    if (failure != SNUG_GPU_OK)                                                                                        \
      return failure;                                                                                                  \
  } while (0)
#define CUDA(call) TRY(statusOf(snugDriver.call))

static inline int statusOf(CUresult result) { return result == 0 ? SNUG_GPU_OK : SNUG_GPU_DRIVER_ERROR + (int)result; }

/// The program in one context.
struct Loaded {
  struct Loaded *next;
  const struct SnugGpuProgram *program;
  CUcontext context;
  unsigned long long contextId, constantsId;
  CUmodule module, conditions;
  CUfunction *entries;
  CUdeviceptr constants;
  /// This stream waits for the end of every call, so the program can be unloaded once it is idle.
  CUstream follower;
  CUevent callEnded;
  struct Graph *graphs;
  /// cuSOLVER's handle, and the settings of its two Jacobi methods.
  void *solver, *eigenSettings, *svdSettings;
  /// The handles of cuBLASLt and cuDNN, and what each holds for the program's products.
  void *blas, *dnn;
  struct Product *products;
  struct Convolution *convolutions;
  /// Guards the event, the graphs, the solver and cuDNN's handle.
  pthread_mutex_t lock;
};

/// One call of the program.
struct Call {
  struct Loaded *loaded;
  void *const *arguments, *const *outputs;
  void *arena;
  CUstream stream;
  /// The caller is making a graph of its own.
  bool isCaptured;
  int64_t *counters;
  /// The parameters of the next launch, and their addresses.
  CUdeviceptr *values;
  void **parameters;
  SnugGpuHandler *handler;
  void *context;
};

struct Command {
  int64_t kind, count, operands[];
};

struct Launch {
  int64_t entry, grid, block, sharedBytes;
  struct SnugGpuPlace places[];
};

enum {
  PLACE_WORDS = sizeof(struct SnugGpuPlace) / sizeof(int64_t),
  LAUNCH_WORDS = sizeof(struct Launch) / sizeof(int64_t)
};

static inline const struct Command *firstOf(const struct Loaded *loaded, int64_t block) {
  return (const struct Command *)(loaded->program->commands + block);
}
static inline const struct Command *after(const struct Command *command) {
  return (const struct Command *)(command->operands + command->count);
}
static inline const struct SnugGpuPlace *placesOf(const struct Command *command) {
  return (const struct SnugGpuPlace *)command->operands;
}
static inline int64_t parameterCount(const struct Command *launch) {
  return (launch->count - LAUNCH_WORDS) / PLACE_WORDS;
}

static inline CUdeviceptr valueOf(const struct Call *call, const struct SnugGpuPlace *place) {
  switch ((enum SnugGpuBase)place->base) {
  case SNUG_GPU_ARGUMENT:
    return (CUdeviceptr)call->arguments[place->number] + place->offset;
  case SNUG_GPU_OUTPUT:
    return (CUdeviceptr)call->outputs[place->number] + place->offset;
  case SNUG_GPU_CONSTANTS:
    return call->loaded->constants + place->offset;
  case SNUG_GPU_ARENA:
    return (CUdeviceptr)call->arena + place->offset;
  case SNUG_GPU_COUNTER:
    return call->counters[place->number];
  case SNUG_GPU_NUMBER:
    break;
  }
  return place->offset;
}

static inline int64_t countProducts(const struct SnugGpuProgram *program, bool convolutions) {
  int64_t count = 0;
  for (int64_t i = 0; i < program->productCount; ++i)
    count += (program->products[i].convolution.images > 0) == convolutions;
  return count;
}

/// Contexts.c: the program in the thread's context, loaded now if need be.
int snugFindLoaded(const struct SnugGpuProgram *program, struct Loaded **found);
/// One that the process has loaded already comes first, since it suits its other CUDA libraries.
void *snugOpenLibrary(const char *newer, const char *older);
/// Whether the environment has the variable, and it is 0.
bool snugIsTurnedOff(const char *variable);

/// Graphs.c. A graph that the driver will not make or update is left out.
int snugBuildGraphs(struct Loaded *loaded);
/// Returns false, with nothing queued, if the graph's commands must be run one by one.
bool snugLaunchGraph(const struct Call *call, int64_t number, int *status);
/// Unless `inDriver`, the context is gone and only the host's memory is left to free.
void snugFreeGraphs(struct Loaded *loaded, bool inDriver);

/// Products.c. A product that cuBLASLt is not there for, or will not make, is left out.
void snugChooseProducts(struct Loaded *loaded);
bool snugHasProduct(const struct Loaded *loaded, int64_t number);
int snugMultiply(const struct Call *call, int64_t number, void *const *arrays, void *work);
void snugFreeProducts(struct Loaded *loaded, bool inDriver);

/// Convolutions.c: the same for cuDNN.
void snugChooseConvolutions(struct Loaded *loaded);
bool snugHasConvolution(const struct Loaded *loaded, int64_t number);
int snugConvolve(const struct Call *call, int64_t number, void *const *arrays, void *work);
void snugFreeConvolutions(struct Loaded *loaded, bool inDriver);

/// Solver.c
int snugStartSolver(struct Loaded *loaded);
int snugSolve(const struct Call *call, const struct SnugGpuSolve *solve);
void snugStopSolver(struct Loaded *loaded);
