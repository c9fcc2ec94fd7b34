//===- Solver.c - Calls cuSOLVER, with its workspace in the arena ---------===//

#include "Call.h"
#include "Cusolver.h"

#include <dlfcn.h>
#include <stdio.h>

#define DECLARE(name, ...) cusolverStatus_t (*name)(__VA_ARGS__);
static struct {
  SNUG_SOLVER_CALLS(DECLARE)
} solver;

/// A routine's four types differ only in what its pointers point to.
#define DECLARE_ROUTINE(name, complexName, sizeParameters, parameters)                                                 \
  typedef cusolverStatus_t name##Size SNUG_AFTER_HANDLE sizeParameters;                                                \
  typedef cusolverStatus_t name##Call SNUG_AFTER_HANDLE parameters;
SNUG_SOLVER_ROUTINES(DECLARE_ROUTINE, void, void)

#define SOLVER(call) TRY(solverStatusOf(call))

static int solverStatusOf(cusolverStatus_t status) {
  return status ? SNUG_GPU_SOLVER_ERROR + (int)status : SNUG_GPU_OK;
}

static void *library;

/// One that the process has loaded already is the one that suits its other CUDA libraries.
static void *openLibrary(void) {
  static const char *const names[] = {"libcusolver.so.12", "libcusolver.so.11"};
  enum { COUNT = sizeof names / sizeof *names };
  void *found = NULL;
  for (int attempt = 0; !found && attempt < 2 * COUNT; ++attempt)
    found = dlopen(names[attempt % COUNT], RTLD_NOW | (attempt < COUNT ? RTLD_NOLOAD : 0));
  return found;
}

int snugStartSolver(struct Loaded *loaded) {
  if (!library) {
    void *opened = openLibrary();
#define FIND(name, ...)                                                                                                \
  if (!opened || !(solver.name = (cusolverStatus_t (*)(__VA_ARGS__))dlsym(opened, #name)))                             \
    return SNUG_GPU_NO_SOLVER;
    SNUG_SOLVER_CALLS(FIND)
    library = opened;
  }
  cusolverDnHandle_t handle = NULL;
  SOLVER(solver.cusolverDnCreate(&handle));
  loaded->solver = handle;
  return SNUG_GPU_OK;
}

void snugStopSolver(struct Loaded *loaded) { solver.cusolverDnDestroy(loaded->solver); }

static void *findRoutine(const struct SnugGpuSolve *solve, const char *suffix) {
#define NAMES(name, complexName, ...) {#name, #complexName},
  static const char *const names[][2] = {SNUG_SOLVER_ROUTINES(NAMES, , )};
  bool isComplex = solve->type == 'C' || solve->type == 'Z';
  char name[64];
  snprintf(name, sizeof name, "cusolverDn%c%s%s", (char)solve->type, names[solve->routine][isComplex], suffix);
  return dlsym(library, name);
}

static cublasFillMode_t triangleOf(const struct SnugGpuSolve *solve) {
  return solve->mode == 'L' ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
}

static cusolverStatus_t askWorkspace(cusolverDnHandle_t handle, void *ask, const struct SnugGpuSolve *solve,
                                     void *const *arrays, int *elements) {
  int m = (int)solve->rows, n = (int)solve->columns;
  void *a = arrays[SNUG_GPU_MATRIX], *line = arrays[SNUG_GPU_LINE];
  switch ((enum SnugGpuRoutine)solve->routine) {
  case SNUG_GPU_GETRF:
    return ((getrfSize *)ask)(handle, m, n, a, m, elements);
  case SNUG_GPU_GEQRF:
    return ((geqrfSize *)ask)(handle, m, n, a, m, elements);
  case SNUG_GPU_ORGQR:
    return ((orgqrSize *)ask)(handle, m, n, (int)solve->reflectors, a, m, line, elements);
  case SNUG_GPU_SYEVD:
    return ((syevdSize *)ask)(handle, CUSOLVER_EIG_MODE_VECTOR, triangleOf(solve), n, a, n, line, elements);
  case SNUG_GPU_GESVD:
    break;
  }
  return ((gesvdSize *)ask)(handle, m, n, elements);
}

static cusolverStatus_t factor(cusolverDnHandle_t handle, void *routine, const struct SnugGpuSolve *solve,
                               void *const *arrays, int elements) {
  int m = (int)solve->rows, n = (int)solve->columns, *info = arrays[SNUG_GPU_INFO];
  void *a = arrays[SNUG_GPU_MATRIX], *line = arrays[SNUG_GPU_LINE], *work = arrays[SNUG_GPU_WORK];
  switch ((enum SnugGpuRoutine)solve->routine) {
  case SNUG_GPU_GETRF:
    return ((getrfCall *)routine)(handle, m, n, a, m, work, line, info);
  case SNUG_GPU_GEQRF:
    return ((geqrfCall *)routine)(handle, m, n, a, m, line, work, elements, info);
  case SNUG_GPU_ORGQR:
    return ((orgqrCall *)routine)(handle, m, n, (int)solve->reflectors, a, m, line, work, elements, info);
  case SNUG_GPU_SYEVD:
    return ((syevdCall *)routine)(handle, CUSOLVER_EIG_MODE_VECTOR, triangleOf(solve), n, a, n, line, work, elements,
                                  info);
  case SNUG_GPU_GESVD:
    break;
  }
  signed char job = (signed char)solve->mode;
  return ((gesvdCall *)routine)(handle, job, job, m, n, a, m, line, arrays[SNUG_GPU_LEFT], m, arrays[SNUG_GPU_RIGHT], n,
                                work, elements, NULL, info);
}

static int solveLocked(const struct Call *call, const struct SnugGpuSolve *solve) {
  cusolverDnHandle_t handle = call->loaded->solver;
  void *ask = findRoutine(solve, "_bufferSize"), *routine = findRoutine(solve, ""), *arrays[SNUG_GPU_OPERANDS];
  if (!ask || !routine)
    return SNUG_GPU_NO_SOLVER;
  for (int operand = 0; operand < SNUG_GPU_OPERANDS; ++operand) {
    CUdeviceptr address = valueOf(call, &solve->places[operand]);
    arrays[operand] = (void *)(address + (operand == SNUG_GPU_WORK ? -address % SNUG_GPU_WORK_ALIGNMENT : 0));
  }
  int elements = 0;
  SOLVER(solver.cusolverDnSetStream(handle, call->stream));
  SOLVER(askWorkspace(handle, ask, solve, arrays, &elements));
  if (elements > solve->workElements)
    return SNUG_GPU_SOLVER_WANTS_MORE;
  for (int64_t member = 0; member < solve->batch; ++member) {
    if (arrays[SNUG_GPU_MATRIX] != arrays[SNUG_GPU_SOURCE])
      CUDA(cuMemcpyDtoDAsync_v2((CUdeviceptr)arrays[SNUG_GPU_MATRIX], (CUdeviceptr)arrays[SNUG_GPU_SOURCE],
                                (size_t)solve->matrixBytes, call->stream));
    SOLVER(factor(handle, routine, solve, arrays, elements));
    for (int operand = 0; operand < SNUG_GPU_OPERANDS; ++operand)
      arrays[operand] = (void *)((CUdeviceptr)arrays[operand] + solve->strides[operand]);
  }
  return SNUG_GPU_OK;
}

int snugSolve(const struct Call *call, const struct SnugGpuSolve *solve) {
  pthread_mutex_lock(&call->loaded->lock);
  int status = solveLocked(call, solve);
  pthread_mutex_unlock(&call->loaded->lock);
  return status;
}
