//===- Contexts.c - Loads a program into each context that calls it -------===//

#include "Call.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct Driver snugDriver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool driverIsReady;
static struct Loaded *everywhere;

/// `exit` runs its handlers before any destructor, and `dlclose` runs only the destructors.
int __cxa_atexit(void (*handler)(void *), void *argument, void *owner);
void __cxa_finalize(void *owner);
static bool isExiting;
static void noteExit(void *unused) { isExiting = true; }

void *snugOpenLibrary(const char *newer, const char *older) {
  void *found = NULL;
  for (int attempt = 0; !found && attempt < 4; ++attempt)
    found = dlopen(attempt % 2 ? older : newer, RTLD_NOW | (attempt < 2 ? RTLD_NOLOAD : 0));
  return found;
}

bool snugIsTurnedOff(const char *variable) {
  const char *setting = getenv(variable);
  return setting && strcmp(setting, "0") == 0;
}

static int openDriver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    return SNUG_GPU_NO_DRIVER;
#define FIND(name, ...) snugDriver.name = (CUresult (*)(__VA_ARGS__))dlsym(library, #name);
#define REQUIRE(name, ...)                                                                                             \
  if (!snugDriver.name)                                                                                                \
    return SNUG_GPU_OLD_DRIVER;
  SNUG_DRIVER_CALLS(FIND)
  SNUG_CONDITIONAL_CALLS(FIND)
  SNUG_DRIVER_CALLS(REQUIRE)
  CUDA(cuInit(0));
  if (__cxa_atexit(noteExit, NULL, &isExiting) != 0)
    return SNUG_GPU_NO_HOST_MEMORY;
  driverIsReady = true;
  return SNUG_GPU_OK;
}

/// As CUDA's own runtime does, a thread with no context gets that of the first device.
static int currentContext(CUcontext *context, unsigned long long *id) {
  CUDA(cuCtxGetCurrent(context));
  if (!*context) {
    int device = 0;
    CUDA(cuDeviceGet(&device, 0));
    CUDA(cuDevicePrimaryCtxRetain(context, device));
    CUDA(cuCtxSetCurrent(*context));
  }
  return statusOf(snugDriver.cuCtxGetId(*context, id));
}

/// Waits for no stream but its own: a wait for the context would spoil a graph that another thread is capturing.
static int load(struct Loaded *loaded) {
  const struct SnugGpuProgram *program = loaded->program;
  CUDA(cuStreamCreate(&loaded->follower, CU_STREAM_NON_BLOCKING));
  CUDA(cuEventCreate(&loaded->callEnded, CU_EVENT_DISABLE_TIMING));
  CUDA(cuMemAlloc_v2(&loaded->constants, program->constantBytes > 0 ? (size_t)program->constantBytes : 1));
  CUDA(cuPointerGetAttribute(&loaded->constantsId, CU_POINTER_ATTRIBUTE_BUFFER_ID, loaded->constants));
  if (program->constantBytes > 0) {
    CUDA(cuMemcpyHtoDAsync_v2(loaded->constants, program->constants, (size_t)program->constantBytes, loaded->follower));
    CUDA(cuStreamSynchronize(loaded->follower));
  }
  if (!(loaded->entries = calloc((size_t)program->entryCount + 1, sizeof *loaded->entries)))
    return SNUG_GPU_NO_HOST_MEMORY;
  if (program->entryCount > 0)
    CUDA(cuModuleLoadData(&loaded->module, program->ptx));
  const char *name = program->entryNames;
  for (int64_t entry = 0; entry < program->entryCount; ++entry, name += strlen(name) + 1) {
    enum { SHARED_BYTES_UNASKED = 48 * 1024 };
    CUDA(cuModuleGetFunction(&loaded->entries[entry], loaded->module, name));
    if (program->entrySharedBytes[entry] > SHARED_BYTES_UNASKED)
      CUDA(cuFuncSetAttribute(loaded->entries[entry], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              (int)program->entrySharedBytes[entry]));
  }
  if (program->callsSolver)
    TRY(snugStartSolver(loaded));
  snugChooseProducts(loaded);
  snugChooseConvolutions(loaded);
  return snugBuildGraphs(loaded);
}

/// The handle of a destroyed context may not be used even to ask. Its memory went with it, and no id is given twice.
static bool contextIsAlive(const struct Loaded *loaded) {
  unsigned long long id = 0;
  return snugDriver.cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, loaded->constants) == 0 &&
         id == loaded->constantsId;
}

/// Nothing can be done about a failure here, so each part is tried whatever became of the others.
static void unload(struct Loaded *loaded, bool isAlive) {
  bool inDriver = isAlive && snugDriver.cuCtxPushCurrent_v2(loaded->context) == 0;
  if (inDriver && loaded->follower)
    snugDriver.cuStreamSynchronize(loaded->follower);
  snugFreeGraphs(loaded, inDriver);
  snugFreeProducts(loaded, inDriver);
  snugFreeConvolutions(loaded, inDriver);
  if (inDriver) {
    snugStopSolver(loaded);
    if (loaded->module)
      snugDriver.cuModuleUnload(loaded->module);
    if (loaded->constants)
      snugDriver.cuMemFree_v2(loaded->constants);
    if (loaded->callEnded)
      snugDriver.cuEventDestroy_v2(loaded->callEnded);
    if (loaded->follower)
      snugDriver.cuStreamDestroy_v2(loaded->follower);
    snugDriver.cuCtxPopCurrent_v2(&loaded->context);
  }
  free(loaded->entries);
  free(loaded);
}

static void unloadFrom(bool liveContextsToo) {
  for (struct Loaded **link = &everywhere, *loaded; (loaded = *link);) {
    bool isAlive = contextIsAlive(loaded);
    if (isAlive && !liveContextsToo) {
      link = &loaded->next;
      continue;
    }
    *link = loaded->next;
    unload(loaded, isAlive);
  }
}

static int findLocked(const struct SnugGpuProgram *program, struct Loaded **found) {
  if (!driverIsReady)
    TRY(openDriver());
  struct Loaded fresh = {.program = program, .lock = PTHREAD_MUTEX_INITIALIZER};
  TRY(currentContext(&fresh.context, &fresh.contextId));
  for (*found = everywhere; *found; *found = (*found)->next)
    if ((*found)->contextId == fresh.contextId)
      return SNUG_GPU_OK;
  unloadFrom(/*liveContextsToo=*/false);
  if (!(*found = malloc(sizeof fresh)))
    return SNUG_GPU_NO_HOST_MEMORY;
  fresh.next = everywhere;
  **found = fresh;
  int status = load(*found);
  if (status == SNUG_GPU_OK)
    everywhere = *found;
  else
    unload(*found, /*isAlive=*/true);
  return status;
}

int snugFindLoaded(const struct SnugGpuProgram *program, struct Loaded **found) {
  pthread_mutex_lock(&lock);
  int status = findLocked(program, found);
  pthread_mutex_unlock(&lock);
  return status;
}

int snugGpuPrepare(const struct SnugGpuProgram *program) {
  struct Loaded *loaded = NULL;
  return snugFindLoaded(program, &loaded);
}

int snugGpuRelease(const struct SnugGpuProgram *program) {
  (void)program;
  pthread_mutex_lock(&lock);
  unloadFrom(/*liveContextsToo=*/true);
  pthread_mutex_unlock(&lock);
  return SNUG_GPU_OK;
}

/// For `dlclose`. When the process exits the driver may have shut down already, and frees everything by itself.
__attribute__((destructor)) static void releaseOnClose(void) {
  if (!isExiting)
    snugGpuRelease(NULL);
  // Takes `noteExit` off the list, since its code is about to go.
  __cxa_finalize(&isExiting);
}
