//===- XlaBridge.c - Lets an XLA program call a library from snug ---------===//
//
// The custom call has one attribute, the bytes of the library, and one extra
// result, the arena. XLA loads the library when it builds an executable and
// unloads it with that executable, so nothing has to outlive it in Python.
//
//===----------------------------------------------------------------------===//

#define _GNU_SOURCE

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
  int (*run)(void *const *arguments, void *const *outputs, void *arena, int threads);
  const char *(*error)(int status);
} Library;

static void unload(void *library) {
  dlclose(((Library *)library)->handle);
  free(library);
}

/// XLA fills in the id when the type is registered.
XLA_FFI_TypeId snug_xla_type_id;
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
  library->run = dlsym(library->handle, "module_run");
  library->error = dlsym(library->handle, "module_error");
  return NULL;
}

static XLA_FFI_Error *fail(const XLA_FFI_CallFrame *frame, const char *message) {
  return frame->api->XLA_FFI_Error_Create(&(XLA_FFI_Error_Create_Args){
      .struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE, .message = message, .errc = XLA_FFI_Error_Code_INTERNAL});
}

static XLA_FFI_Error *instantiate(const XLA_FFI_CallFrame *frame) {
  Library *library = malloc(sizeof *library);
  const char *failure = library ? load(frame->attrs.attrs[0], library) : "out of memory";
  if (failure) {
    free(library);
    return fail(frame, failure);
  }
  return frame->api->XLA_FFI_State_Set(&(XLA_FFI_State_Set_Args){.struct_size = XLA_FFI_State_Set_Args_STRUCT_SIZE,
                                                                 .ctx = frame->ctx,
                                                                 .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
                                                                 .type_id = &snug_xla_type_id,
                                                                 .state = library});
}

static XLA_FFI_Error *execute(const XLA_FFI_CallFrame *frame) {
  XLA_FFI_State_Get_Args state = {.struct_size = XLA_FFI_State_Get_Args_STRUCT_SIZE,
                                  .ctx = frame->ctx,
                                  .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
                                  .type_id = &snug_xla_type_id};
  XLA_FFI_Error *error = frame->api->XLA_FFI_State_Get(&state);
  if (error)
    return error;
  int64_t arguments = frame->args.size, count = arguments + frame->rets.size;
  void *arrays[count];
  for (int64_t i = 0; i < count; ++i)
    arrays[i] = ((XLA_FFI_Buffer *)(i < arguments ? frame->args.args[i] : frame->rets.rets[i - arguments]))->data;
  char *arena = arrays[count - 1];
  const Library *library = state.state;
  // XLA's threads flush subnormal numbers, which a direct call keeps.
  fenv_t environment;
  fegetenv(&environment);
  fesetenv(FE_DFL_ENV);
  int status = library->run(arrays, arrays + arguments, arena + -(uintptr_t)arena % ArenaAlignment, /*threads=*/0);
  fesetenv(&environment);
  return status ? fail(frame, library->error(status)) : NULL;
}

/// Serves both the instantiate and the execute stage.
XLA_FFI_Error *snug_xla_handler(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL, OldestMajor, OldestMinor};
    metadata->traits = 0;
    metadata->state_type_id = snug_xla_type_id;
    return NULL;
  }
  return frame->stage == XLA_FFI_ExecutionStage_INSTANTIATE ? instantiate(frame) : execute(frame);
}
