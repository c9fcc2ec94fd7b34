//===- Commands.c - Runs a program's commands through the CUDA driver -----===//
//
// After loading, a call allocates nothing. It waits for the GPU only where a
// `while` or a `case` outside a graph needs a value from it.
//
//===----------------------------------------------------------------------===//

#include "Call.h"

static int runBlock(const struct Call *call, int64_t block);

static int launch(const struct Call *call, const struct Command *command) {
  const struct Launch *kernel = (const struct Launch *)command->operands;
  for (int64_t number = 0; number < parameterCount(command); ++number)
    call->values[number] = valueOf(call, &kernel->places[number]);
  return statusOf(snugDriver.cuLaunchKernel(call->loaded->entries[kernel->entry], (unsigned)kernel->grid, 1, 1,
                                            (unsigned)kernel->block, 1, 1, (unsigned)kernel->sharedBytes, call->stream,
                                            call->parameters, NULL));
}

static int fetch(const struct Call *call, const struct SnugGpuPlace *place, void *value, size_t bytes) {
  CUDA(cuMemcpyDtoHAsync_v2(value, valueOf(call, place), bytes, call->stream));
  return statusOf(snugDriver.cuStreamSynchronize(call->stream));
}

static int runFor(const struct Call *call, const struct Command *command) {
  for (int64_t trip = 0; trip < command->operands[1]; ++trip) {
    call->counters[command->operands[0]] = trip;
    TRY(runBlock(call, command->operands[2]));
  }
  return SNUG_GPU_OK;
}

static int runCount(const struct Call *call, const struct Command *command) {
  CUdeviceptr index = valueOf(call, placesOf(command));
  for (int64_t trip = 0; trip < command->operands[PLACE_WORDS]; ++trip) {
    CUDA(cuMemsetD32Async(index, (uint32_t)trip, 1, call->stream));
    if ((uint32_t)trip == 0)
      CUDA(cuMemsetD32Async(index + sizeof(uint32_t), (uint32_t)(trip >> 32), 1, call->stream));
    TRY(runBlock(call, command->operands[PLACE_WORDS + 1]));
  }
  return SNUG_GPU_OK;
}

static int runWhile(const struct Call *call, const struct Command *command) {
  for (;;) {
    char goesOn = 0;
    TRY(runBlock(call, command->operands[PLACE_WORDS]));
    TRY(fetch(call, placesOf(command), &goesOn, sizeof goesOn));
    if (!goesOn)
      return SNUG_GPU_OK;
    TRY(runBlock(call, command->operands[PLACE_WORDS + 1]));
  }
}

static int runCase(const struct Call *call, const struct Command *command) {
  uint32_t selector = 0;
  TRY(fetch(call, placesOf(command), &selector, sizeof selector));
  int64_t count = command->count - PLACE_WORDS;
  return runBlock(call, command->operands[PLACE_WORDS + (selector < count ? selector : count - 1)]);
}

static int runGraph(const struct Call *call, int64_t number) {
  int status = SNUG_GPU_OK;
  return snugLaunchGraph(call, number, &status) ? status : runBlock(call, call->loaded->program->graphs[number]);
}

static int runProduct(const struct Call *call, const struct Command *command) {
  const struct SnugGpuProductCall *operands = (const struct SnugGpuProductCall *)command->operands;
  const int64_t *blocks = (const int64_t *)(operands + 1), number = operands->product;
  bool isConvolution = call->loaded->program->products[number].convolution.images > 0;
  if (!(isConvolution ? snugHasConvolution : snugHasProduct)(call->loaded, number))
    return runBlock(call, blocks[0]);
  void *arrays[SNUG_GPU_MATRICES];
  for (int matrix = 0; matrix < SNUG_GPU_MATRICES; ++matrix) {
    CUdeviceptr address = valueOf(call, &operands->matrices[matrix].start);
    for (int i = 0; i < SNUG_GPU_SHIFTS; ++i)
      address +=
          valueOf(call, &operands->matrices[matrix].shifts[i].counter) * operands->matrices[matrix].shifts[i].bytes;
    arrays[matrix] = (void *)address;
  }
  CUdeviceptr work = valueOf(call, &operands->work);
  TRY(runBlock(call, blocks[1]));
  TRY((isConvolution ? snugConvolve : snugMultiply)(call, number, arrays,
                                                    (void *)(work + -work % SNUG_GPU_WORK_ALIGNMENT)));
  return runBlock(call, blocks[2]);
}

static int copy(const struct Call *call, const struct Command *command) {
  CUdeviceptr to = valueOf(call, placesOf(command)), from = valueOf(call, placesOf(command) + 1);
  if (to != from)
    CUDA(cuMemcpyDtoDAsync_v2(to, from, (size_t)command->operands[2 * PLACE_WORDS], call->stream));
  return SNUG_GPU_OK;
}

static int handle(const struct Call *call, const struct Command *command) {
  enum { LEADING_WORDS = 2 };
  const struct SnugGpuPlace *places = (const struct SnugGpuPlace *)(command->operands + LEADING_WORDS);
  int64_t count = (command->count - LEADING_WORDS) / PLACE_WORDS;
  void *arrays[count];
  for (int64_t number = 0; number < count; ++number)
    arrays[number] = (void *)valueOf(call, &places[number]);
  int failed =
      call->handler(call->context, (int)command->operands[0], arrays, arrays + command->operands[1], call->stream);
  return failed ? SNUG_GPU_CALL_FAILED : SNUG_GPU_OK;
}

static int runCommand(const struct Call *call, const struct Command *command) {
  const int64_t *operands = command->operands;
  switch ((enum SnugGpuCommand)command->kind) {
  case SNUG_GPU_LAUNCH:
    return launch(call, command);
  case SNUG_GPU_FOR:
    return runFor(call, command);
  case SNUG_GPU_COUNT:
    return runCount(call, command);
  case SNUG_GPU_WHILE:
    return runWhile(call, command);
  case SNUG_GPU_CASE:
    return runCase(call, command);
  case SNUG_GPU_CALL:
    return runBlock(call, operands[0]);
  case SNUG_GPU_GRAPH:
    return runGraph(call, operands[0]);
  case SNUG_GPU_SOLVE:
    return snugSolve(call, (const struct SnugGpuSolve *)operands);
  case SNUG_GPU_PRODUCT:
    return runProduct(call, command);
  case SNUG_GPU_HANDLE:
    return handle(call, command);
  case SNUG_GPU_COPY:
    return copy(call, command);
  case SNUG_GPU_ALIGNED:
    return valueOf(call, placesOf(command)) % (CUdeviceptr)operands[PLACE_WORDS] ? SNUG_GPU_MISALIGNED : SNUG_GPU_OK;
  case SNUG_GPU_END:
    break;
  }
  return SNUG_GPU_OK;
}

static int runBlock(const struct Call *call, int64_t block) {
  for (const struct Command *command = firstOf(call->loaded, block); command->kind != SNUG_GPU_END;
       command = after(command))
    TRY(runCommand(call, command));
  return SNUG_GPU_OK;
}

static int follow(const struct Call *call) {
  struct Loaded *loaded = call->loaded;
  pthread_mutex_lock(&loaded->lock);
  CUresult result = snugDriver.cuEventRecord(loaded->callEnded, call->stream);
  if (result == 0)
    result = snugDriver.cuStreamWaitEvent(loaded->follower, loaded->callEnded, 0);
  pthread_mutex_unlock(&loaded->lock);
  return statusOf(result);
}

int snugGpuRun(const struct SnugGpuProgram *program, void *const *arguments, void *const *outputs, void *arena,
               void *stream) {
  return snugGpuRunCalling(program, arguments, outputs, arena, stream, NULL, NULL);
}

int snugGpuRunCalling(const struct SnugGpuProgram *program, void *const *arguments, void *const *outputs, void *arena,
                      void *stream, SnugGpuHandler *handler, void *context) {
  if (program->makesCalls && !handler)
    return SNUG_GPU_NO_HANDLER;
  int64_t counters[program->counterCount + 1];
  CUdeviceptr values[program->mostParameters + 1];
  void *parameters[program->mostParameters + 1];
  for (int64_t number = 0; number < program->mostParameters; ++number)
    parameters[number] = values + number;
  struct Call call = {NULL, arguments, outputs, arena, stream, false, counters, values, parameters, handler, context};
  TRY(snugFindLoaded(program, &call.loaded));
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUDA(cuStreamIsCapturing(call.stream, &capture));
  call.isCaptured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
  int status = runBlock(&call, program->firstCommand);
  // Even a call that failed may have queued work.
  int followed = call.isCaptured ? SNUG_GPU_OK : follow(&call);
  return status != SNUG_GPU_OK ? status : followed;
}

const char *snugGpuError(const struct SnugGpuProgram *program, int status) {
  (void)program;
  enum { SOLVER_ALLOCATION_FAILED = 2 };
  switch (status) {
  case SNUG_GPU_OK:
    return "success";
  case SNUG_GPU_MISALIGNED:
    return "the arena must be aligned to 64 bytes, and arrays on a GPU to 16";
  case SNUG_GPU_NO_DRIVER:
    return "no CUDA driver: libcuda.so.1 cannot be loaded";
  case SNUG_GPU_OLD_DRIVER:
  case SNUG_GPU_DRIVER_ERROR + CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return "the CUDA driver is too old for this code";
  case SNUG_GPU_NO_HOST_MEMORY:
    return "too little host memory to load the code";
  case SNUG_GPU_NO_SOLVER:
    return "the module calls cuSOLVER, but libcusolver.so.12 or .11 cannot be loaded: add its folder to "
           "LD_LIBRARY_PATH";
  case SNUG_GPU_SOLVER_WANTS_MORE:
    return "this release of cuSOLVER wants more workspace than the plan holds: use one from 11.7 to 12.4";
  case SNUG_GPU_NO_HANDLER:
    return "the module makes calls: run it with a handler for them, through its run_calling";
  case SNUG_GPU_CALL_FAILED:
    return "the handler of one of the module's calls failed";
  case SNUG_GPU_PRODUCT_FAILED:
    return "cuBLASLt or cuDNN failed: set SNUG_CUBLAS=0 and SNUG_CUDNN=0 to do without them";
  case SNUG_GPU_SOLVER_ERROR + SOLVER_ALLOCATION_FAILED:
    return "too little free GPU memory to start cuSOLVER";
  case SNUG_GPU_DRIVER_ERROR + CUDA_ERROR_OUT_OF_MEMORY:
    return "too little free GPU memory for the code and its constants";
  case SNUG_GPU_DRIVER_ERROR + CUDA_ERROR_NO_DEVICE:
    return "the CUDA driver finds no GPU";
  case SNUG_GPU_DRIVER_ERROR + CUDA_ERROR_NO_BINARY_FOR_GPU:
  case SNUG_GPU_DRIVER_ERROR + CUDA_ERROR_INVALID_PTX:
    return "the CUDA driver refuses the code: is the GPU older than the --target it was compiled for?";
  default:
    break;
  }
  if (status > SNUG_GPU_SOLVER_ERROR && status < SNUG_GPU_DRIVER_ERROR)
    return "cuSOLVER failed: set CUSOLVERDN_LOG_LEVEL=1 to see why";
  const char *text = NULL;
  if (status > SNUG_GPU_DRIVER_ERROR && snugDriver.cuGetErrorString)
    snugDriver.cuGetErrorString((CUresult)(status - SNUG_GPU_DRIVER_ERROR), &text);
  return text ? text : "unknown status";
}
