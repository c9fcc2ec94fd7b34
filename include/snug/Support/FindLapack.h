//===- FindLapack.h - Finds the LAPACK that this process should use -------===//
//
// Plain C, since compiled libraries carry it as well as the interpreter. In order:
// the file that $SNUG_LAPACK names; the OpenBLAS of NumPy's or SciPy's wheels, if
// its symbols are global; the system's. A system's OpenBLAS is often older than
// its processor, and then falls back on its slowest kernels.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SnugLapack {
  void *library;
  const char *prefix, *suffix;
  /// 4 or 8. A scalar may always be passed as a zeroed or small `int64_t`, since every target is little-endian.
  int64_t integerBytes;
  /// Null unless it is OpenBLAS.
  int (*getThreads)(void);
  void (*setThreads)(int);
} SnugLapack;

/// Null if there is none. Once one is found, later calls return it and allocate nothing.
const SnugLapack *snug_find_lapack(void);

/// Takes a name such as "sgetrf_". Null if it is missing.
void *snug_lapack_routine(const SnugLapack *lapack, const char *name);

/// What must be readable after each array that LAPACK is given, for a matrix whose longer side takes `sideBytes`. Some
/// of OpenBLAS's kernels load a few vectors past the end, and some the next element of a strided row.
static inline int64_t snug_lapack_room(int64_t sideBytes) { return 2 * sideBytes + 1024; }

#ifdef __cplusplus
}
#endif
