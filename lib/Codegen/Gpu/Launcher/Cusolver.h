//===- Cusolver.h - The part of cuSOLVER that the launcher calls ----------===//
//
// A test checks each signature and constant against cusolverDn.h.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Driver.h"

#ifndef CUSOLVER_VERSION
typedef unsigned cusolverStatus_t, cusolverEigMode_t, cublasFillMode_t;
typedef struct cusolverDnContext *cusolverDnHandle_t;
typedef struct syevjInfo *syevjInfo_t;
typedef struct gesvdjInfo *gesvdjInfo_t;
enum {
  CUSOLVER_EIG_MODE_NOVECTOR = 0,
  CUSOLVER_EIG_MODE_VECTOR = 1,
  CUBLAS_FILL_MODE_LOWER = 0,
  CUBLAS_FILL_MODE_UPPER = 1
};
#endif

#define SNUG_SOLVER_CALLS(CALL)                                                                                        \
  CALL(cusolverDnCreate, cusolverDnHandle_t *)                                                                         \
  CALL(cusolverDnDestroy, cusolverDnHandle_t)                                                                          \
  CALL(cusolverDnCreateSyevjInfo, syevjInfo_t *)                                                                       \
  CALL(cusolverDnDestroySyevjInfo, syevjInfo_t)                                                                        \
  CALL(cusolverDnCreateGesvdjInfo, gesvdjInfo_t *)                                                                     \
  CALL(cusolverDnDestroyGesvdjInfo, gesvdjInfo_t)                                                                      \
  CALL(cusolverDnSetStream, cusolverDnHandle_t, CUstream)

/// In the order of `SnugGpuRoutine`: its name for reals and for complex numbers, and after the handle the parameters of
/// its `_bufferSize`, and its own. `T` is an element and `R` a real.
#define SNUG_SOLVER_ROUTINES(ROUTINE, T, R)                                                                            \
  ROUTINE(getrf, getrf, (int, int, T *, int, int *), (int, int, T *, int, T *, int *, int *))                          \
  ROUTINE(geqrf, geqrf, (int, int, T *, int, int *), (int, int, T *, int, T *, T *, int, int *))                       \
  ROUTINE(orgqr, ungqr, (int, int, int, const T *, int, const T *, int *),                                             \
          (int, int, int, T *, int, const T *, T *, int, int *))                                                       \
  ROUTINE(syevd, heevd, (cusolverEigMode_t, cublasFillMode_t, int, const T *, int, const R *, int *),                  \
          (cusolverEigMode_t, cublasFillMode_t, int, T *, int, R *, T *, int, int *))                                  \
  ROUTINE(gesvd, gesvd, (int, int, int *),                                                                             \
          (signed char, signed char, int, int, T *, int, R *, T *, int, T *, int, T *, int, R *, int *))               \
  ROUTINE(syevjBatched, heevjBatched,                                                                                  \
          (cusolverEigMode_t, cublasFillMode_t, int, const T *, int, const R *, int *, syevjInfo_t, int),              \
          (cusolverEigMode_t, cublasFillMode_t, int, T *, int, R *, T *, int, int *, syevjInfo_t, int))                \
  ROUTINE(gesvdjBatched, gesvdjBatched,                                                                                \
          (cusolverEigMode_t, int, int, const T *, int, const R *, const T *, int, const T *, int, int *,              \
           gesvdjInfo_t, int),                                                                                         \
          (cusolverEigMode_t, int, int, T *, int, R *, T *, int, T *, int, T *, int, int *, gesvdjInfo_t, int))

#define SNUG_AFTER_HANDLE(...) (cusolverDnHandle_t, __VA_ARGS__)
