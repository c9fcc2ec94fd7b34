//===- Compilation.h - One module on its way through the compiler ---------===//
//
//   importText, importFile     text -> Module                 checked as Form::Imported
//   planModule                 Module -> Plan
//     prepareForPlanning         the rewrites                 checked as Form::Prepared
//     makeExplicit, the search   tiles, rematerialization     checked as Form::Explicit
//     scheduleGraph, bufferize   kernels, buffers, the arena  checked by findMemoryFault
//   generateCpu, generateGpu   Program -> artifact
//
// Nothing here reads flags or prints. A failure is an `Error`.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Codegen/Codegen.h"
#include "snug/Planner/Planner.h"
#include "snug/Report/Report.h"

#include <functional>

namespace snug {

struct CompileOptions {
  /// What errors call the module.
  std::string inputName;
  PlanOptions plan;
  Budget budget;
  /// As in `CodegenOptions`.
  std::string cpu = "native";
  bool tf32 = false, profile = false;
  bool usesCache = true;
  std::function<void(const std::string &)> warn;
};

std::vector<ReportKernel> listGpuKernels(const Module &module, const Program &program, bool tf32, bool withRegisters);

/// Does each stage only when it is first needed, so a hit in the cache skips planning as well as code generation.
class Compilation {
public:
  Compilation(Module module, CompileOptions options) : module(std::move(module)), options(std::move(options)) {}

  /// Throws DoesNotFit if no plan meets the budget.
  const PlanResult &plan();
  /// `withRegisters` assembles GPU code, to learn what each kernel takes.
  Report report(bool withRegisters = false);

  struct Code {
    std::string description, bytes;
  };
  Code code(Artifact artifact, const std::string &name);

  Module module;

private:
  Code generate(CodegenOptions codegen);
  std::string cacheKey(const CodegenOptions &codegen) const;

  CompileOptions options;
  std::optional<PlanResult> planned;
};

} // namespace snug
