//===- GenerateGpu.cpp - The GPU back end, from program to artifact -------===//

#include "Stages.h"

#include "snug/Codegen/GpuUsage.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <set>

namespace snug {

namespace {

/// The number just before `unit` in a line of the assembler's log.
std::optional<int64_t> figureBefore(llvm::StringRef line, llvm::StringRef unit) {
  int64_t figure = 0;
  size_t end = line.find(unit);
  if (end == llvm::StringRef::npos || line.take_front(end).rsplit(' ').second.getAsInteger(10, figure))
    return std::nullopt;
  return figure;
}

/// What the log says of the functions that an entry calls follows the entry's own lines.
void readAssemblerLog(llvm::StringRef log, std::vector<GpuEntryUsage> &entries) {
  llvm::StringMap<GpuEntryUsage *> byName;
  for (GpuEntryUsage &entry : entries)
    byName[entry.name] = &entry;
  GpuEntryUsage *entry = nullptr;
  for (llvm::StringRef line : llvm::split(log, '\n')) {
    if (line.contains("Compiling entry function"))
      entry = byName.lookup(line.split('\'').second.split('\'').first);
    if (!entry)
      continue;
    if (std::optional<int64_t> registers = figureBefore(line, " registers"))
      entry->registers = registers;
    if (std::optional<int64_t> bytes = figureBefore(line, " bytes spill stores"))
      entry->spillBytes = entry->spillBytes.value_or(0) + *bytes;
  }
}

void addKinds(const LaunchPlan &plan, ArrayRef<ResidentStep> steps, std::set<std::string> &kinds) {
  for (const ResidentStep &step : steps) {
    if (step.kind == Step::Kind::Launch)
      kinds.insert(describe(plan.passOf(plan.functions[step.function])));
    for (const std::vector<ResidentStep> &block : step.blocks)
      addKinds(plan, block, kinds);
  }
}

std::string kindOf(const LaunchPlan &plan, const Entry &entry) {
  if (entry.function >= 0)
    return (entry.yieldsTo.empty() ? "" : entry.yieldsTo + " or ") +
           describe(plan.passOf(plan.functions[entry.function]));
  std::set<std::string> kinds;
  addKinds(plan, entry.steps, kinds);
  return "resident: " + llvm::join(kinds, ", ");
}

} // namespace

std::string generateGpu(const Program &program, const CodegenOptions &options) {
  LaunchPlan plan = planLaunches(program);
  requireRunnable(program, plan);
  std::string code = compileDeviceCode(plan, program.target, options.artifact == Artifact::LlvmIr);
  if (options.artifact == Artifact::Shared || options.artifact == Artifact::Object)
    return makeHostCode(program, plan, code, options);
  if (options.artifact != Artifact::Cubin)
    return code;
  if (std::optional<Assembled> assembled = assemble(code, program.target))
    return std::move(assembled->cubin);
  failForLackOf("bin/ptxas");
}

std::vector<GpuEntryUsage> listGpuEntries(const Program &program, bool withRegisters) {
  LaunchPlan plan = planLaunches(program);
  std::vector<GpuEntryUsage> entries;
  for (const Entry &entry : plan.entries)
    entries.push_back({entry.name, kindOf(plan, entry), entry.source, entry.grid, entry.block, entry.sharedBytes});
  if (withRegisters && !entries.empty())
    if (std::optional<Assembled> assembled = assemble(compileDeviceCode(plan, program.target), program.target))
      readAssemblerLog(assembled->log, entries);
  return entries;
}

} // namespace snug
