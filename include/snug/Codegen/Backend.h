//===- Backend.h - The back ends that snug was built with -----------------===//
//
// Each folder NAME of lib/Codegen that has a Backend.cpp is one, and defines
// `const Backend kNAMEBackend` there. The build lists them.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Codegen/Codegen.h"
#include "snug/Codegen/GpuUsage.h"

namespace snug {

struct Backend {
  const Processor &processor;
  std::string (*generate)(const Program &, const CodegenOptions &);
  /// Null where each kernel is one launch, with nothing more to say.
  std::vector<GpuEntryUsage> (*listLaunches)(const Program &, bool withRegisters) = nullptr;
};

#define SNUG_BACKEND(Name) extern const Backend k##Name##Backend;
#include "snug/Codegen/Backends.def"
#undef SNUG_BACKEND

const Backend &backendOf(const Target &target);
std::optional<Target> findTarget(std::string_view name);

} // namespace snug
