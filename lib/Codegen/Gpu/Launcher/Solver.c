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

int snugStartSolver(struct Loaded *loaded) {
  if (!library) {
    void *opened = snugOpenLibrary("libcusolver.so.12", "libcusolver.so.11");
#define FIND(name, ...)                                                                                                \
  if (!opened || !(solver.name = (cusolverStatus_t (*)(__VA_ARGS__))dlsym(opened, #name)))                             \
    return SNUG_GPU_NO_SOLVER;
    SNUG_SOLVER_CALLS(FIND)
    library = opened;
  }
  cusolverDnHandle_t handle = NULL;
  SOLVER(solver.cusolverDnCreate(&handle));
  loaded->solver = handle;
  SOLVER(solver.cusolverDnCreateSyevjInfo((syevjInfo_t *)&loaded->eigenSettings));
  SOLVER(solver.cusolverDnCreateGesvdjInfo((gesvdjInfo_t *)&loaded->svdSettings));
  return SNUG_GPU_OK;
}

void snugStopSolver(struct Loaded *loaded) {
  if (loaded->svdSettings)
    solver.cusolverDnDestroyGesvdjInfo(loaded->svdSettings);
  if (loaded->eigenSettings)
    solver.cusolverDnDestroySyevjInfo(loaded->eigenSettings);
  if (loaded->solver)
    solver.cusolverDnDestroy(loaded->solver);
}

static void *findRoutine(const struct SnugGpuSolve *solve, const char *suffix) {
#define NAMES(name, complexName, ...) {#name, #complexName},
  static const char *const names[][2] = {SNUG_SOLVER_ROUTINES(NAMES, , )};
  bool isComplex = solve->type == 'C' || solve->type == 'Z';
  char name[64];
  snprintf(name, sizeof name, "cusolverDn%c%s%s", (char)solve->type, names[solve->routine][isComplex], suffix);
  return dlsym(library, name);
}

/// One call of a routine, and of its `_bufferSize`.
struct Job {
  const struct Loaded *loaded;
  const struct SnugGpuSolve *solve;
  void *ask, *routine, *arrays[SNUG_GPU_OPERANDS];
  int members;
};

#define REQUIRE_WORKSPACE(name, ...)                                                                                   \
  SOLVER(((name##Size *)job->ask)(handle, __VA_ARGS__));                                                               \
  if (elements > solve->workElements)                                                                                  \
    return SNUG_GPU_SOLVER_WANTS_MORE;
#define RUN(name, ...) solverStatusOf(((name##Call *)job->routine)(handle, __VA_ARGS__))

static int factor(const struct Job *job) {
  const struct SnugGpuSolve *solve = job->solve;
  cusolverDnHandle_t handle = job->loaded->solver;
  int m = (int)solve->rows, n = (int)solve->columns, k = (int)solve->reflectors, elements = 0;
  void *a = job->arrays[SNUG_GPU_MATRIX], *line = job->arrays[SNUG_GPU_LINE], *work = job->arrays[SNUG_GPU_WORK];
  void *u = job->arrays[SNUG_GPU_LEFT], *v = job->arrays[SNUG_GPU_RIGHT], *info = job->arrays[SNUG_GPU_INFO];
  signed char mode = (signed char)solve->mode;
  cublasFillMode_t triangle = mode == 'L' ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  cusolverEigMode_t vectors = mode == 'N' ? CUSOLVER_EIG_MODE_NOVECTOR : CUSOLVER_EIG_MODE_VECTOR;
  switch ((enum SnugGpuRoutine)solve->routine) {
  case SNUG_GPU_GETRF:
    REQUIRE_WORKSPACE(getrf, m, n, a, m, &elements)
    return RUN(getrf, m, n, a, m, work, line, info);
  case SNUG_GPU_GEQRF:
    REQUIRE_WORKSPACE(geqrf, m, n, a, m, &elements)
    return RUN(geqrf, m, n, a, m, line, work, elements, info);
  case SNUG_GPU_ORGQR:
    REQUIRE_WORKSPACE(orgqr, m, n, k, a, m, line, &elements)
    return RUN(orgqr, m, n, k, a, m, line, work, elements, info);
  case SNUG_GPU_SYEVD:
    REQUIRE_WORKSPACE(syevd, vectors, triangle, n, a, n, line, &elements)
    return RUN(syevd, vectors, triangle, n, a, n, line, work, elements, info);
  case SNUG_GPU_GESVD:
    REQUIRE_WORKSPACE(gesvd, m, n, &elements)
    return RUN(gesvd, mode, mode, m, n, a, m, line, u, m, v, n, work, elements, NULL, info);
  case SNUG_GPU_SYEVJ:
    REQUIRE_WORKSPACE(syevjBatched, vectors, triangle, n, a, n, line, &elements, job->loaded->eigenSettings,
                      job->members)
    return RUN(syevjBatched, vectors, triangle, n, a, n, line, work, elements, info, job->loaded->eigenSettings,
               job->members);
  case SNUG_GPU_GESVDJ:
    break;
  }
  REQUIRE_WORKSPACE(gesvdjBatched, vectors, m, n, a, m, line, u, m, v, n, &elements, job->loaded->svdSettings,
                    job->members)
  return RUN(gesvdjBatched, vectors, m, n, a, m, line, u, m, v, n, work, elements, info, job->loaded->svdSettings,
             job->members);
}

static int solveLocked(const struct Call *call, const struct SnugGpuSolve *solve) {
  struct Job job = {call->loaded, solve, findRoutine(solve, "_bufferSize"), findRoutine(solve, "")};
  if (!job.ask || !job.routine)
    return SNUG_GPU_NO_SOLVER;
  SOLVER(solver.cusolverDnSetStream(call->loaded->solver, call->stream));
  for (int64_t first = 0; first < solve->batch; first += job.members) {
    job.members = (int)(solve->batch - first < solve->membersPerCall ? solve->batch - first : solve->membersPerCall);
    for (int operand = 0; operand < SNUG_GPU_OPERANDS; ++operand) {
      CUdeviceptr address = valueOf(call, &solve->places[operand]) + first * solve->strides[operand];
      job.arrays[operand] = (void *)(address + (operand == SNUG_GPU_WORK ? -address % SNUG_GPU_WORK_ALIGNMENT : 0));
    }
    CUdeviceptr to = (CUdeviceptr)job.arrays[SNUG_GPU_MATRIX], from = (CUdeviceptr)job.arrays[SNUG_GPU_SOURCE];
    if (to != from)
      CUDA(cuMemcpyDtoDAsync_v2(to, from, (size_t)(job.members * solve->strides[SNUG_GPU_SOURCE]), call->stream));
    TRY(factor(&job));
  }
  return SNUG_GPU_OK;
}

int snugSolve(const struct Call *call, const struct SnugGpuSolve *solve) {
  pthread_mutex_lock(&call->loaded->lock);
  int status = solveLocked(call, solve);
  pthread_mutex_unlock(&call->loaded->lock);
  return status;
}
