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
  static constexpr int kMostThreads = 1024;

  const Processor *processor = &kCpu;
  /// 89 for sm_89.
  int version = 0;
  /// The most CPU threads that the plan provides for.
  int threads = 8;

  static Target cuda(int sm) { return {&kCudaGpu, sm}; }

  /// "cpu" or "sm_90".
  std::string name() const;
  const Processor &priced() const { return processor->pricedFor ? processor->pricedFor(version) : *processor; }
  /// The threads that the plan itself deals work to.
  int hostThreads() const { return processor->hasHostThreads ? threads : 1; }
  int64_t workspaceOf(const Kernel &kernel) const { return processor->workspaceOf(kernel, *this); }
};

/// The target of this name, if it is one of `processor`'s.
std::optional<Target> parseTarget(std::string_view name, const Processor &processor);

} // namespace snug
