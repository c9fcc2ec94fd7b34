//===- XlaBridge.c - Lets an XLA program call a library from snug ---------===//
//
// The custom call has the bytes of the library as its first attribute, and one
// extra result, the arena. A second attribute says that it is the whole of a
// program that the package made. XLA loads the library when it builds an
// executable and unloads it with that, so nothing has to outlive it in Python.
// The CPU's runtime and the CUDA plug-in each have a handler and a type's id.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

#include "Interrupts.h"

#include <xla/ffi/api/c_api.h>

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
/// Of the interface in the oldest jaxlib that snug supports, whichever header this is built with.
enum { OldestMajor = 0, OldestMinor = 3 };

typedef struct {
  void *handle;
  const char *(*error)(int status);
  /// A library from an earlier release has none.
  SnugRunUntil *runUntil;
  int (*runOnCpu)(void *const *arguments, void *const *outputs, void *arena, int threads);
  int (*runOnGpu)(void *const *arguments, void *const *outputs, void *arena, void *stream);
  int (*release)(void);
} Library;

static void unload(void *state) {
  Library *library = state;
  // `dlclose` would do this too, but it would wait for the GPU with the loader locked.
  if (library->release)
    library->release();
  dlclose(library->handle);
  free(library);
}

/// XLA fills in an id when the type is registered.
XLA_FFI_TypeId snug_xla_cpu_type_id, snug_xla_cuda_type_id;
XLA_FFI_TypeInfo snug_xla_type_info = {.struct_size = XLA_FFI_TypeInfo_STRUCT_SIZE, .deleter = unload};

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
static const char *load(const XLA_FFI_ByteSpan *bytes, Library *library) {
  int descriptor = memfd_create("snug-module", MFD_CLOEXEC);
  size_t done = 0;
  for (ssize_t written = 0; written >= 0 && (done += written) < bytes->len;)
    written = write(descriptor, bytes->ptr + done, bytes->len - done);
  const char *failure = done < bytes->len ? strerror(errno) : NULL;
  char path[256];
  spellPath(path, descriptor);
  if (!failure && !(library->handle = dlopen(path, RTLD_NOW)))
    failure = dlerror();
  close(descriptor);
  if (failure)
    return failure;
  library->runUntil = dlsym(library->handle, "module_run_until");
  library->runOnCpu = dlsym(library->handle, "module_run");
  library->runOnGpu = dlsym(library->handle, "module_run");
  library->release = dlsym(library->handle, "module_release");
  library->error = dlsym(library->handle, "module_error");
  if (library->runOnCpu && library->error)
    return NULL;
  dlclose(library->handle);
  return "the library has no module_run: compile it with --name module";
}

static XLA_FFI_Error *fail(const XLA_FFI_CallFrame *frame, const char *message) {
  return frame->api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
      .struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE, .message = message, .errc = XLA_FFI_Error_Code_INTERNAL});
}

static XLA_FFI_Error *instantiate(const XLA_FFI_CallFrame *frame, XLA_FFI_TypeId *type) {
  Library *library = malloc(sizeof *library);
  const char *failure = library ? load(frame->attrs.attrs[0], library) : "out of memory";
  if (failure) {
    free(library);
    return fail(frame, failure);
  }
  return frame->api->XLA_FFI_State_Set(&(XLA_FFI_State_Set_Args){.struct_size = XLA_FFI_State_Set_Args_STRUCT_SIZE,
                                                                 .ctx = frame->ctx,
                                                                 .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
                                                                 .type_id = type,
                                                                 .state = library});
}

typedef XLA_FFI_Error *Runner(const XLA_FFI_CallFrame *frame, const Library *library, void *const *arrays, void *arena);

static XLA_FFI_Error *runOnCpu(const XLA_FFI_CallFrame *frame, const Library *library, void *const *arrays,
                               void *arena) {
  // XLA's threads flush subnormal numbers, which a direct call keeps.
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  void *const *outputs = arrays + frame->args.size;
  int isFromPackage = frame->attrs.size > 1;
  int status = library->runUntil ? snug_run_interruptibly(library->runUntil, arrays, outputs, arena, /*threads=*/0,
                                                          isFromPackage, NULL)
                                 : library->runOnCpu(arrays, outputs, arena, /*threads=*/0);
  fesetenv(&environment);
  return status ? fail(frame, library->error(status)) : NULL;
}

/// XLA has made the device's context current.
static XLA_FFI_Error *runOnGpu(const XLA_FFI_CallFrame *frame, const Library *library, void *const *arrays,
                               void *arena) {
  XLA_FFI_Stream_Get_Args stream = {.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE, .ctx = frame->ctx};
  XLA_FFI_Error *error = frame->api->XLA_FFI_Stream_Get(&stream);
  if (error)
    return error;
  int status = library->runOnGpu(arrays, arrays + frame->args.size, arena, stream.stream);
  return status ? fail(frame, library->error(status)) : NULL;
}

static XLA_FFI_Error *execute(const XLA_FFI_CallFrame *frame, XLA_FFI_TypeId *type, Runner *run) {
  XLA_FFI_State_Get_Args state = {.struct_size = XLA_FFI_State_Get_Args_STRUCT_SIZE,
                                  .ctx = frame->ctx,
                                  .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
                                  .type_id = type};
  XLA_FFI_Error *error = frame->api->XLA_FFI_State_Get(&state);
  if (error)
    return error;
  int64_t arguments = frame->args.size, count = arguments + frame->rets.size;
  void *arrays[count];
  for (int64_t i = 0; i < count; ++i)
    arrays[i] = ((XLA_FFI_Buffer *)(i < arguments ? frame->args.args[i] : frame->rets.rets[i - arguments]))->data;
  char *arena = arrays[count - 1];
  return run(frame, state.state, arrays, arena + -(uintptr_t)arena % ArenaAlignment);
}

/// Serves both the instantiate and the execute stage.
static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame, XLA_FFI_TypeId *type, Runner *run) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL, OldestMajor, OldestMinor};
    metadata->traits = 0;
    metadata->state_type_id = *type;
    return NULL;
  }
  return frame->stage == XLA_FFI_ExecutionStage_INSTANTIATE ? instantiate(frame, type) : execute(frame, type, run);
}

XLA_FFI_Error *snug_xla_cpu_handler(XLA_FFI_CallFrame *frame) { return handle(frame, &snug_xla_cpu_type_id, runOnCpu); }
XLA_FFI_Error *snug_xla_cuda_handler(XLA_FFI_CallFrame *frame) {
  return handle(frame, &snug_xla_cuda_type_id, runOnGpu);
}
