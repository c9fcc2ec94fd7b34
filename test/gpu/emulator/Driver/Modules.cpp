//===- Modules.cpp - Modules and launches ---------------------------------===//

#include "Driver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace ptx {

namespace {

constexpr Dim3 kLargestGrid = {0x7fffffff, 65535, 65535}, kLargestBlock = {1024, 1024, 64};
/// From PTX 8.1, the oldest that snug writes.
constexpr uint64_t kMostParameterBytes = 32764;

void checkLimits(const LoadedKernel &loaded, const LaunchShape &shape) {
  const Kernel &kernel = *loaded.code;
  auto require = [&](bool holds, std::string_view limit) {
    if (!holds)
      throw Refusal(CUDA_ERROR_INVALID_VALUE,
                    fmt::format("launch limit: {} with grid ({}), block ({}) and {} bytes of shared memory breaks {}",
                                kernel.name, fmt::join(shape.grid, ","), fmt::join(shape.block, ","),
                                kernel.staticSharedBytes() + shape.dynamicSharedBytes, limit));
  };
  uint64_t threads = 1, parameterBytes = 0;
  for (int axis = 0; axis < 3; ++axis) {
    require(shape.grid[axis] > 0 && shape.grid[axis] <= kLargestGrid[axis], "the grid's limits");
    require(shape.block[axis] > 0 && shape.block[axis] <= kLargestBlock[axis], "the block's limits");
    threads *= shape.block[axis];
  }
  require(threads <= kMostThreadsPerBlock, "the block's limits");
  require(!kernel.maxThreads || threads <= kernel.maxThreads, "its .maxntid");
  require(!kernel.requiredThreads || threads == kernel.requiredThreads, "its .reqntid");
  require(kernel.staticSharedBytes() <= kDefaultSharedLimit &&
              shape.dynamicSharedBytes <= loaded.mostDynamicSharedBytes,
          "the limit on shared memory");
  for (size_t i = 0; i < kernel.parameterCount; ++i)
    parameterBytes += kernel.variables[i].bytes;
  require(parameterBytes <= kMostParameterBytes, "the limit on parameters");
}

} // namespace

KernelLaunch::KernelLaunch(const CUDA_KERNEL_NODE_PARAMS &given, const Context &context)
    : kernel(Driver::get().kernels.at(given.func)), shape{{given.gridDimX, given.gridDimY, given.gridDimZ},
                                                          {given.blockDimX, given.blockDimY, given.blockDimZ},
                                                          given.sharedMemBytes} {
  require(kernel->module->context == context.id, CUDA_ERROR_INVALID_HANDLE, "the kernel belongs to another context");
  require(!given.extra, CUDA_ERROR_NOT_SUPPORTED, "arguments passed in 'extra'");
  checkLimits(*kernel, shape);
  for (size_t i = 0; i < kernel->code->parameterCount; ++i)
    arguments.emplace_back(static_cast<const char *>(given.kernelParams[i]), kernel->code->variables[i].bytes);
}

void KernelLaunch::operator()() const {
  if (kernel->module->isUnloaded)
    throw Fault(fmt::format("{} was unloaded before it ran", kernel->code->name));
  std::vector<const void *> pointers;
  for (const std::string &argument : arguments)
    pointers.push_back(argument.data());
  Driver &driver = Driver::get();
  DeviceMemory::Confinement confinement(driver.memory, kernel->module->context);
  launch(*kernel->code, shape, pointers.data(), driver.memory, driver.counters[kernel->code->name]);
}

} // namespace ptx

using namespace ptx;

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  return inContext([&](Driver &driver) {
    auto module = std::make_shared<LoadedModule>(LoadedModule{.context = driver.context()->id});
    try {
      module->code =
          loadModule(static_cast<const char *>(image), driver.memory, {driver.context()->device, module->context});
    } catch (const Fault &fault) {
      throw Refusal(CUDA_ERROR_INVALID_PTX, fault.what());
    }
    require(module->code.sm <= driver.sm, CUDA_ERROR_INVALID_PTX,
            fmt::format("PTX for sm_{} cannot run on sm_{}", module->code.sm, driver.sm));
    *handle = driver.modules.add(std::move(module));
  });
}
CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned, CUjit_option *, void **) {
  return cuModuleLoadData(handle, image);
}
CUresult cuModuleUnload(CUmodule handle) {
  return inContext([&](Driver &driver) {
    std::shared_ptr<LoadedModule> module = driver.modules.at(handle);
    require(module->context == driver.context()->id, CUDA_ERROR_INVALID_HANDLE, "the module is in another context");
    module->isUnloaded = true;
    for (const auto &[name, address] : module->code.globals)
      driver.memory.release(address);
    std::erase_if(driver.kernels.objects, [&](const auto &entry) { return entry.second->module == module; });
    driver.modules.remove(handle);
  });
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
  return inContext([&](Driver &driver) {
    const std::shared_ptr<LoadedModule> &module = driver.modules.at(handle);
    require(module->code.kernels.contains(name), CUDA_ERROR_NOT_FOUND, fmt::format("no kernel '{}'", name));
    const Kernel &kernel = module->code.kernels[name];
    *function = driver.kernels.add(std::make_shared<LoadedKernel>(
        LoadedKernel{module, &kernel, kDefaultSharedLimit - kernel.staticSharedBytes()}));
  });
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule handle, const char *name) {
  return inContext([&](Driver &driver) {
    auto &globals = driver.modules.at(handle)->code.globals;
    require(globals.contains(name), CUDA_ERROR_NOT_FOUND, "");
    if (address)
      *address = globals[name];
    if (bytes)
      *bytes = driver.memory.regionAt(globals[name]).size;
  });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return inContext([&](Driver &driver) {
    LoadedKernel &kernel = *driver.kernels.at(function);
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "unknown function attribute");
    require(value >= 0 && value + kernel.code->staticSharedBytes() <= driver.mostSharedBytes(),
            CUDA_ERROR_INVALID_VALUE, "launch limit: more shared memory than the device has");
    kernel.mostDynamicSharedBytes = value;
  });
}
CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                        unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream handle, void **arguments,
                        void **extra) {
  return onStream(handle, [&](Stream &stream) {
    stream.enqueue(KernelLaunch({function, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, arguments, extra},
                                *stream.context));
  });
}
