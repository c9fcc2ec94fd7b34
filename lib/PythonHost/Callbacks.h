//===- Callbacks.h - Lets compiled code call Python -----------------------===//

#pragma once

/// ctypes returns any value from a function that raised, as one may before its first line if a signal is pending. So
/// the function says here that it reached its end.
typedef struct SnugPython {
  void (*function)(int call, void *const *arguments, void *const *results, void *stream);
  int hasSucceeded;
} SnugPython;

typedef int SnugHandler(void *context, int call, void *const *arguments, void *const *results, void *stream);

/// Its context is a `SnugPython`.
SnugHandler snug_call_python;
