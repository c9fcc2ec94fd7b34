//===- ControlGroup.h - What a container lets this process use ------------===//
//
// Plain C, since every compiled library carries it as well as the compiler.
// `membership` is /proc/self/cgroup and `mount` is /sys/fs/cgroup, except in
// tests. A group's ancestors bound it too. Both versions of groups are read.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// In whole processors, rounded up; 0 if there is none.
int64_t snug_processor_quota(const char *membership, const char *mount);

/// The limit, less what the group holds that the kernel cannot take back, plus as much of `swapBytes` as it may use;
/// INT64_MAX if there is no limit.
int64_t snug_memory_allowance(const char *membership, const char *mount, int64_t swapBytes);

/// The processors in this thread's affinity mask, or the quota of its control group if that is less.
int64_t snug_usable_processors(void);

#ifdef __cplusplus
}
#endif
