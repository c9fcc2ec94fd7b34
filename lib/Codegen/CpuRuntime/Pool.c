//===- Pool.c - A small persistent pool of threads ------------------------===//
//
// Each worker starts on its own share of a job's tasks, so that it meets the
// same data in one kernel after another, and then takes from the other shares.
// The caller is worker 0. It waits only for workers that have joined the job,
// so one that is asleep, descheduled or lost in a `fork` delays nothing.
// A caller that finds the pool busy runs its tasks alone.
//
//===----------------------------------------------------------------------===//

#include "Entry.h"
#include "snug/Support/ControlGroup.h"
#include "snug/Support/System.h"

#include <stdatomic.h>
#include <stdbool.h>

enum {
  MAX_WORKERS = 256,
  /// Two cache lines, because processors fetch them in pairs.
  APART = 128,
  /// Waking a thread takes tens of microseconds, so a worker waits a few times that long for the next kernel.
  SPIN_NANOSECONDS = 200000,
  SPINS_PER_CLOCK_READ = 64,
};

/// `Pool::gate` counts the workers inside a job in its low bits, and numbers the jobs in its high bits.
enum { GATE_OPEN = 1 << 10, GATE_INSIDE = GATE_OPEN - 1, GATE_JOB = 2 * GATE_OPEN };

typedef struct Job {
  SnugLaunch *launch;
  SnugTask *function;
  void *context;
  int64_t tasks, workers;
  uint64_t floatMode;
} Job;

static struct Pool {
  _Alignas(APART) atomic_uint gate;
  atomic_int sleepers;
  /// Workers from this number on have no part in the newest job, and go to sleep.
  atomic_int wanted;
  Job job;

  _Alignas(APART) atomic_bool busy, stopping;
  atomic_int process;
  int64_t started;
  uintptr_t threads[MAX_WORKERS];

  struct {
    _Alignas(APART) atomic_long next;
  } shares[MAX_WORKERS];
} pool;

#ifdef __x86_64__
static void relax(void) { __builtin_ia32_pause(); }
static uint64_t floatMode(void) { return __builtin_ia32_stmxcsr(); }
static void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#else
static void relax(void) { __builtin_arm_yield(); }
static uint64_t floatMode(void) { return __builtin_arm_rsr64("fpcr"); }
static void setFloatMode(uint64_t mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t shareStart(const Job *job, int64_t share) { return job->tasks * share / job->workers; }

static void runTasks(const Job *job, int64_t worker) {
  for (int64_t step = 0; step < job->workers; ++step) {
    const int64_t share = (worker + step) % job->workers, end = shareStart(job, share + 1);
    atomic_long *next = &pool.shares[share].next;
    while (atomic_load_explicit(next, memory_order_relaxed) < end) {
      const int64_t task = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
      if (task < end)
        job->function(job->launch, job->context, task, worker);
    }
  }
}

static void wakeSleepers(void) { syscall(FUTEX_SYSTEM_CALL, &pool.gate, FUTEX_WAKE_PRIVATE, MAX_WORKERS); }

/// Returns the gate once it shows a job other than `seen`.
static unsigned awaitJob(unsigned seen, int64_t worker) {
  int64_t deadline = 0;
  for (int64_t spins = 1;; ++spins) {
    const unsigned gate = atomic_load(&pool.gate);
    if (gate / GATE_JOB != seen)
      return gate;
    relax();
    if (spins % SPINS_PER_CLOCK_READ != 0)
      continue;
    const int64_t now = snug_nanoseconds();
    if (deadline == 0)
      deadline = now + SPIN_NANOSECONDS;
    if (now > deadline || worker >= atomic_load(&pool.wanted)) {
      atomic_fetch_add(&pool.sleepers, 1);
      syscall(FUTEX_SYSTEM_CALL, &pool.gate, FUTEX_WAIT_PRIVATE, gate, NULL);
      atomic_fetch_sub(&pool.sleepers, 1);
    }
  }
}

static void *serve(void *number) {
  const int64_t worker = (int64_t)number;
  for (unsigned seen = ~0U; !atomic_load(&pool.stopping);) {
    unsigned gate = awaitJob(seen, worker);
    while ((gate & GATE_OPEN) && !atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1))
      relax();
    seen = gate / GATE_JOB;
    if (!(gate & GATE_OPEN))
      continue;
    if (worker < pool.job.workers) {
      // Every thread rounds as the caller does, or results would depend on who ran a task.
      setFloatMode(pool.job.floatMode);
      runTasks(&pool.job, worker);
    }
    atomic_fetch_sub(&pool.gate, 1);
  }
  return NULL;
}

/// Workers take no signals but their own faults. If the system refuses a thread, the others do its share.
static void startWorkers(int64_t workers) {
  BitSet blocked, old;
  sigfillset(&blocked);
  static const int faults[] = {SIGILL, SIGBUS, SIGFPE, SIGSEGV};
  for (size_t fault = 0; fault < sizeof faults / sizeof *faults; ++fault)
    sigdelset(&blocked, faults[fault]);
  pthread_sigmask(SIG_SETMASK, &blocked, &old);
  while (pool.started + 1 < workers &&
         pthread_create(&pool.threads[pool.started], NULL, serve, (void *)(pool.started + 1)) == 0)
    ++pool.started;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void runOnPool(const Job *job) {
  if (pool.started + 1 < job->workers)
    startWorkers(job->workers);
  pool.job = *job;
  atomic_store_explicit(&pool.wanted, (int)job->workers, memory_order_relaxed);
  for (int64_t share = 0; share < job->workers; ++share)
    atomic_store_explicit(&pool.shares[share].next, shareStart(job, share), memory_order_relaxed);
  atomic_fetch_add(&pool.gate, GATE_JOB + GATE_OPEN);
  if (atomic_load(&pool.sleepers) > 0)
    wakeSleepers();

  runTasks(job, 0);

  atomic_fetch_sub(&pool.gate, GATE_OPEN);
  for (int64_t spins = 1; atomic_load(&pool.gate) & GATE_INSIDE; ++spins) {
    relax();
    // The last worker may be waiting for this very processor.
    if (spins % (16 * SPINS_PER_CLOCK_READ) == 0)
      sched_yield();
  }
}

void snug_parallel_for(SnugLaunch *launch, SnugTask *function, void *context, int64_t tasks) {
  const int64_t workers = least(least(launch->threads, tasks), MAX_WORKERS);
  if (workers > 1 && !atomic_exchange(&pool.busy, true)) {
    runOnPool(&(Job){launch, function, context, tasks, workers, floatMode()});
    atomic_store_explicit(&pool.busy, false, memory_order_release);
    return;
  }
  for (int64_t task = 0; task < tasks; ++task)
    function(launch, context, task, 0);
}

/// The child of a `fork` inherits the pool's state, perhaps in mid-job, but none of its threads.
static void forgetParent(void) {
  const int process = getpid();
  int owner = atomic_load(&pool.process);
  // A negative owner means that another thread of this process is resetting the pool.
  if (owner != process && owner != -process && atomic_compare_exchange_strong(&pool.process, &owner, -process)) {
    pool.started = 0;
    atomic_store(&pool.gate, 0);
    atomic_store(&pool.sleepers, 0);
    atomic_store(&pool.busy, false);
    atomic_store(&pool.process, process);
  }
  while (atomic_load(&pool.process) != process)
    sched_yield();
}

int64_t snug_start_threads(int64_t requested, int64_t planned) {
  const int64_t threads = least(requested > 0 ? requested : snug_usable_processors(), planned);
  if (threads > 1)
    forgetParent();
  return threads;
}

/// The workers must be gone before their code is unloaded. At exit another thread may still be using them.
__attribute__((destructor)) static void stopWorkers(void) {
  if (atomic_load(&pool.process) != getpid() || atomic_exchange(&pool.busy, true))
    return;
  atomic_store(&pool.stopping, true);
  atomic_fetch_add(&pool.gate, GATE_JOB);
  wakeSleepers();
  for (int64_t thread = 0; thread < pool.started; ++thread)
    pthread_join(pool.threads[thread], NULL);
}
