//===- ForXla.cpp - The further calls that XLA's CUDA plug-in makes -------===//
//
// With these, JAX itself runs on the emulator.
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <cstring>

using namespace ptx;

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *flags, int *active) {
  return call([&](Driver &) { *flags = *active = 0; });
}
CUresult cuDevicePrimaryCtxSetFlags(CUdevice, unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) {
  return call([&](Driver &) { std::snprintf(id, length, "ffff:%02x:00.0", device); });
}
CUresult cuDeviceGetUuid(CUuuid *id, CUdevice device) {
  return call([&](Driver &) { *id = {{char(device + 1)}}; });
}
CUresult cuDeviceCanAccessPeer(int *can, CUdevice, CUdevice) {
  return call([&](Driver &) { *can = 0; });
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return call([&](Driver &) { *least = *greatest = 0; });
}
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }
CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }
/// Nothing else would ever make the stream reach it.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  CUresult status = call([&](Driver &driver) { driver.streams.at(stream)->finish(); });
  function(data);
  return status;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes, CUstream stream) {
  return cuMemcpyDtoDAsync(to, from, bytes, stream);
}
CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
  constexpr size_t kPage = 4096;
  return posix_memalign(address, kPage, bytes) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuMemFreeHost(void *address) {
  std::free(address);
  return CUDA_SUCCESS;
}

// Here a reserved range holds the bytes, and what is mapped to it only counts as used.

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *, CUmemAllocationGranularity_flags) {
  *bytes = 1;
  return CUDA_SUCCESS;
}
CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  return inContext([&](Driver &driver) {
    *address = driver.memory.allocate("XLA's memory", bytes, {driver.context()->device, driver.context()->id});
    driver.memory.usedBytes(driver.context()->device) -= bytes;
  });
}
CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return inContext([&](Driver &driver) {
    driver.finish(*driver.context());
    driver.memory.usedBytes(driver.context()->device) += bytes;
    driver.memory.release(address);
  });
}
/// The handle is the size.
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *,
                     unsigned long long) {
  return inContext([&](Driver &driver) {
    uint64_t &used = driver.memory.usedBytes(driver.context()->device);
    require(used + bytes <= driver.bytesPerDevice, CUDA_ERROR_OUT_OF_MEMORY, "");
    used += *handle = bytes;
  });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return inContext([&](Driver &driver) { driver.memory.usedBytes(driver.context()->device) -= handle; });
}
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) {
  return CUDA_SUCCESS;
}
CUresult cuMemUnmap(CUdeviceptr, size_t) { return CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc *, size_t) { return CUDA_SUCCESS; }

/// XLA is given an assembler that hands its PTX back.
CUresult cuModuleLoadFatBinary(CUmodule *module, const void *text) { return cuModuleLoadData(module, text); }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  return call([&](Driver &driver) {
    const Kernel &kernel = *driver.kernels.at(function)->code;
    *value = attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? int(kernel.staticSharedBytes()) : 0;
  });
}
