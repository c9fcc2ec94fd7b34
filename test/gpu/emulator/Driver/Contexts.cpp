//===- Contexts.cpp - Devices and their contexts --------------------------===//

#include "Driver.h"

using namespace ptx;

namespace {

CUresult onDevice(CUdevice device, const std::function<void(Driver &)> &body, Caller caller = Caller::current()) {
  return device >= 0 && device < Driver::get().deviceCount ? call(body, caller) : CUDA_ERROR_INVALID_DEVICE;
}

void start(const std::shared_ptr<Context> &context) {
  static uint64_t lastId = 0;
  context->id = ++lastId;
  context->legacyStream = std::make_shared<Stream>(context, false);
}

void destroy(Driver &driver, Context &context) {
  if (!context.id)
    return;
  driver.finish(context);
  driver.memory.releaseAllOf(context.id);
  std::erase_if(driver.modules.objects, [&](const auto &entry) { return entry.second->context == context.id; });
  std::erase_if(driver.kernels.objects, [&](const auto &entry) { return entry.second->module->context == context.id; });
  std::erase_if(driver.streams.objects, [&](const auto &entry) { return entry.second->context.get() == &context; });
  context = {context.device};
}

CUcontext primaryContext(Driver &driver, CUdevice device) {
  static std::map<CUdevice, CUcontext> primaries;
  if (!primaries.contains(device))
    primaries[device] = driver.contexts.add(std::make_shared<Context>(Context{device}));
  return primaries[device];
}

int attributeOf(const Driver &driver, CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return driver.sm / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return driver.sm % 10;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
  case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    return 1;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return kMostThreadsPerBlock;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return kDefaultSharedLimit;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return int(driver.mostSharedBytes());
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return kWarpSize;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return kMostThreadsPerBlock;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return INT32_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return UINT16_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
  // XLA's cost model divides by these.
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    return 1 << 16;
  default:
    // It has no other optional feature.
    return 0;
  }
}

} // namespace

CUresult cuDeviceGetCount(int *count) {
  return call([&](Driver &driver) { *count = driver.deviceCount; });
}
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return onDevice(ordinal, [&](Driver &) { *device = ordinal; });
}
CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return onDevice(device, [&](Driver &) { std::snprintf(name, length, "PTX emulator"); });
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return onDevice(device, [&](Driver &driver) { *value = attributeOf(driver, attribute); });
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return onDevice(device, [&](Driver &driver) { *bytes = driver.bytesPerDevice; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
  return onDevice(device, [&](Driver &driver) {
    *handle = primaryContext(driver, device);
    if (!driver.contexts.at(*handle)->id)
      start(driver.contexts.at(*handle));
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return onDevice(device, [](Driver &) {});
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return onDevice(device,
                  [&](Driver &driver) { destroy(driver, *driver.contexts.at(primaryContext(driver, device))); });
}
CUresult cuCtxCreate(CUcontext *handle, CUctxCreateParams *, unsigned, CUdevice device) {
  return onDevice(device, [&](Driver &driver) {
    contextStack.push_back(*handle = driver.contexts.add(std::make_shared<Context>(Context{device})));
    start(driver.contexts.at(*handle));
  });
}
CUresult cuCtxDestroy(CUcontext handle) {
  return call([&](Driver &driver) {
    destroy(driver, *driver.contexts.at(handle));
    driver.contexts.remove(handle);
    if (!contextStack.empty() && contextStack.back() == handle)
      contextStack.pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
  return call([&](Driver &) { *handle = contextStack.empty() ? nullptr : contextStack.back(); });
}
CUresult cuCtxSetCurrent(CUcontext handle) {
  return call([&](Driver &driver) {
    if (!contextStack.empty())
      contextStack.pop_back();
    if (handle && driver.contexts.at(handle))
      contextStack.push_back(handle);
  });
}
CUresult cuCtxPushCurrent(CUcontext handle) {
  return call([&](Driver &driver) {
    driver.contexts.at(handle);
    contextStack.push_back(handle);
  });
}
CUresult cuCtxPopCurrent(CUcontext *handle) {
  return call([&](Driver &) {
    require(!contextStack.empty(), CUDA_ERROR_INVALID_CONTEXT, "the thread has no context");
    if (handle)
      *handle = contextStack.back();
    contextStack.pop_back();
  });
}
CUresult cuCtxGetDevice(CUdevice *device) {
  return call([&](Driver &driver) { *device = driver.context()->device; });
}
CUresult cuCtxGetId(CUcontext handle, unsigned long long *id) {
  return call([&](Driver &driver) {
    *id = (handle ? driver.contexts.at(handle) : driver.context())->id;
    require(*id, CUDA_ERROR_CONTEXT_IS_DESTROYED, "");
  });
}
CUresult cuCtxSynchronize() {
  return inContext([](Driver &driver) {
    for (const auto &[handle, stream] : driver.streams.objects)
      require(!stream->capture || stream->context != driver.context(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
              "a stream of the context is being captured");
    driver.finish(*driver.context());
    driver.writeStatistics();
  });
}
