//===- Input.cpp - Whatever `report` and `diff` are given -----------------===//

#include "Input.h"

#include "snug/Report/Advice.h"
#include "snug/Report/Buffers.h"
#include "snug/Report/Outline.h"
#include "snug/Report/XlaAssignment.h"

#include "Load.h"
#include "snug/Report/PlanReport.h"
#include "snug/Support/Size.h"
#include "snug/Support/Strings.h"
#include "snug/Support/TextInput.h"

#include <fmt/format.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <unistd.h>

namespace snug::report {
using llvm::StringRef;
namespace {

/// Enough of a file to tell its kind.
constexpr size_t kSniffBytes = 4096;

[[noreturn]] void failToRead(const std::string &path, const std::string &cause) {
  throw Error(ExitCode::BadInput, path, fmt::format("cannot read it: {}", cause));
}

std::string readFile(const std::string &path) { return path.empty() ? "" : TextInput(path).readAll(); }

/// A pipe can be read only once, so its contents move to an unnamed file, which becomes standard input.
void spoolToStandardInput(const std::string &path) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE *)>;
  File source(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"), std::fclose);
  File spool(source ? std::tmpfile() : nullptr, std::fclose);
  if (!spool)
    failToRead(path, std::strerror(errno));
  std::string chunk(kSniffBytes, '\0');
  while (size_t count = std::fread(chunk.data(), 1, chunk.size(), source.get())) {
    if (std::fwrite(chunk.data(), 1, count, spool.get()) != count)
      failToRead(path, fmt::format("no room for a temporary copy: {}", std::strerror(errno)));
  }
  if (std::fflush(spool.get()) || lseek(fileno(spool.get()), 0, SEEK_SET) ||
      dup2(fileno(spool.get()), STDIN_FILENO) < 0)
    failToRead(path, std::strerror(errno));
}

std::string startOf(const std::string &path) {
  std::string start(TextInput(path).window(kSniffBytes));
  if (path == "-")
    lseek(STDIN_FILENO, 0, SEEK_SET);
  return start;
}

Subject fromAssignment(DumpedModule files) {
  Report report = reportXlaAssignment(files.assignment, readFile(files.assignment), readFile(files.values),
                                      readFile(files.optimised));
  report.name = files.name;
  report.target = files.target;
  return {std::move(files), std::move(report)};
}

Compilation compile(const std::string &path, const Target &target, const ReportOptions &options) {
  CompileOptions compile = options.compile;
  compile.inputName = path == "-" ? "<stdin>" : path;
  compile.plan.target = target;
  return {loadModule(path, options.donated), std::move(compile)};
}

Subject fromModule(DumpedModule files, bool sweep, const ReportOptions &options) {
  Compilation compilation = compile(files.original, options.compile.plan.target, options);
  return {std::move(files), sweep ? compilation.sweep() : compilation.report()};
}

Subject fromFile(std::string path, bool sweep, const ReportOptions &options) {
  if (bool isPipe = false; path == "-" || (!llvm::sys::fs::is_other(path, isPipe) && isPipe))
    spoolToStandardInput(std::exchange(path, "-"));
  std::string start = startOf(path);
  if (looksLikeXlaAssignment(start))
    return fromAssignment(moduleOfAssignment(path));
  // MLIR's resources start with "{-#".
  if (StringRef(start).ltrim().starts_with("{") && !StringRef(start).ltrim().starts_with("{-#"))
    return {{}, parseReportJson(readFile(path), path)};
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
  Target target = options.compile.plan.target;
  if (target.processor == &kCpu && subject.files.sm)
    target = Target::cuda(subject.files.sm);
  Compilation compilation = compile(modulePath, target, options);
  Report ours = sweep ? compilation.sweep() : makeReport(compilation.module, compilation.plan());
  Report &report = subject.report;
  report.snugPlan = {provenance(ours), ours.tempBytes, ours.totalBytes(), ours.estimate};
  report.sweep = std::move(ours.sweep);
  report.advice.push_back(fmt::format("see snug's plan, and smaller ones: snug report {} --sweep{}",
                                      shellWord(modulePath),
                                      target.processor == &kCpu ? "" : " --target " + ours.target));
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
