//===- Backend.cpp - Offers the CPU back end ------------------------------===//

#include "snug/Codegen/Backend.h"

const snug::Backend snug::kCpuBackend{kCpu, generateCpu};
