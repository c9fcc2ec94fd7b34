//===- Driver.cpp - What every entry point of the stand-in driver does ----===//

#include "Driver.h"

#include <fmt/format.h>

#include <algorithm>

namespace ptx {

namespace {

uint64_t setting(const char *name, uint64_t otherwise) {
  const char *text = std::getenv(name);
  return text ? std::strtoull(text, nullptr, 10) : otherwise;
}

CUresult callOn(CUstream stream, const std::function<void(Driver &)> &body, Caller caller) {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  if (!driver.isInitialised)
    return CUDA_ERROR_NOT_INITIALIZED;
  std::string_view name = caller.function_name();
  name = name.substr(0, name.find('('));
  name = name.substr(name.rfind(' ') + 1);
  if (driver.trace.is_open())
    driver.trace << name << ' ' << reinterpret_cast<uintptr_t>(stream) << '\n' << std::flush;
  if (const char *refused = std::getenv("SNUG_EMULATOR_REFUSE"); refused && name == refused)
    return CUDA_ERROR_NOT_SUPPORTED;
  try {
    body(driver);
    return CUDA_SUCCESS;
  } catch (const Refusal &refusal) {
    if (*refusal.what())
      complain(Fault(fmt::format("{}: {}", name, refusal.what())));
    return refusal.status;
  } catch (const Fault &fault) {
    complain(fault);
    return CUDA_ERROR_INVALID_VALUE;
  } catch (const std::bad_alloc &) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

std::function<void(Driver &)> checkingContext(const std::function<void(Driver &)> &body) {
  return [&body](Driver &driver) {
    std::shared_ptr<Context> context = driver.context();
    require(!context->stickyError, context->stickyError, "");
    body(driver);
    require(!context->stickyError, context->stickyError, "");
  };
}

} // namespace

thread_local std::vector<CUcontext> contextStack;

Driver::Driver()
    : sm(int(setting("SNUG_EMULATOR_SM", 120))), deviceCount(int(setting("SNUG_EMULATOR_DEVICES", 1))),
      version(int(setting("SNUG_EMULATOR_VERSION", CUDA_VERSION))),
      bytesPerDevice(setting("SNUG_EMULATOR_MEMORY", 16ULL << 30)) {
  if (const char *path = std::getenv("SNUG_EMULATOR_TRACE"))
    trace.open(path, std::ios::app);
}

Driver &Driver::get() {
  // Never destroyed, since a library may unload its module while the process exits.
  static Driver *driver = new Driver;
  return *driver;
}

const std::shared_ptr<Context> &Driver::context() const {
  require(!contextStack.empty(), CUDA_ERROR_INVALID_CONTEXT, "the thread has no context");
  auto found = contexts.objects.find(contextStack.back());
  require(found != contexts.objects.end() && found->second->id, CUDA_ERROR_CONTEXT_IS_DESTROYED, "");
  return found->second;
}

Stream &Driver::stream(CUstream handle) const {
  Stream &found = !handle || handle == CU_STREAM_LEGACY ? *context()->legacyStream : *streams.at(handle);
  require(found.context == context(), CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
  return found;
}

void Driver::finish(const Context &context) const {
  for (const auto &[handle, stream] : streams.objects)
    if (stream->context.get() == &context)
      stream->finish();
  context.legacyStream->finish();
}

uint64_t Driver::mostSharedBytes() const {
  uint64_t kibibytes = sm < 80 ? 64 : sm == 80 || sm == 87 ? 163 : sm >= 90 && sm < 120 ? 227 : 99;
  return kibibytes * 1024;
}

void Driver::writeStatistics() const {
  const char *path = std::getenv("SNUG_EMULATOR_STATS");
  if (!path)
    return;
  std::ofstream file(path);
  for (const auto &[name, count] : counters)
    file << fmt::format(R"({{"kernel": "{}", "launches": {}, "warp_instructions": {}, "bytes_read": {}, )"
                        R"("bytes_written": {}, "sectors": {}, "shared_phases": {}, "bank_conflicts": {}}})"
                        "\n",
                        name, count.launches, count.warpInstructions, count.globalBytesRead, count.globalBytesWritten,
                        count.globalSectors, count.sharedPhases, count.bankConflicts);
}

void complain(const Fault &fault) { fmt::print(stderr, "emulator: {}\n", fault.what()); }

CUresult call(const std::function<void(Driver &)> &body, Caller caller) { return callOn(nullptr, body, caller); }

CUresult inContext(const std::function<void(Driver &)> &body, Caller caller) {
  return callOn(nullptr, checkingContext(body), caller);
}

CUresult onStream(CUstream stream, const std::function<void(Stream &)> &body, Caller caller) {
  return callOn(stream, checkingContext([&](Driver &driver) { body(driver.stream(stream)); }), caller);
}

} // namespace ptx

using namespace ptx;

namespace {

struct Status {
  CUresult status;
  const char *name, *text;
};

#define STATUS(name, text) {name, #name, text}
constexpr Status kStatuses[] = {
    STATUS(CUDA_SUCCESS, "no error"),
    STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    STATUS(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    STATUS(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    STATUS(CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"),
    STATUS(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    STATUS(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    STATUS(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
};
#undef STATUS

CUresult describe(CUresult status, const char *Status::*field, const char **text) {
  const Status *found = std::ranges::find(kStatuses, status, &Status::status);
  *text = found == std::end(kStatuses) ? nullptr : found->*field;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuInit(unsigned flags) {
  std::lock_guard lock(Driver::get().mutex);
  Driver::get().isInitialised |= flags == 0;
  return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDriverGetVersion(int *version) {
  *version = Driver::get().version;
  return CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult status, const char **name) { return describe(status, &Status::name, name); }
CUresult cuGetErrorString(CUresult status, const char **text) { return describe(status, &Status::text, text); }

/// Not CUDA's: lets a test see that nothing is left behind.
extern "C" uint64_t cuEmulatorLiveObjects() {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  return driver.memory.allocationCount() + driver.modules.objects.size() + driver.streams.objects.size() +
         driver.events.objects.size() + driver.graphs.objects.size() + driver.execs.objects.size();
}
