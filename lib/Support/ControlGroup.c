//===- ControlGroup.c - Reads the limits of control groups ----------------===//

#include "snug/Support/ControlGroup.h"

#include "snug/Support/System.h"

/// A line of the membership file holds one path, of at most 4,096 bytes.
enum { MAX_LINE = 4352, CHUNK_BYTES = 512 };

typedef struct LineReader {
  int file;
  long next, end;
  char chunk[CHUNK_BYTES];
} LineReader;

/// Returns 0, and closes the file, at its end. A file that could not be opened has no lines.
static int readLine(LineReader *reader, char line[static MAX_LINE]) {
  size_t length = 0;
  while (reader->file >= 0) {
    if (reader->next == reader->end) {
      reader->next = 0;
      reader->end = read(reader->file, reader->chunk, CHUNK_BYTES);
    }
    if (reader->end <= 0) {
      close(reader->file);
      reader->file = -1;
    } else if (reader->chunk[reader->next++] == '\n') {
      break;
    } else if (length + 1 < MAX_LINE) {
      line[length++] = reader->chunk[reader->next - 1];
    }
  }
  line[length] = 0;
  return reader->file >= 0 || length > 0;
}

/// The number at `position` after `key`, on a line that starts with it; or -1, as for "max".
static int64_t readNumber(const char *folder, const char *name, const char *key, int position) {
  char line[MAX_LINE];
  snprintf(line, sizeof line, "%s/%s", folder, name);
  int64_t found = -1;
  for (LineReader reader = {open(line, OPEN_READ_ONLY_CLOSE_ON_EXEC)}; readLine(&reader, line);) {
    if (strncmp(line, key, strlen(key)) != 0)
      continue;
    char *start = line + strlen(key), *end = start;
    for (int field = 0; field <= position; ++field)
      found = strtol(start = end, &end, 10);
    found = end > start ? found : -1;
  }
  return found;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/// What one group's folder allows; INT64_MAX for anything.
typedef int64_t LimitReader(const char *folder, int64_t argument);

static int64_t leastAlongPath(const char *mount, const char *hierarchy, const char *path, LimitReader *limitOf,
                              int64_t argument) {
  char folder[MAX_LINE];
  const int root = snprintf(folder, sizeof folder, "%s/%s", mount, hierarchy);
  snprintf(folder, sizeof folder, "%s/%s%s/", mount, hierarchy, path);
  int64_t limit = INT64_MAX;
  for (char *end = strrchr(folder, '/'); end && end >= folder + root; end = strrchr(folder, '/')) {
    *end = 0;
    limit = least(limit, limitOf(folder, argument));
  }
  return limit;
}

static int listsController(const char *list, const char *controller) {
  const size_t length = strlen(controller);
  for (const char *at = strstr(list, controller); at; at = strstr(at + 1, controller))
    if ((at == list || at[-1] == ',') && (at[length] == 0 || at[length] == ','))
      return 1;
  return 0;
}

/// A line is "number:controllers:path". Version 2 names no controller; version 1 mounts each under its own name, or
/// under the whole list.
static int64_t leastLimit(const char *membership, const char *mount, const char *controller, LimitReader *limitOf,
                          int64_t argument) {
  char line[MAX_LINE];
  int64_t limit = INT64_MAX;
  for (LineReader reader = {open(membership, OPEN_READ_ONLY_CLOSE_ON_EXEC)}; readLine(&reader, line);) {
    char *list = strchr(line, ':'), *path = list ? strchr(++list, ':') : NULL;
    if (!path)
      continue;
    *path++ = 0;
    if (*list && !listsController(list, controller))
      continue;
    limit = least(limit, leastAlongPath(mount, list, path, limitOf, argument));
    if (*list)
      limit = least(limit, leastAlongPath(mount, controller, path, limitOf, argument));
  }
  return limit;
}

static int64_t processorsFor(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

static int64_t processorsIn(const char *folder, int64_t unused) {
  return least(
      processorsFor(readNumber(folder, "cpu.max", "", 0), readNumber(folder, "cpu.max", "", 1)),
      processorsFor(readNumber(folder, "cpu.cfs_quota_us", "", 0), readNumber(folder, "cpu.cfs_period_us", "", 0)));
}

static int64_t atLeastZero(int64_t number) { return number < 0 ? 0 : number; }

static int64_t bytesLeftIn(const char *folder, int64_t swapBytes) {
  int64_t limit = readNumber(folder, "memory.max", "", 0), held = readNumber(folder, "memory.stat", "anon ", 0);
  int64_t swapLimit = readNumber(folder, "memory.swap.max", "", 0);
  if (limit < 0) {
    limit = readNumber(folder, "memory.limit_in_bytes", "", 0);
    held = readNumber(folder, "memory.stat", "total_rss ", 0);
    const int64_t withSwap = readNumber(folder, "memory.memsw.limit_in_bytes", "", 0);
    swapLimit = withSwap < 0 ? -1 : withSwap - limit;
  }
  // Version 1 spells "no limit" as a number near INT64_MAX.
  if (limit < 0 || limit > INT64_MAX / 2)
    return INT64_MAX;
  return atLeastZero(limit - atLeastZero(held)) + (swapLimit < 0 ? swapBytes : least(swapLimit, swapBytes));
}

int64_t snug_processor_quota(const char *membership, const char *mount) {
  const int64_t quota = leastLimit(membership, mount, "cpu", processorsIn, 0);
  return quota == INT64_MAX ? 0 : quota;
}

int64_t snug_memory_allowance(const char *membership, const char *mount, int64_t swapBytes) {
  return leastLimit(membership, mount, "memory", bytesLeftIn, swapBytes);
}

int64_t snug_usable_processors(void) {
  static int64_t quota;
  if (!__atomic_load_n(&quota, __ATOMIC_RELAXED))
    __atomic_store_n(&quota, leastLimit("/proc/self/cgroup", "/sys/fs/cgroup", "cpu", processorsIn, 0),
                     __ATOMIC_RELAXED);

  BitSet mask = {{0}};
  int64_t count = 0;
  // The call fails only on a machine with more processors than the mask has bits.
  if (sched_getaffinity(0, sizeof mask, &mask) != 0)
    count = 8 * sizeof mask;
  for (size_t word = 0; word < sizeof mask.words / sizeof *mask.words; ++word)
    count += __builtin_popcountll(mask.words[word]);
  return least(__atomic_load_n(&quota, __ATOMIC_RELAXED), count);
}
