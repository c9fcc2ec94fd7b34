//===- Dump.h - Finds the modules in a folder that --xla_dump_to wrote ----===//
//
// The files of one module share a stem:
//
//   [TIME.]module_0007.jit_f.before_optimizations.txt
//   [TIME.]module_0007.jit_f.cpu_after_optimizations.txt
//   [TIME.]module_0007.jit_f.cpu_after_optimizations-buffer-assignment[-values].txt
//
//===----------------------------------------------------------------------===//

#pragma once

#include <optional>
#include <string>
#include <vector>

namespace snug::report {

struct DumpedModule {
  /// "module_0007.jit_f", "jit_f" and 7.
  std::string label, name;
  std::optional<unsigned> number;
  /// "cpu", "gpu" or nothing, and 90 for sm_9.0.
  std::string target;
  int sm = 0;
  /// Paths; empty where there is no such file.
  std::string assignment, values, optimised, original;

  const std::string &module() const { return original.empty() ? optimised : original; }
};

/// Finds the files beside one assignment.
DumpedModule moduleOfAssignment(const std::string &path);

/// The modules that have an assignment or, if none has, those that have a module before optimisation; in order of
/// file name. Throws BadInput if there is none.
std::vector<DumpedModule> listDump(const std::string &folder);

/// Those that `--module` names: by number, else by whole name, else by part of one. Throws BadInput if there is none.
std::vector<DumpedModule> selectModules(const std::vector<DumpedModule> &modules, const std::string &wanted,
                                        const std::string &folder);

} // namespace snug::report
