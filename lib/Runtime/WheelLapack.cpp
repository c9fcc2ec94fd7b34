//===- WheelLapack.cpp - Offers the LAPACK of a Python environment --------===//

#include "snug/Runtime/WheelLapack.h"

#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>
#include <set>
#include <vector>

namespace snug {
namespace {

namespace fs = std::filesystem;

/// Sorted, and empty if the folder cannot be read.
std::set<fs::path> entriesStartingWith(const fs::path &folder, std::string_view start) {
  std::set<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    if (entry->path().filename().native().starts_with(start))
      found.insert(entry->path());
  return found;
}

} // namespace

void offerWheelLapack() {
  std::error_code ignored;
  std::vector<fs::path> prefixes{fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path()};
  for (const char *variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    if (const char *prefix = std::getenv(variable); prefix && *prefix == '/')
      prefixes.emplace_back(prefix);
  for (const fs::path &prefix : prefixes)
    for (const fs::path &python : entriesStartingWith(prefix / "lib", "python3"))
      for (const char *folder : {"numpy.libs", "scipy.libs"})
        for (const fs::path &library : entriesStartingWith(python / "site-packages" / folder, "libscipy_openblas"))
          if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL))
            return;
}

} // namespace snug
