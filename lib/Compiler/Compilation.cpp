//===- Compilation.cpp - The whole pipeline -------------------------------===//
//
//   importText           bytes -> Module                  checked as Form::Imported
//   prepareForPlanning   the rewrites                     checked as Form::Prepared
//   choosePlan           tiles, rematerialization, order  checked as Form::Explicit
//                        kernels, buffers, the arena      checked by findMemoryFault
//   Backend::generate    Program -> artifact
//
//===----------------------------------------------------------------------===//

#include "snug/Compiler/Compilation.h"

#include "snug/Cache/Cache.h"
#include "snug/Cache/Fingerprint.h"
#include "snug/Codegen/Backend.h"
#include "snug/Import/Import.h"
#include "snug/Report/PlanReport.h"
#include "snug/Runtime/Description.h"
#include "snug/Support/Phase.h"

#include <fmt/format.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <set>

namespace snug {
namespace {

/// The processor's name does not settle its features: a virtual machine may hide some.
std::string hostProcessor() {
  std::set<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.second)
      features.insert(feature.first().str());
  return fmt::format("{} {}", llvm::sys::getHostCPUName().str(), fmt::join(features, ","));
}

std::vector<ReportKernel> describeLaunches(const Module &module, ArrayRef<GpuEntryUsage> launches) {
  std::vector<ReportKernel> kernels;
  for (const GpuEntryUsage &entry : launches) {
    const SourcePosition &source = module.sources[entry.source];
    kernels.push_back({entry.name,
                       entry.kind,
                       {source.file, source.line},
                       {{"grid", entry.grid}, {"block", entry.block}, {"shared_bytes", entry.sharedBytes}}});
    if (entry.registers && entry.spillBytes)
      llvm::append_values(kernels.back().figures, std::pair("registers", *entry.registers),
                          std::pair("spill_bytes", *entry.spillBytes));
  }
  return kernels;
}

Module prepare(const Module &imported, const PlanOptions &options) {
  return {imported.name, prepareForPlanning(imported.entry, options.forTransforms()), imported.signature,
          imported.sources};
}

} // namespace

PlanResult planModule(const Module &imported, const PlanOptions &options, const Budget &budget) {
  return choosePlan(prepare(imported, options), options, budget);
}

std::vector<Plan> sweepModule(const Module &imported, const PlanOptions &options) {
  return listPlans(prepare(imported, options), options);
}

Compilation::Compilation(std::string_view bytes, CompileOptions options)
    : module(importText(bytes, options.inputName)), options(std::move(options)) {}

const PlanResult &Compilation::plan() {
  if (!planned) {
    Phase phase("plan");
    planned = planModule(module, options.plan, options.budget);
  }
  requireFit(module, *planned, options.budget, options.inputName);
  return *planned;
}

Report Compilation::report(bool withRegisters) {
  Report report = makeReport(module, plan());
  if (auto *listLaunches = backendOf(options.plan.target).listLaunches)
    report.kernels = describeLaunches(module, listLaunches(plan().plan.program, options.tf32, withRegisters));
  return report;
}

Report Compilation::sweep() {
  const PlanResult &chosen = plan();
  return makeSweepReport(module, chosen, sweepModule(module, options.plan));
}

Compilation::Code Compilation::code(Artifact artifact, const std::string &name) {
  requireRunnable(module);
  CodegenOptions codegen{artifact, name, "", options.cpu, options.profile, options.tf32};
  if (!options.usesCache)
    return generate(codegen);

  Phase phase("compile or find in cache");
  Cache cache(Cache::defaultDirectory(), Cache::defaultMaxBytes());
  if (!cache.problem().empty() && options.warn)
    options.warn("not using the cache: " + cache.problem());
  // An entry is the description, a NUL, and the artifact.
  std::string key = cacheKey(codegen);
  if (std::optional<std::string> entry = cache.find(key)) {
    std::string description = entry->c_str();
    return {description, std::move(entry->erase(0, description.size() + 1))};
  }
  Code code = generate(codegen);
  cache.store(key, code.description + '\0' + code.bytes);
  return code;
}

Compilation::Code Compilation::generate(CodegenOptions codegen) {
  const Program &program = plan().plan.program;
  Phase phase("generate code");
  std::string cpu = options.cpu == "native" ? llvm::sys::getHostCPUName().str() : options.cpu;
  codegen.description = printDescription(describe(program, codegen.name, cpu));
  return {codegen.description, backendOf(program.target).generate(program, codegen)};
}

/// The bindings stop compiling when an option is added, so that none is left out.
std::string Compilation::cacheKey(const CodegenOptions &codegen) const {
  const auto &[artifact, name, description, cpu, profile, tf32] = codegen;
  const auto &[target, strictMath, onRejection] = options.plan;
  const auto &[processor, version, threads] = target;
  const auto &[totalBytes, tempBytes, bufferBytes, slowdown] = options.budget;
  return fingerprint(module, fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", int(artifact), name, profile, tf32,
                                         strictMath, target.name(), threads, totalBytes.value_or(-1),
                                         tempBytes.value_or(-1), bufferBytes.value_or(-1), slowdown.value_or(0),
                                         cpu == "native" ? hostProcessor() : cpu));
}

} // namespace snug
