//===- Pool.c - A small persistent pool of threads ------------------------===//
//
// Each worker starts on its own share of a job's tasks, so that it meets the
// same data in one kernel after another, and then takes from the other shares.
// The caller is worker 0. It waits only for workers that have joined the job,
// so one that is asleep, descheduled or lost in a `fork` delays nothing.
// A caller that finds the pool busy runs its tasks alone.
//
// All libraries in a process share the pool, and each has a copy of this code.
// A worker moves into the copy of the library whose job it joins. So a library
// that is unloaded holds only idle workers, and stops them without a wait.
//
//===----------------------------------------------------------------------===//

#include "Pool.h"

#include "Entry.h"
#include "snug/Support/ControlGroup.h"
#include "snug/Support/System.h"

#include <stdbool.h>

enum {
  /// Waking a thread takes tens of microseconds, so a worker waits a few times that long for the next kernel.
  SPIN_NANOSECONDS = 200000,
  SPINS_PER_CLOCK_READ = 64,
  /// The home of a worker that must stop.
  DISMISSED = 1,
};

/// `Pool::gate` counts the workers inside a job in its low bits, and numbers the jobs in its high bits.
enum { GATE_OPEN = 1 << 10, GATE_INSIDE = GATE_OPEN - 1, GATE_JOB = 2 * GATE_OPEN };

/// This process, as of the newest call; and the one that is using the pool through this library, if any.
static atomic_int process, user;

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

/// A lock holds the number of its process, so the child of a `fork` finds free what its parent held.
SNUG_BASELINE static bool tryLock(atomic_int *lock, int holder) { return atomic_exchange(lock, holder) != holder; }
static void unlock(atomic_int *lock) { atomic_store_explicit(lock, 0, memory_order_release); }

static void runTasks(const Job *job, int64_t worker) {
  for (int64_t step = 0; step < job->workers; ++step) {
    const int64_t share = (worker + step) % job->workers, end = shareStart(job, share + 1);
    atomic_long *next = &snug_pool->shares[share].next;
    while (atomic_load_explicit(next, memory_order_relaxed) < end) {
      const int64_t task = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
      if (task < end)
        job->function(job->launch, job->context, task, worker);
    }
  }
}

SNUG_BASELINE static void wakeSleepers(Pool *pool) {
  syscall(FUTEX_SYSTEM_CALL, &pool->gate, FUTEX_WAKE_PRIVATE, MAX_WORKERS);
}

/// Returns once the gate shows a job other than `seen`.
static void awaitJob(Pool *pool, unsigned seen, int64_t worker) {
  int64_t deadline = 0;
  for (int64_t spins = 1;; ++spins) {
    const unsigned gate = atomic_load(&pool->gate);
    if (gate / GATE_JOB != seen)
      return;
    relax();
    if (spins % SPINS_PER_CLOCK_READ != 0)
      continue;
    const int64_t now = snug_nanoseconds();
    if (deadline == 0)
      deadline = now + SPIN_NANOSECONDS;
    if (now > deadline || worker >= atomic_load(&pool->wanted)) {
      atomic_fetch_add(&pool->sleepers, 1);
      syscall(FUTEX_SYSTEM_CALL, &pool->gate, FUTEX_WAIT_PRIVATE, gate, NULL);
      atomic_fetch_sub(&pool->sleepers, 1);
    }
  }
}

/// Passes the gate of a job other than `seen`. Returns false instead if the worker is dismissed.
static bool joinJob(Pool *pool, Worker *self, unsigned seen) {
  for (;;) {
    unsigned gate = atomic_load(&pool->gate);
    if (atomic_load(&self->home) == DISMISSED)
      return false;
    if (gate / GATE_JOB == seen || !(gate & GATE_OPEN))
      awaitJob(pool, seen = gate / GATE_JOB, self - pool->workers);
    else if (atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1))
      return true;
  }
}

/// A worker arrives here from any library, having passed the gate of one of this library's jobs.
static void *work(void *worker) {
  Pool *pool = snug_pool;
  Worker *self = worker;
  uintptr_t home = atomic_load(&self->home);
  const bool stays = home == (uintptr_t)work ||
                     (home != DISMISSED && atomic_compare_exchange_strong(&self->home, &home, (uintptr_t)work));
  if (stays && self - pool->workers < pool->job.workers) {
    // Every thread rounds as the caller does, or results would depend on who ran a task.
    setFloatMode(pool->job.floatMode);
    runTasks(&pool->job, self - pool->workers);
  }
  if (!joinJob(pool, self, atomic_fetch_sub(&pool->gate, 1) / GATE_JOB))
    return NULL;
  __attribute__((musttail)) return pool->job.entry(worker);
}

static void *startWorking(void *worker) {
  if (!joinJob(snug_pool, worker, ~0U))
    return NULL;
  __attribute__((musttail)) return snug_pool->job.entry(worker);
}

/// Workers take no signals but their own faults. If the system refuses a thread, the others do its share.
static void startWorker(Worker *worker) {
  BitSet blocked, old;
  sigfillset(&blocked);
  static const int faults[] = {SIGILL, SIGBUS, SIGFPE, SIGSEGV};
  for (size_t fault = 0; fault < sizeof faults / sizeof *faults; ++fault)
    sigdelset(&blocked, faults[fault]);
  pthread_sigmask(SIG_SETMASK, &blocked, &old);
  atomic_store(&worker->home, (uintptr_t)work);
  if (pthread_create(&worker->thread, NULL, startWorking, worker) != 0)
    atomic_store(&worker->home, 0);
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/// The child of a `fork` inherits the pool's state, perhaps in mid-job, but none of its threads.
static void forgetParent(Pool *pool, int child) {
  for (int64_t worker = 1; worker < MAX_WORKERS; ++worker)
    atomic_store(&pool->workers[worker].home, 0);
  atomic_store(&pool->gate, 0);
  atomic_store(&pool->sleepers, 0);
  atomic_store(&pool->process, child);
}

static void runOnPool(Pool *pool, const Job *job) {
  for (int64_t worker = 1; worker < job->workers; ++worker)
    if (atomic_load(&pool->workers[worker].home) == 0)
      startWorker(&pool->workers[worker]);
  pool->job = *job;
  atomic_store_explicit(&pool->wanted, (int)job->workers, memory_order_relaxed);
  for (int64_t share = 0; share < job->workers; ++share)
    atomic_store_explicit(&pool->shares[share].next, shareStart(job, share), memory_order_relaxed);
  atomic_fetch_add(&pool->gate, GATE_JOB + GATE_OPEN);
  if (atomic_load(&pool->sleepers) > 0)
    wakeSleepers(pool);

  runTasks(job, 0);

  atomic_fetch_sub(&pool->gate, GATE_OPEN);
  for (int64_t spins = 1; atomic_load(&pool->gate) & GATE_INSIDE; ++spins) {
    relax();
    // The last worker may be waiting for this very processor.
    if (spins % (16 * SPINS_PER_CLOCK_READ) == 0)
      sched_yield();
  }
}

static bool tryOnPool(const Job *job) {
  const int caller = atomic_load_explicit(&process, memory_order_relaxed);
  if (!tryLock(&user, caller))
    return false;
  Pool *pool = snug_pool;
  const bool isFree = pool && tryLock(&pool->user, caller);
  if (isFree) {
    if (atomic_load(&pool->process) != caller)
      forgetParent(pool, caller);
    runOnPool(pool, job);
    unlock(&pool->user);
  }
  unlock(&user);
  return isFree;
}

void snug_parallel_for(SnugLaunch *launch, SnugTask *function, void *context, int64_t tasks) {
  const int64_t workers = least(least(launch->threads, tasks), MAX_WORKERS);
  if (workers > 1 && tryOnPool(&(Job){launch, function, context, tasks, workers, floatMode(), work}))
    return;
  for (int64_t task = 0; task < tasks; ++task)
    function(launch, context, task, 0);
}

int64_t snug_start_threads(int64_t requested, int64_t planned) {
  const int64_t threads = least(requested > 0 ? requested : snug_usable_processors(), planned);
  if (threads > 1)
    atomic_store_explicit(&process, getpid(), memory_order_relaxed);
  return threads;
}

/// Workers must be out of this code before it is unloaded. At exit another thread may still be running a job.
SNUG_BASELINE __attribute__((destructor)) static void dismissWorkers(void) {
  Pool *pool = snug_pool;
  const int caller = getpid();
  if (!pool || !tryLock(&user, caller))
    return;
  for (int64_t number = 1; number < MAX_WORKERS && atomic_load(&pool->process) == caller; ++number) {
    Worker *worker = &pool->workers[number];
    uintptr_t home = (uintptr_t)work;
    if (!atomic_compare_exchange_strong(&worker->home, &home, DISMISSED))
      continue;
    atomic_fetch_add(&pool->gate, GATE_JOB);
    wakeSleepers(pool);
    pthread_join(worker->thread, NULL);
    atomic_store(&worker->home, 0);
  }
  snug_leave_pool();
}
