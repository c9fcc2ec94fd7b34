//===- FindLapack.c - Finds the LAPACK that this process should use -------===//

#include "snug/Support/FindLapack.h"

#include "snug/Support/System.h"

#include <stdatomic.h>

void *snug_lapack_routine(const SnugLapack *lapack, const char *name) {
  char symbol[64];
  snprintf(symbol, sizeof symbol, "%s%s%s", lapack->prefix, name, lapack->suffix);
  return dlsym(lapack->library, symbol);
}

/// The first two spellings are those of NumPy's and SciPy's wheels. A null library stands for the global symbols.
static int findSpelling(SnugLapack *lapack, void *library) {
  const SnugLapack spellings[] = {{library, "scipy_", "64_", 8}, {library, "scipy_", "", 4}, {library, "", "", 4}};
  for (int i = 0; i < (library ? 3 : 2); ++i)
    if (snug_lapack_routine(&spellings[i], "sgetrf_")) {
      *lapack = spellings[i];
      return 1;
    }
  return 0;
}

static int openFile(SnugLapack *lapack, const char *file) {
  void *library = dlopen(file, RESOLVE_NOW);
  return library && findSpelling(lapack, library);
}

static int search(SnugLapack *lapack) {
  const char *chosen = getenv("SNUG_LAPACK");
  if (chosen && *chosen)
    return openFile(lapack, chosen);
  return findSpelling(lapack, NULL) || openFile(lapack, "liblapack.so.3") || openFile(lapack, "libopenblas.so.0") ||
         openFile(lapack, "liblapack.so");
}

const SnugLapack *snug_find_lapack(void) {
  static SnugLapack found;
  static atomic_bool isFound, isSearching;
  if (atomic_load(&isFound))
    return &found;
  while (atomic_exchange(&isSearching, 1))
    sched_yield();
  if (!atomic_load(&isFound) && search(&found)) {
    found.getThreads = (int (*)(void))snug_lapack_routine(&found, "openblas_get_num_threads");
    found.setThreads = (void (*)(int))snug_lapack_routine(&found, "openblas_set_num_threads");
    atomic_store(&isFound, 1);
  }
  atomic_store(&isSearching, 0);
  return atomic_load(&isFound) ? &found : NULL;
}
