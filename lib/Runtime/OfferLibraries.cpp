//===- OfferLibraries.cpp - Loads the libraries that compiled code looks for -===//

#include "snug/Runtime/OfferLibraries.h"

#include "snug/Support/Installed.h"

#include <dlfcn.h>

namespace snug {

void offerWheelLapack() {
  for (const auto &packages : pythonPackageFolders())
    for (const char *folder : {"numpy.libs", "scipy.libs"})
      for (const auto &library : entriesStartingWith(packages / folder, "libscipy_openblas"))
        if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL))
          return;
}

void offerCusolver() {
  Paths folders{""};
  for (const auto &toolkit : cudaFolders())
    folders.insert(folders.end(), {toolkit / "lib64", toolkit / "lib"});
  for (const auto &folder : folders)
    for (const char *name : {"libcusolver.so.12", "libcusolver.so.11"})
      if (dlopen((folder / name).c_str(), RTLD_NOW))
        return;
}

} // namespace snug
