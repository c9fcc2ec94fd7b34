//===- ForXla.cpp - What XLA's CUDA plug-in asks of NVIDIA's other libraries -===//
//
// It only needs to start. One library stands in for libcudart and libnvidia-ml,
// neither of which runs on another driver than NVIDIA's.
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <library_types.h>

#include <cstdio>

// libcudart numbers its errors as the driver does.

cudaError_t cudaGetDeviceCount(int *count) { return cudaError_t(cuDeviceGetCount(count)); }
cudaError_t cudaDriverGetVersion(int *version) { return cudaError_t(cuDriverGetVersion(version)); }
cudaError_t cudaRuntimeGetVersion(int *version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char *cudaGetErrorName(cudaError_t status) {
  const char *name = nullptr;
  return cuGetErrorName(CUresult(status), &name) == CUDA_SUCCESS ? name : "unknown";
}
const char *cudaGetErrorString(cudaError_t status) { return cudaGetErrorName(status); }

extern "C" {

// libnvidia-ml

int nvmlInit_v2() { return 0; }
const char *nvmlErrorString(int) { return "not in the emulator"; }
int nvmlSystemGetDriverVersion(char *version, unsigned length) {
  std::snprintf(version, length, "580.0.0");
  return 0;
}
int nvmlDeviceGetHandleByPciBusId_v2(const char *, void **) {
  constexpr int kNotSupported = 3;
  return kNotSupported;
}
}
