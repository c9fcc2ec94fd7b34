//===- OperationTable.cpp - The table in docs/operations.md ---------------===//

#include "snug/Import/Export.h"

#include "Rules.h"

#include <llvm/Support/Regex.h>

#include <set>

namespace snug::import {
namespace {

/// Spellings that differ only in a type letter, a platform or `_ffi` are listed once.
std::string listNames(const std::set<std::string> &names) {
  std::set<std::string> shortened;
  for (std::string name : names) {
    name = llvm::Regex("^(lapack_|blas_)[sdcz]").sub("\\1?", name);
    name = llvm::Regex("^(hip|cuda)").sub("cu", name);
    shortened.insert(llvm::Regex("_ffi$").sub("", name));
  }
  return fmt::format("`{}`", fmt::join(shortened, "` `"));
}

} // namespace
} // namespace snug::import

std::string snug::printOperationTable() {
  std::string table = "| Family | Names |\n|---|---|\n";
  for (const import::Family &family : import::families()) {
    import::Rules rules;
    family.add(rules);
    auto names = llvm::make_first_range(rules);
    table += fmt::format("| {}{} | {} |\n", family.isCustomCall ? "Custom calls: " : "", family.title,
                         import::listNames({names.begin(), names.end()}));
  }
  auto opaque = llvm::make_first_range(import::opaqueOperations());
  return table + fmt::format("| Planned only | {} |\n", import::listNames({opaque.begin(), opaque.end()}));
}
