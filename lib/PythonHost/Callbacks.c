//===- Callbacks.c - Lets compiled code call Python -----------------------===//

#include "Callbacks.h"

int snug_call_python(void *context, int call, void *const *arguments, void *const *results, void *stream) {
  SnugPython *python = context;
  python->hasSucceeded = 0;
  python->function(call, arguments, results, stream);
  return !python->hasSucceeded;
}
