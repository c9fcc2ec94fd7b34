//===- Allocations.cpp - Device memory and copies -------------------------===//

#include "Driver.h"

#include <cstring>

using namespace ptx;

namespace {

DeviceMemory &memory() { return Driver::get().memory; }

uint64_t freeBytes(Driver &driver) {
  return driver.bytesPerDevice - std::min(driver.bytesPerDevice, memory().usedBytes(driver.context()->device));
}

/// The host's bytes are taken at once, as those of pageable memory are.
Work upload(CUdeviceptr to, std::string bytes) {
  return [to, bytes = std::move(bytes)] {
    if (!bytes.empty())
      memory().regionAt(to).upload(DeviceMemory::offsetOf(to), bytes.data(), bytes.size(), memory().tick());
  };
}

Work download(void *to, CUdeviceptr from, size_t bytes) {
  return [=] {
    if (bytes)
      memory().regionAt(from).download(DeviceMemory::offsetOf(from), to, bytes);
  };
}

Work copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return [=] {
    if (bytes)
      memory().regionAt(to).copyFrom(memory().regionAt(from), DeviceMemory::offsetOf(from), DeviceMemory::offsetOf(to),
                                     bytes, memory().tick());
  };
}

template <typename T> Work fill(CUdeviceptr to, T value, size_t count) {
  std::vector<T> values(count, value);
  return upload(to, {reinterpret_cast<const char *>(values.data()), count * sizeof(T)});
}

CUresult enqueue(CUstream handle, Work work, Caller caller = Caller::current()) {
  return onStream(handle, [&](Stream &stream) { stream.enqueue(std::move(work)); }, caller);
}

/// After all work on the legacy stream.
CUresult runNow(const Work &work, Caller caller = Caller::current()) {
  auto run = [&](Stream &stream) {
    stream.enqueue([] {});
    stream.finish();
    if (!stream.context->stickyError)
      work();
  };
  return onStream(nullptr, run, caller);
}

} // namespace

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return inContext([&](Driver &driver) {
    *total = driver.bytesPerDevice;
    *free = freeBytes(driver);
  });
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return inContext([&](Driver &driver) {
    require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    require(bytes <= freeBytes(driver), CUDA_ERROR_OUT_OF_MEMORY, "");
    *address = memory().allocate("an allocation", bytes, {driver.context()->device, driver.context()->id});
  });
}
/// Does not wait, though a real driver often does: work that still needs the memory then fails.
CUresult cuMemFree(CUdeviceptr address) {
  return inContext([&](Driver &) { memory().release(address); });
}
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([&](Driver &) {
    require(memory().isAllocated(address), CUDA_ERROR_INVALID_VALUE, "");
    if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
      *static_cast<unsigned long long *>(value) = address >> kGlobalOffsetBits;
    else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *static_cast<int *>(value) = memory().ownerOf(address).device;
    else if (attribute == CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES)
      *static_cast<int *>(value) = CU_MEM_HANDLE_TYPE_NONE;
    else
      throw Refusal(CUDA_ERROR_NOT_SUPPORTED, "unknown pointer attribute " + std::to_string(attribute));
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return runNow(upload(to, {static_cast<const char *>(from), bytes}));
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) { return runNow(download(to, from, bytes)); }
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return enqueue(nullptr, copy(to, from, bytes));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  return enqueue(stream, upload(to, {static_cast<const char *>(from), bytes}));
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enqueue(stream, download(to, from, bytes));
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enqueue(stream, copy(to, from, bytes));
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return enqueue(stream, fill(to, value, count));
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return enqueue(stream, fill(to, value, count));
}
