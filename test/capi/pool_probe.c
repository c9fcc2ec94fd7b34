//===- pool_probe.c - Prints what the thread pool does in one situation ---===//

#include "Entry.h"

#include "snug/Support/ControlGroup.h"

#include <fenv.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static atomic_int arrived, roundingUpward;

/// Returns only if another thread runs the other task.
static void meet(SnugLaunch *launch, void *context, int64_t task, int64_t worker) {
  roundingUpward += (volatile float){1} + (volatile float){0x1p-30F} > 1;
  for (++arrived; arrived < 2;)
    sched_yield();
}

static void runOnTwoThreads(void) {
  arrived = 0;
  SnugLaunch launch = {.threads = snug_start_threads(2, 2)};
  snug_parallel_for(&launch, meet, NULL, 2);
}

static long measure(const char *situation) {
  if (strcmp(situation, "threads") == 0)
    return snug_start_threads(0, 8);
  if (strcmp(situation, "quota") == 0)
    return snug_processor_quota("membership", "groups");
  if (strcmp(situation, "memory") == 0)
    return snug_memory_allowance("membership", "groups", /*swapBytes=*/50);
  runOnTwoThreads();
  if (strcmp(situation, "rounding") == 0) {
    fesetround(FE_UPWARD);
    runOnTwoThreads();
    return roundingUpward;
  }
  if (strcmp(situation, "idle") == 0) {
    usleep(50000);
    const clock_t before = clock();
    usleep(300000);
    return (clock() - before) * 1000 / CLOCKS_PER_SEC;
  }
  if (fork() == 0) {
    alarm(30);
    runOnTwoThreads();
    _exit(0);
  }
  int status = -1;
  wait(&status);
  runOnTwoThreads();
  return status;
}

int main(int count, char **arguments) {
  alarm(60);
  printf("%ld\n", measure(arguments[1]));
}
