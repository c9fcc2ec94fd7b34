//===- Target.h - What a plan is made for ---------------------------------===//
//
// Plans depend on nothing else, so a report is the same on every machine. The
// CPU's instruction set is chosen later, by code generation.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Kernel/Kernel.h"
#include "snug/Target/Processor.h"

namespace snug {

struct Target {
  /// 0 for the CPU; 89 for sm_89.
  int sm = 0;
  /// The most CPU threads that the plan provides for.
  int threads = 8;

  bool isGpu() const { return sm != 0; }
  const Processor &processor() const;
  /// The threads that the plan itself deals work to.
  int hostThreads() const { return processor().hasHostThreads ? threads : 1; }
};

/// "cpu" or "sm_90", and back.
std::string targetName(const Target &target);
std::optional<int> parseSm(std::string_view targetName);

/// The working memory that one launch of `kernel` needs, for all its threads and on any instruction set.
int64_t cpuLibraryWorkspace(const Kernel &kernel);
int64_t gpuWorkspace(const Kernel &kernel, const Target &target);

inline int64_t workspaceBytes(const Kernel &kernel, const Target &target) {
  if (target.isGpu())
    return gpuWorkspace(kernel, target);
  // A CPU loop keeps its few partial results on the stack.
  return std::holds_alternative<LoopKernel>(kernel.body) ? 0 : cpuLibraryWorkspace(kernel);
}

} // namespace snug
