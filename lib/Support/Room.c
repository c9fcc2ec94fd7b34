//===- Room.c - How much memory this process can still get ----------------===//

#include "snug/Support/Room.h"

#include "snug/Support/ControlGroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// From a line such as "MemTotal:  1024 kB".
static int64_t bytesIn(const char *path, const char *key, int64_t otherwise) {
  FILE *file = fopen(path, "re");
  if (!file)
    return otherwise;
  int64_t bytes = otherwise;
  for (char line[256]; fgets(line, sizeof line, file);)
    if (strncmp(line, key, strlen(key)) == 0)
      bytes = 1024 * strtoll(line + strlen(key), NULL, 10);
  fclose(file);
  return bytes;
}

static int64_t leftUnder(int resource, const char *key) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > INT64_MAX)
    return INT64_MAX;
  int64_t cap = (int64_t)limit.rlim_cur;
  return cap - least(cap, bytesIn("/proc/self/status", key, 0));
}

static int64_t allowance(int64_t swapBytes) {
  return snug_memory_allowance("/proc/self/cgroup", "/sys/fs/cgroup", swapBytes);
}

SnugRoom snug_host_room(void) {
  const int64_t unknown = INT64_MAX / 4, swap = bytesIn("/proc/meminfo", "SwapTotal:", 0);
  const int64_t own = least(leftUnder(RLIMIT_AS, "VmSize:"), leftUnder(RLIMIT_DATA, "VmData:"));
  const int64_t inGroup = allowance(0);
  return (SnugRoom){
      least(least(own, inGroup), bytesIn("/proc/meminfo", "MemAvailable:", unknown)),
      least(least(own, swap ? allowance(swap) : inGroup), bytesIn("/proc/meminfo", "MemTotal:", unknown) + swap)};
}
