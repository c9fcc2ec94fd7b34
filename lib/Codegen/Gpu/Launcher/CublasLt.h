//===- CublasLt.h - The part of cuBLASLt that the launcher calls ----------===//
//
// A test checks each signature and constant against cublasLt.h.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Driver.h"

#include <stdint.h>

#ifndef CUBLAS_VERSION
typedef unsigned cublasStatus_t, cudaDataType, cublasComputeType_t, cublasLtMatrixLayoutAttribute_t,
    cublasLtMatmulDescAttributes_t, cublasLtMatmulPreferenceAttributes_t;
typedef struct cublasLtContext *cublasLtHandle_t;
typedef struct cublasLtLayout *cublasLtMatrixLayout_t;
typedef struct cublasLtOperation *cublasLtMatmulDesc_t;
typedef struct cublasLtPreference *cublasLtMatmulPreference_t;
typedef struct {
  uint64_t data[8];
} cublasLtMatmulAlgo_t;
typedef struct {
  cublasLtMatmulAlgo_t algo;
  size_t workspaceSize;
  cublasStatus_t state;
  float wavesCount;
  int reserved[4];
} cublasLtMatmulHeuristicResult_t;
enum {
  CUDA_R_32F = 0,
  CUDA_R_64F = 1,
  CUDA_R_16F = 2,
  CUDA_R_8I = 3,
  CUDA_R_32I = 10,
  CUDA_R_16BF = 14,
  CUBLAS_OP_N = 0,
  CUBLAS_OP_T = 1,
  CUBLAS_COMPUTE_32F = 68,
  CUBLAS_COMPUTE_64F = 70,
  CUBLAS_COMPUTE_32I = 72,
  CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
  CUBLASLT_MATMUL_DESC_TRANSA = 3,
  CUBLASLT_MATMUL_DESC_TRANSB = 4,
  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2
};
#endif

#define SNUG_BLAS_CALLS(CALL)                                                                                          \
  CALL(cublasLtCreate, cublasLtHandle_t *)                                                                             \
  CALL(cublasLtDestroy, cublasLtHandle_t)                                                                              \
  CALL(cublasLtMatrixLayoutCreate, cublasLtMatrixLayout_t *, cudaDataType, uint64_t, uint64_t, int64_t)                \
  CALL(cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, const void *,        \
       size_t)                                                                                                         \
  CALL(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)                                                            \
  CALL(cublasLtMatmulDescCreate, cublasLtMatmulDesc_t *, cublasComputeType_t, cudaDataType)                            \
  CALL(cublasLtMatmulDescSetAttribute, cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void *, size_t)     \
  CALL(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)                                                                \
  CALL(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreference_t *)                                                   \
  CALL(cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t,         \
       const void *, size_t)                                                                                           \
  CALL(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)                                                    \
  CALL(cublasLtMatmulAlgoGetHeuristic, cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,                 \
       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,        \
       cublasLtMatmulHeuristicResult_t *, int *)                                                                       \
  CALL(cublasLtMatmul, cublasLtHandle_t, cublasLtMatmulDesc_t, const void *, const void *, cublasLtMatrixLayout_t,     \
       const void *, cublasLtMatrixLayout_t, const void *, const void *, cublasLtMatrixLayout_t, void *,               \
       cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t *, void *, size_t, CUstream)
