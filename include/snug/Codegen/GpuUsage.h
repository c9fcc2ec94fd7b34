//===- GpuUsage.h - What each GPU entry point takes of the chip -----------===//

#pragma once

#include "snug/Program/Program.h"

namespace snug {

struct GpuEntryUsage {
  /// As in the PTX.
  std::string name;
  /// "map", "row reduce"... or "resident: map, scan" for small kernels that run as one launch.
  std::string kind;
  SourceId source = 0;
  int64_t grid = 1;
  int block = 0;
  int64_t sharedBytes = 0;
  std::optional<int64_t> registers, spillBytes;
};

/// `withRegisters` compiles the program and asks `ptxas`, if there is one; without it, LLVM is not started.
std::vector<GpuEntryUsage> listGpuEntries(const Program &program, bool withRegisters);

} // namespace snug
