//===- Dump.cpp - Finds the modules in a folder that --xla_dump_to wrote --===//

#include "Dump.h"

#include "snug/Report/Document.h"

#include "snug/Support/Error.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>

namespace snug::report {
using llvm::StringRef;
namespace {

constexpr StringRef kAssignmentSuffix = "-buffer-assignment.txt", kOriginalSuffix = ".before_optimizations.txt";
constexpr size_t kMostNamesSuggested = 8;

std::string ifPresent(const llvm::Twine &path) { return llvm::sys::fs::is_regular_file(path) ? path.str() : ""; }

/// Takes a path up to the module's name.
DumpedModule namedBy(StringRef stem) {
  DumpedModule module;
  StringRef name = llvm::sys::path::filename(stem);
  module.label = name;
  if (unsigned number = 0; !name.split("module_").second.split('.').first.getAsInteger(10, number)) {
    module.number = number;
    name = name.split("module_").second.split('.').second;
  }
  // Older versions add a count of instructions, which changes with every edit.
  if (auto [before, last] = name.rsplit('.'); !last.empty() && llvm::all_of(last, llvm::isDigit))
    name = before;
  module.name = name;
  module.original = ifPresent(stem + kOriginalSuffix);
  return module;
}

} // namespace

DumpedModule moduleOfAssignment(const std::string &path) {
  StringRef optimisedStem = path;
  bool namedByXla = optimisedStem.consume_back(kAssignmentSuffix);
  StringRef stem = optimisedStem;
  stem.consume_back(".txt");
  stem.consume_back("after_optimizations");
  std::string target = stem.consume_back("cpu_") ? "cpu" : stem.consume_back("gpu_") ? "gpu" : "";
  unsigned major = 0, minor = 0;
  if (auto [before, version] = stem.rsplit(".sm_"); !version.consumeInteger(10, major) && version.consume_front(".") &&
                                                    !version.consumeInteger(10, minor) && !version.contains('/'))
    stem = before;
  else if (auto [beforeChip, chip] = stem.rsplit(".gfx"); !chip.empty() && !chip.contains('/'))
    stem = beforeChip;
  stem.consume_back(".");

  DumpedModule module = namedBy(stem);
  module.target = target;
  module.sm = int(major * 10 + minor);
  module.assignment = path;
  if (namedByXla) {
    module.values = ifPresent(optimisedStem + "-buffer-assignment-values.txt");
    module.optimised = ifPresent(optimisedStem + ".txt");
  }
  return module;
}

std::vector<DumpedModule> listDump(const std::string &folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    paths.push_back(entry->path());
  if (error)
    throw Error(ExitCode::BadInput, folder, fmt::format("cannot read the folder: {}", error.message()));
  std::ranges::sort(paths);

  std::vector<DumpedModule> assigned, unassigned;
  for (StringRef path : paths)
    if (path.ends_with(kAssignmentSuffix))
      assigned.push_back(moduleOfAssignment(path.str()));
    else if (path.consume_back(kOriginalSuffix))
      unassigned.push_back(namedBy(path));
  if (assigned.empty() && unassigned.empty())
    throw Error(ExitCode::BadInput, folder,
                fmt::format("the folder has no *{} and no *{}\nnote: XLA writes them when it compiles with "
                            "XLA_FLAGS=--xla_dump_to=FOLDER; a hit in JAX's compilation cache writes nothing",
                            kAssignmentSuffix.str(), kOriginalSuffix.str()));
  return assigned.empty() ? unassigned : assigned;
}

std::vector<DumpedModule> selectModules(const std::vector<DumpedModule> &modules, const std::string &wanted,
                                        const std::string &folder) {
  unsigned number = 0;
  bool isNumber = !StringRef(wanted).getAsInteger(10, number);
  std::vector<DumpedModule> exact, partial;
  for (const DumpedModule &module : modules)
    if (isNumber ? module.number == number : module.name == wanted || module.label == wanted)
      exact.push_back(module);
    else if (!isNumber && StringRef(module.label).contains(wanted))
      partial.push_back(module);
  if (!exact.empty() || !partial.empty())
    return exact.empty() ? partial : exact;

  std::string names;
  for (const DumpedModule &module : llvm::ArrayRef(modules).take_front(kMostNamesSuggested))
    names += (names.empty() ? "" : ", ") + printable(module.label);
  throw Error(ExitCode::BadInput, folder,
              fmt::format("no module matches --module {}\nnote: it has {}{}", wanted, names,
                          modules.size() > kMostNamesSuggested ? ", ..." : ""));
}

} // namespace snug::report
