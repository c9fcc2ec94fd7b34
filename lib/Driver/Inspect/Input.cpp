//===- Input.cpp - Whatever `report` and `diff` are given -----------------===//

#include "Input.h"

#include "snug/Report/Buffers.h"
#include "snug/Report/Outline.h"
#include "snug/Report/XlaAssignment.h"
#include "snug/Report/Advice.h"

#include "snug/Report/PlanReport.h"
#include "snug/Support/Size.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <unistd.h>

namespace snug::report {
using llvm::StringRef;
namespace {

/// Enough of a file to tell its kind.
constexpr size_t kSniffBytes = 4096;

[[noreturn]] void failToRead(const std::string &path, const std::string &cause) {
  throw Error(ExitCode::BadInput, fmt::format("{}: error: cannot read it: {}", path, cause));
}

std::unique_ptr<llvm::MemoryBuffer> readFile(const std::string &path) {
  if (path.empty())
    return llvm::MemoryBuffer::getMemBuffer("");
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path, false, false);
  if (!buffer)
    failToRead(path, buffer.getError().message());
  return std::move(*buffer);
}

/// A pipe can be read only once, so its contents move to an unnamed file, which becomes standard input. Returns the
/// start of them.
std::string spoolToStandardInput(const std::string &path) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;
  File source(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"), std::fclose);
  File spool(source ? std::tmpfile() : nullptr, std::fclose);
  if (!spool)
    failToRead(path, std::strerror(errno));
  std::string start, chunk(kSniffBytes, '\0');
  while (size_t count = std::fread(chunk.data(), 1, chunk.size(), source.get())) {
    if (start.empty())
      start = chunk.substr(0, count);
    if (std::fwrite(chunk.data(), 1, count, spool.get()) != count)
      failToRead(path, fmt::format("no room for a temporary copy: {}", std::strerror(errno)));
  }
  if (std::fflush(spool.get()) || lseek(fileno(spool.get()), 0, SEEK_SET) ||
      dup2(fileno(spool.get()), STDIN_FILENO) < 0)
    failToRead(path, std::strerror(errno));
  return start;
}

std::string startOf(const std::string &path) {
  std::string start(kSniffBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), kSniffBytes).gcount());
  return start;
}

Subject fromAssignment(DumpedModule files) {
  Report report = reportXlaAssignment(files.assignment, readFile(files.assignment)->getBuffer(),
                                      readFile(files.values)->getBuffer(), readFile(files.optimised)->getBuffer());
  report.name = files.name;
  report.target = files.target;
  return {std::move(files), std::move(report)};
}

Subject fromModule(DumpedModule files, bool sweep, const ReportOptions &options) {
  Module module = options.loadModule(files.original);
  std::string inputName = files.original == "-" ? "<stdin>" : files.original;
  if (sweep)
    return {std::move(files), makeSweepReport(module, options.plan, options.budget, inputName)};
  PlanResult result = planModule(module, options.plan, options.budget);
  requireFit(module, result, options.budget, inputName);
  Report report = makeReport(module, result);
  if (options.plan.target.isGpu() && options.listGpuKernels)
    report.kernels = options.listGpuKernels(module, result.plan.program);
  return {std::move(files), std::move(report)};
}

Subject fromFile(std::string path, bool sweep, const ReportOptions &options) {
  std::string start;
  if (bool isPipe = false; path == "-" || (!llvm::sys::fs::is_other(path, isPipe) && isPipe))
    start = spoolToStandardInput(std::exchange(path, "-"));
  else
    start = startOf(path);
  if (looksLikeXlaAssignment(start))
    return fromAssignment(moduleOfAssignment(path));
  // MLIR's resources start with "{-#".
  if (StringRef(start).ltrim().starts_with("{") && !StringRef(start).ltrim().starts_with("{-#"))
    return {{}, parseReportJson(readFile(path)->getBuffer(), path)};
  return fromModule({.original = path}, sweep, options);
}

std::vector<Subject> fromFolder(const std::string &folder, bool sweep, const ReportOptions &options) {
  std::vector<DumpedModule> modules = listDump(folder);
  if (!options.module.empty())
    modules = selectModules(modules, options.module, folder);
  std::vector<Subject> subjects;
  for (const DumpedModule &files : modules)
    subjects.push_back(files.assignment.empty() ? fromModule(files, sweep, options) : fromAssignment(files));
  std::ranges::stable_sort(subjects, std::greater(),
                           [](const Subject &subject) { return subject.report.totalBytes(); });
  return subjects;
}

void planBeside(Subject &subject, const std::string &modulePath, bool sweep, const ReportOptions &options) {
  PlanOptions plan = options.plan;
  if (!plan.target.isGpu())
    plan.target.sm = subject.files.sm;
  Module module = options.loadModule(modulePath);
  PlanResult result = planModule(module, plan, options.budget);
  requireFit(module, result, options.budget, modulePath);
  Report ours = makeReport(module, result);
  Report &report = subject.report;
  report.snugPlan = {provenance(ours), ours.tempBytes, ours.totalBytes(), ours.estimate};
  if (sweep)
    report.sweep = makeSweepReport(module, plan, options.budget, modulePath).sweep;
  report.advice.push_back(fmt::format("see snug's plan, and smaller ones: snug report {} --sweep{}",
                                      shellWord(modulePath), plan.target.isGpu() ? " --target " + ours.target : ""));
}

} // namespace

std::vector<Subject> loadInput(const std::string &path, bool sweep, const ReportOptions &options) {
  if (llvm::sys::fs::is_directory(path))
    return fromFolder(path, sweep, options);
  return {fromFile(path, sweep, options)};
}

void compareWithSnug(Subject &subject, bool sweep, const ReportOptions &options) {
  Report &report = subject.report;
  if (BufferList peak = peakOf(report);
      !peak.empty() && peak.front()->source.known() && 2 * peak.front()->bytes > report.totalBytes() - report.tempBytes)
    report.advice.push_back(fmt::format("to stay with XLA, start at {}: compute its {} in pieces (lax.map with "
                                        "batch_size) or recompute it (jax.checkpoint)",
                                        shortSource(peak.front()->source), peak.front()->shape));
  const std::string &modulePath = subject.files.module();
  if (modulePath.empty()) {
    report.advice.emplace_back("give the whole dump folder for more source lines, and for what snug would need");
    return;
  }
  // XLA's figures stand whether or not snug can take the module.
  try {
    planBeside(subject, modulePath, sweep, options);
  } catch (const Error &error) {
    if (sweep || error.code == ExitCode::DoesNotFit)
      throw;
    report.snugError = StringRef(error.what()).split('\n').first;
    report.advice.push_back("snug cannot plan this module; for the whole message: snug report " +
                            shellWord(modulePath));
  }
}

} // namespace snug::report
