//===- Streams.cpp - Streams and events -----------------------------------===//

#include "Driver.h"

namespace ptx {

/// A real stream has a bounded queue too.
constexpr size_t kMostPending = 1024;

void Stream::enqueue(Work work) {
  if (capture)
    return addCapturedWork(*capture, std::move(work));
  std::vector<Work> waits;
  if (waitsForLegacy)
    waits.push_back(context->legacyStream->marker());
  if (this == context->legacyStream.get())
    for (const auto &[handle, other] : Driver::get().streams.objects)
      if (other->context == context && other->waitsForLegacy)
        waits.push_back(other->marker());
  pending.emplace_back([waits = std::move(waits), work = std::move(work)] {
    for (const Work &wait : waits)
      wait();
    work();
  });
  ++queued;
  if (pending.size() > kMostPending)
    finish();
}

void Stream::runUpTo(uint64_t count) {
  while (queued - pending.size() < count) {
    Work work = std::move(pending.front());
    pending.pop_front();
    if (context->stickyError)
      continue;
    try {
      work();
    } catch (const Fault &fault) {
      complain(fault);
      context->stickyError = CUDA_ERROR_LAUNCH_FAILED;
    }
  }
}

Work Stream::marker() {
  return [self = shared_from_this(), count = queued] { self->runUpTo(count); };
}

} // namespace ptx

using namespace ptx;

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return inContext([&](Driver &driver) {
    *stream = driver.streams.add(std::make_shared<Stream>(driver.context(), !(flags & CU_STREAM_NON_BLOCKING)));
  });
}
CUresult cuStreamDestroy(CUstream stream) {
  return call([&](Driver &driver) {
    driver.streams.at(stream)->finish();
    driver.streams.remove(stream);
  });
}
CUresult cuStreamSynchronize(CUstream handle) {
  return onStream(handle, [](Stream &stream) {
    require(!stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    stream.enqueue([] {});
    stream.finish();
    Driver::get().writeStatistics();
  });
}
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  return onStream(handle, [&](Stream &stream) { stream.enqueue(*Driver::get().events.at(event)); });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  return inContext([&](Driver &driver) { *event = driver.events.add(std::make_shared<Work>([] {})); });
}
CUresult cuEventDestroy(CUevent event) {
  return call([&](Driver &driver) { driver.events.remove(event); });
}
CUresult cuEventRecord(CUevent event, CUstream handle) {
  return onStream(handle, [&](Stream &stream) {
    require(!stream.capture, CUDA_ERROR_NOT_SUPPORTED, "the emulator cannot capture an event");
    stream.enqueue([] {});
    *Driver::get().events.at(event) = stream.marker();
  });
}
CUresult cuEventSynchronize(CUevent event) {
  return call([&](Driver &driver) { (*driver.events.at(event))(); });
}
