//===- Room.h - How much memory this process can still get ----------------===//
//
// Plain C, since the Python package loads it too.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SnugRoom {
  /// What can be had now, with nothing pushed out to swap.
  int64_t freeBytes;
  /// Past this an allocation fails, or the kernel kills the process.
  int64_t mostBytes;
} SnugRoom;

/// Within the machine, the control group, and the process's limits on its address space and data.
SnugRoom snug_host_room(void);

#ifdef __cplusplus
}
#endif
