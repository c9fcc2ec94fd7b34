//===- Launches.c - Runs a long sequence of launches from a table ---------===//

#include "Entry.h"

static char *resolve(const SnugContext *context, const int64_t **table) {
  const int64_t address = *(*table)++, base = address & ((1 << SNUG_BASE_BITS) - 1), offset = address >> SNUG_BASE_BITS;
  char *start;
  if (base >= SNUG_IN_OUTPUT) {
    start = (char *)context->outputs[offset] + *(*table)++;
    return base == SNUG_IN_OUTPUT ? start : __builtin_align_up(start, 64);
  }
  __builtin_memcpy(&start, (const char *)context + base * sizeof start, sizeof start);
  return base < SNUG_BASE_ARGUMENTS ? start + offset : ((char **)start)[offset];
}

int64_t snug_run_launches(const SnugContext *context, SnugKernel *const *kernels, const int64_t *table,
                          const int64_t *end, void **slots) {
  SnugLaunch launch = {.slots = slots, .stop = context->stop};
  while (table != end && launch.status == SNUG_OK) {
    SnugKernel *kernel = kernels[*table++];
    const int64_t threads = *table++, count = *table++;
    launch.threads = threads < context->threads ? threads : context->threads;
    launch.workspace = resolve(context, &table);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t slot = 0; slot < count; ++slot)
      slots[slot] = resolve(context, &table);
    if (*launch.stop > 0)
      return SNUG_STOPPED;
    kernel(&launch);
  }
  return launch.status;
}
