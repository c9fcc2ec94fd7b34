//===- Backend.cpp - Offers the GPU back end ------------------------------===//

#include "snug/Codegen/Backend.h"

const snug::Backend snug::kGpuBackend{kCudaGpu, generateGpu, listGpuEntries};
