//===- XlaBridge.c - Lets an XLA program call a library from snug ---------===//
//
// The custom call has one attribute, the bytes of the library, and one extra
// result, the arena. XLA loads the library when it builds an executable and
// unloads it with that executable, so nothing has to outlive it in Python.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

#include "XlaAbi.h"

#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ArenaAlignment = 64 };

typedef struct {
  void *handle;
  int (*run)(void *const *arguments, void *const *outputs, void *arena, int threads);
  const char *(*error)(int status);
} Library;

static void unload(void *library) {
  dlclose(((Library *)library)->handle);
  free(library);
}

/// XLA fills in the id when the type is registered.
int64_t snug_xla_type_id;
XlaTypeInfo snug_xla_type_info = {{sizeof(XlaTypeInfo), NULL}, unload};

/// The loader takes two libraries with one path to be the same, and descriptors are reused. So each load spells its
/// path differently: a serial number in binary, with "./" for a one and "/" for a zero.
static void spellPath(char *path, int descriptor) {
  static atomic_ullong loads;
  char *end = stpcpy(path, "/proc/self/./fd/");
  for (unsigned long long serial = ++loads; serial; serial >>= 1)
    end = stpcpy(end, serial & 1 ? "./" : "/");
  sprintf(end, "%d", descriptor);
}

/// Returns why it failed, or null.
static const char *load(const XlaString *bytes, Library *library) {
  int descriptor = memfd_create("snug-module", MFD_CLOEXEC);
  size_t done = 0;
  for (ssize_t written = 0; written >= 0 && (done += written) < bytes->size;)
    written = write(descriptor, bytes->data + done, bytes->size - done);
  const char *failure = done < bytes->size ? strerror(errno) : NULL;
  char path[256];
  spellPath(path, descriptor);
  if (!failure && !(library->handle = dlopen(path, RTLD_NOW)))
    failure = dlerror();
  close(descriptor);
  if (failure)
    return failure;
  library->run = dlsym(library->handle, "module_run");
  library->error = dlsym(library->handle, "module_error");
  return NULL;
}

static XlaError *fail(const XlaCallFrame *frame, const char *message) {
  XlaErrorRequest request = {{sizeof request, NULL}, message, XlaInternalError};
  return frame->api->createError(&request);
}

static XlaStateRequest stateRequest(const XlaCallFrame *frame, Library *library) {
  return (XlaStateRequest){
      {sizeof(XlaStateRequest), NULL}, frame->context, XlaInstantiateStage, &snug_xla_type_id, library};
}

static XlaError *instantiate(const XlaCallFrame *frame) {
  Library *library = malloc(sizeof *library);
  const char *failure = library ? load(frame->attributes.values[0], library) : "out of memory";
  if (failure) {
    free(library);
    return fail(frame, failure);
  }
  XlaStateRequest request = stateRequest(frame, library);
  return frame->api->setState(&request);
}

static XlaError *execute(const XlaCallFrame *frame) {
  XlaStateRequest request = stateRequest(frame, NULL);
  XlaError *error = frame->api->getState(&request);
  if (error)
    return error;
  int64_t arguments = frame->arguments.count, count = arguments + frame->results.count;
  void *arrays[count];
  for (int64_t i = 0; i < count; ++i)
    arrays[i] = (i < arguments ? frame->arguments.buffers[i] : frame->results.buffers[i - arguments])->data;
  char *arena = arrays[count - 1];
  const Library *library = request.state;
  // XLA's threads flush subnormal numbers, which a direct call keeps.
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  int status = library->run(arrays, arrays + arguments, arena + -(uintptr_t)arena % ArenaAlignment, /*threads=*/0);
  fesetenv(&environment);
  return status ? fail(frame, library->error(status)) : NULL;
}

/// Serves both the instantiate and the execute stage.
XlaError *snug_xla_handler(XlaCallFrame *frame) {
  XlaExtension *query = frame->header.extension;
  if (query && query->type == XlaMetadataQuery) {
    query->metadata->version = (XlaVersion){{sizeof(XlaVersion), NULL}, XlaVersionMajor, XlaVersionMinor};
    query->metadata->traits = 0;
    query->metadata->stateType = snug_xla_type_id;
    return NULL;
  }
  return frame->stage == XlaInstantiateStage ? instantiate(frame) : execute(frame);
}
