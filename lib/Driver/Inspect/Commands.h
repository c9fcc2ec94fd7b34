//===- Commands.h - The bodies of `snug report` and `snug diff` -----------===//
//
// An input is a module, an XLA dump folder, an XLA buffer assignment or a saved
// report, told apart by content. Both commands throw `Error`, and write nothing.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Compiler/Compilation.h"
#include "snug/Report/Report.h"
#include "snug/Support/Error.h"

namespace snug {

struct ReportOptions {
  CompileOptions compile;
  /// `--donate`
  std::string donated;
  /// `--module`: picks among a dump folder's modules by number, name or part of a name.
  std::string module;
  ReportFormat format = ReportFormat::Text;
  bool colour = false;
};

struct CommandOutput {
  /// For the output file, or else standard output, whatever the exit code.
  std::string text;
  ExitCode code = ExitCode::Success;
};

CommandOutput runReport(const std::string &input, bool sweep, const ReportOptions &options);

/// `input` itself, or for a dump folder the path of the module that `runReport` would show.
std::string findModule(const std::string &input, const ReportOptions &options);

/// `maxGrowth` is "10%", a size, or empty for no limit.
CommandOutput runDiff(const std::string &oldInput, const std::string &newInput, const std::string &maxGrowth,
                      const ReportOptions &options);

} // namespace snug
