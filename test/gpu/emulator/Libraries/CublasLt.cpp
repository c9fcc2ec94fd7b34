//===- CublasLt.cpp - A stand-in for libcublasLt, on the host's BLAS ------===//
//
// Each entry point is defined against its declaration in cublasLt.h, and refuses
// what cuBLAS's manual says that it refuses.
//
//===----------------------------------------------------------------------===//

#include "StandIn.h"

#include <cublasLt.h>

#include <map>

struct cublasLtContext {
  CUcontext context = nullptr;
};

namespace {

/// What any of the three kinds of descriptor holds.
struct Descriptor {
  cudaDataType type = CUDA_R_32F;
  int rows = 0, columns = 0;
  int64_t pitch = 0;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  std::map<int, int64_t> attributes;

  int64_t get(int attribute, int64_t otherwise = 0) const {
    return attributes.contains(attribute) ? attributes.at(attribute) : otherwise;
  }
};

Descriptor &behind(void *handle) { return *static_cast<Descriptor *>(handle); }

template <typename Handle> cublasStatus_t create(Handle *handle, const Descriptor &descriptor) {
  *handle = reinterpret_cast<Handle>(new Descriptor(descriptor));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void *handle) {
  delete &behind(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void *handle, int attribute, const void *value, size_t bytes, bool isWide) {
  if (bytes != (isWide ? sizeof(int64_t) : sizeof(int32_t)))
    return CUBLAS_STATUS_INVALID_VALUE;
  behind(handle).attributes[attribute] =
      isWide ? *static_cast<const int64_t *>(value) : *static_cast<const int32_t *>(value);
  return CUBLAS_STATUS_SUCCESS;
}

/// One member of a batch, between the device and dense columns.
void transfer(const Descriptor &layout, const void *matrix, int64_t member, std::vector<double> &values, bool writes) {
  require(layout.pitch >= layout.rows, "too small a pitch");
  values.resize(size_t(layout.rows) * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    int64_t first = member * layout.get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) + column * layout.pitch;
    transferLine(layout.type, matrix, first, {&values[column * layout.rows], size_t(layout.rows)}, writes);
  }
}

/// The manual's table of types.
bool isSupported(const Descriptor &operation, cudaDataType factors, cudaDataType result) {
  if (operation.compute == CUBLAS_COMPUTE_32I)
    return operation.type == CUDA_R_32I && factors == CUDA_R_8I && result == CUDA_R_32I;
  if (operation.compute == CUBLAS_COMPUTE_64F)
    return operation.type == CUDA_R_64F && factors == CUDA_R_64F && result == CUDA_R_64F;
  bool takesHalves = operation.compute == CUBLAS_COMPUTE_32F && (factors == CUDA_R_16F || factors == CUDA_R_16BF);
  return operation.type == CUDA_R_32F && (takesHalves || factors == CUDA_R_32F) &&
         (result == factors || result == CUDA_R_32F);
}

} // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  *handle = new cublasLtContext;
  return cuCtxGetCurrent(&(*handle)->context) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return create(layout, {type, int(rows), int(columns), pitch});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(operation, {.type = scale, .compute = compute});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) { return create(preference, {}); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy(operation); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t bytes) {
  return set(layout, attribute, value, bytes, attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  return set(operation, attribute, value, bytes, false);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
  return set(preference, attribute, value, bytes, attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

/// Its kernel wants all the workspace that it is offered.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found) {
  *found = wanted > 0 && behind(a).type == behind(b).type && behind(c).type == behind(d).type &&
           isSupported(behind(operation), behind(a).type, behind(d).type) && !isRefused(__func__);
  if (!*found)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  auto bytes = uint64_t(behind(preference).get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
  results[0] = {.algo = {{bytes}}, .workspaceSize = bytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t aLayout, const void *b, cublasLtMatrixLayout_t bLayout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspaceBytes, cudaStream_t stream) try {
  startCall(handle->context, stream, workspace, workspaceBytes, algo->data[0]);
  require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "a misaligned workspace");

  const Descriptor &left = behind(aLayout), &right = behind(bLayout), &result = behind(dLayout);
  bool turnsLeft = behind(operation).get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
  bool turnsRight = behind(operation).get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T;
  int terms = turnsLeft ? left.rows : left.columns;
  require(result.rows == (turnsLeft ? left.columns : left.rows) && terms == (turnsRight ? right.columns : right.rows) &&
              result.columns == (turnsRight ? right.rows : right.columns),
          "extents that do not agree");
  require(c != d || behind(cLayout).pitch == result.pitch, "C and D overlap, but differ in layout");
  double scales[2] = {};
  withType(behind(operation).type, [&]<typename T>(T) {
    scales[0] = float(*static_cast<const T *>(alpha));
    scales[1] = float(*static_cast<const T *>(beta));
  });
  std::vector<double> x, y, z(size_t(result.rows) * result.columns);
  for (int64_t member = 0; member < result.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); ++member) {
    transfer(left, a, member, x, false);
    transfer(right, b, member, y, false);
    if (scales[1] != 0)
      transfer(behind(cLayout), c, member, z, false);
    dgemm_(turnsLeft ? "T" : "N", turnsRight ? "T" : "N", &result.rows, &result.columns, &terms, &scales[0], x.data(),
           &left.rows, y.data(), &right.rows, &scales[1], z.data(), &result.rows);
    transfer(result, d, member, z, true);
  }
  return CUBLAS_STATUS_SUCCESS;
} catch (const std::runtime_error &refusal) {
  std::fprintf(stderr, "emulator: cuBLASLt: %s\n", refusal.what());
  return CUBLAS_STATUS_INVALID_VALUE;
}
