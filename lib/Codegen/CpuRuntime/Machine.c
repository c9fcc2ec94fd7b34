//===- Machine.c - What this machine offers: instructions and time -------------===//

#include "Entry.h"
#include "snug/Support/System.h"

#ifdef __x86_64__
#include <cpuid.h>

#define BASELINE __attribute__((target("arch=x86-64")))

BASELINE static int hasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

BASELINE static int queryProcessor(void) {
#ifdef __AVX512F__
  const unsigned wide = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL, savedRegisters = 0xe6;
#else
  const unsigned wide = 0, savedRegisters = 0x06;
#endif
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  if (!hasAll(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE))
    return 0;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if (!hasAll(a, savedRegisters))
    return 0;
  __cpuid_count(7, 0, a, b, c, d);
  return hasAll(b, bit_AVX2 | bit_BMI | bit_BMI2 | wide);
}

BASELINE int32_t snug_cpu_is_supported(void) {
  // Asking takes microseconds in a virtual machine, so the answer is kept.
  static int32_t supported;
  if (!__atomic_load_n(&supported, __ATOMIC_RELAXED))
    __atomic_store_n(&supported, queryProcessor(), __ATOMIC_RELAXED);
  return __atomic_load_n(&supported, __ATOMIC_RELAXED);
}
#else
int32_t snug_cpu_is_supported(void) { return 1; }
#endif

int64_t snug_nanoseconds(void) {
  Time now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.seconds * 1000000000 + now.nanoseconds;
}
