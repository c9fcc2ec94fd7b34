//===- Progress.cpp - Shows a terminal that a long compile is alive -------===//

#include "Progress.h"

#include "snug/Support/OutputFile.h"
#include "snug/Support/Phase.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include <unistd.h>

namespace snug {
namespace {

constexpr std::chrono::milliseconds kPatience{2000}, kRefresh{250};

void paint(std::stop_token stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  Stopwatch stopwatch;
  size_t width = 0;
  for (auto delay = kPatience; !never.wait_for(lock, stop, delay, [&] { return stop.stop_requested(); });
       delay = kRefresh) {
    const char *phase = Phase::current();
    std::string line = fmt::format("snug: {} ({:.0f} s)", phase ? phase : "working", stopwatch.seconds());
    width = std::max(width, line.size());
    writeAll(STDERR_FILENO, fmt::format("\r{:{}}", line, width));
  }
  if (width)
    writeAll(STDERR_FILENO, fmt::format("\r{:{}}\r", "", width));
}

} // namespace

Progress::Progress(bool always) {
  if (always || isatty(STDERR_FILENO))
    painter = std::jthread(paint);
}

} // namespace snug
