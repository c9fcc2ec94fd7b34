//===- PoolSharing.c - How a library finds the pool that others use -------===//
//
// Libraries are loaded privately, and in any order unloaded, so no symbol of one
// can serve the rest. Each has an ELF note that says where its `snug_pool` lies.
// The first maps the pool, and the last unmaps it.
//
//===----------------------------------------------------------------------===//

#include "Entry.h"
#include "Pool.h"
#include "snug/Support/System.h"

__attribute__((used, visibility("hidden"))) Pool *snug_pool;

typedef struct Note {
  uint32_t nameBytes, descriptionBytes, type;
  char name[8];
  int32_t offsetToPool;
} Note;

SNUG_BASELINE static Pool *poolAmong(const char *notes, const ProgramHeader *segment) {
  const uintptr_t unit = segment->alignment == 8 ? 8 : 4;
  for (uintptr_t at = 0; at + sizeof(Note) <= segment->memoryBytes;) {
    const Note *note = (const Note *)(notes + at);
    if (note->type == POOL_VERSION && note->nameBytes == sizeof "snug" &&
        strncmp(note->name, "snug", sizeof "snug") == 0) {
      Pool *pool = *(Pool *const *)((const char *)&note->offsetToPool + note->offsetToPool);
      if (pool)
        return pool;
    }
    at = __builtin_align_up(at + offsetof(Note, name) + note->nameBytes, unit);
    at = __builtin_align_up(at + note->descriptionBytes, unit);
  }
  return NULL;
}

SNUG_BASELINE static int findPool(LoadedObject *object, size_t bytes, void *unused) {
  for (int number = 0; number < object->segmentCount && !snug_pool; ++number) {
    const ProgramHeader *segment = &object->segments[number];
    if (segment->type == PT_NOTE)
      snug_pool = poolAmong((const char *)(object->base + segment->address), segment);
  }
  return snug_pool != NULL;
}

SNUG_BASELINE __attribute__((constructor)) static void joinPool(void) {
  __asm__(".pushsection .note.snug, \"a\", %%note; .balign 4\n"
          ".long 5, 4, %c0; .asciz \"snug\"; .balign 4; .long snug_pool - .\n"
          ".popsection" ::"i"(POOL_VERSION));
  if (!dl_iterate_phdr(findPool, NULL)) {
    void *pages = mmap(NULL, sizeof(Pool), PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS, -1, 0);
    if ((intptr_t)pages == -1)
      return;
    snug_pool = pages;
  }
  atomic_fetch_add(&snug_pool->libraries, 1);
}

SNUG_BASELINE void snug_leave_pool(void) {
  Pool *pool = snug_pool;
  snug_pool = NULL;
  if (atomic_fetch_sub(&pool->libraries, 1) == 1)
    munmap(pool, sizeof(Pool));
}
