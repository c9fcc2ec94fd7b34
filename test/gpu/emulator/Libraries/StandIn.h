//===- StandIn.h - What the stand-ins for cuBLASLt and cuDNN share --------===//

#pragma once

#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

extern "C" void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
                       const double *, const int *, const double *, const int *, const double *, double *, const int *);

inline void require(bool holds, const char *why) {
  if (!holds)
    throw std::runtime_error(why);
}

inline bool isRefused(const char *function) {
  const char *refused = std::getenv("SNUG_EMULATOR_REFUSE");
  return refused && std::strcmp(refused, function) == 0;
}

/// Waits for the stream. The whole workspace is spoilt, so that it shows if it overlaps anything.
inline void startCall(CUcontext owner, CUstream stream, void *workspace, size_t bytes, size_t needed) {
  CUcontext current = nullptr;
  require(cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == owner, "the handle is another context's");
  require(bytes >= needed, "too small a workspace");
  require(bytes == 0 || cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(workspace), 0xff, bytes, stream) == CUDA_SUCCESS,
          "no workspace");
  require(cuStreamSynchronize(stream) == CUDA_SUCCESS, "the stream has failed");
}

/// Calls `visit` with a value of the type.
template <typename Visit> void withType(cudaDataType type, Visit visit) {
  switch (type) {
  case CUDA_R_16F:
    return visit(__half());
  case CUDA_R_16BF:
    return visit(__nv_bfloat16());
  case CUDA_R_32F:
    return visit(float());
  case CUDA_R_64F:
    return visit(double());
  case CUDA_R_8I:
    return visit(int8_t());
  case CUDA_R_32I:
    return visit(int32_t());
  default:
    require(false, "an unknown type");
  }
}

/// Between the host's doubles and the elements of an array on the device, from `first` on.
inline void transferLine(cudaDataType type, const void *array, int64_t first, std::span<double> values, bool writes) {
  withType(type, [&]<typename T>(T) {
    std::vector<T> line(values.size());
    CUdeviceptr address = reinterpret_cast<CUdeviceptr>(array) + first * sizeof(T);
    require(address % 16 == 0, "a misaligned array");
    if (writes) {
      std::ranges::transform(values, line.begin(), [](double x) { return T(x); });
      require(cuMemcpyHtoD(address, line.data(), line.size() * sizeof(T)) == CUDA_SUCCESS, "cannot write an array");
    } else {
      require(cuMemcpyDtoH(line.data(), address, line.size() * sizeof(T)) == CUDA_SUCCESS, "cannot read an array");
      std::ranges::transform(line, values.begin(), [](T x) { return sizeof(T) == 2 ? double(float(x)) : double(x); });
    }
  });
}
