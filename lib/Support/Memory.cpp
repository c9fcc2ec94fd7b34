//===- Memory.cpp - How much memory this process can still get ------------===//

#include "snug/Support/Memory.h"

#include "snug/Support/ControlGroup.h"

#include <algorithm>
#include <sys/sysinfo.h>

namespace snug {

int64_t obtainableBytes() {
  struct sysinfo info{};
  int64_t machine = sysinfo(&info) == 0 ? int64_t(info.totalram + info.totalswap) * info.mem_unit : INT64_MAX;
  return std::min(
      machine, snug_memory_allowance("/proc/self/cgroup", "/sys/fs/cgroup", int64_t(info.totalswap) * info.mem_unit));
}

} // namespace snug
