//===- Lapack.cpp - Calls LAPACK on copies in the workspace ---------------===//

#include "Tasks.h"
#include "snug/Target/CpuPlans.h"

#include "snug/Support/FindLapack.h"

namespace snug::cpu {
namespace {

using Routine = LapackPlan::Routine;

bool isComplex(const LapackPlan &plan) { return plan.elementBytes != plan.realBytes; }

void *findRoutine(const SnugLapack &lapack, const LapackPlan &plan) {
  static constexpr char kNames[][2][8] = {{"?getrf_", "?getrf_"}, {"?geqrf_", "?geqrf_"}, {"?orgqr_", "?ungqr_"},
                                          {"?syevd_", "?heevd_"}, {"?gesdd_", "?gesdd_"}, {"?gesvd_", "?gesvd_"}};
  char name[sizeof kNames[0][0]];
  __builtin_memcpy(name, kNames[int64_t(plan.routine)][isComplex(plan)], sizeof name);
  name[0] = char(plan.prefix);
  return snug_lapack_routine(&lapack, name);
}

/// OpenBLAS has one count of threads for the whole process. It is only lowered here and only raised back, so calls that
/// overlap leave it as they found it.
class ThreadLimit {
public:
  ThreadLimit(const SnugLapack &lapack, int threads) : lapack(lapack) {
    if (lapack.getThreads && lapack.setThreads && lapack.getThreads() > threads) {
      before = lapack.getThreads();
      lapack.setThreads(threads);
    }
  }
  ~ThreadLimit() {
    if (before > 0 && lapack.getThreads() < before)
      lapack.setThreads(before);
  }

private:
  const SnugLapack &lapack;
  int before = 0;
};

/// Calls one routine on one matrix of a batch at a time.
class Caller {
public:
  Caller(SnugLaunch *launch, const LapackPlan &plan, void *routine, int64_t integerBytes)
      : slots(launch->slots), plan(plan), routine(routine), integerBytes(integerBytes) {
    Carver space{launch->workspace};
    a = space.take<char>(wholeLines(plan.matrixBytes()));
    left = space.take<char>(wholeLines(plan.leftBytes()));
    right = space.take<char>(wholeLines(plan.rightBytes()));
    line = space.take<char>(wholeLines(plan.lineBytes()));
    work = space.take<char>(wholeLines(plan.work * plan.elementBytes));
    reals = space.take<char>(wholeLines(plan.realWork * plan.realBytes));
    integers = space.take<char>(wholeLines(8 * plan.integerWork));
  }

  void run(int64_t index) {
    batch = index;
    read(0, a, plan.matrixBytes());
    switch (plan.routine) {
    case Routine::Getrf:
      return factorWithPivots();
    case Routine::Geqrf:
      call(&m, &n, a, &m, line, work, &plan.work, &info);
      write(1, a, plan.matrixBytes());
      return write(2, line, plan.least() * plan.elementBytes);
    case Routine::Orgqr:
      read(1, line, plan.reflectors * plan.elementBytes);
      call(&m, &n, &plan.reflectors, a, &m, line, work, &plan.work, &info);
      return write(2, a, plan.matrixBytes());
    case Routine::Syevd:
      return findEigenvalues();
    case Routine::Gesdd:
    case Routine::Gesvd:
      return findSingularValues();
    }
  }

private:
  /// Fortran takes every argument by pointer, then the length of each character argument by value.
  static constexpr int64_t kLetter = 1;
  template <typename... Arguments> void call(Arguments... arguments) const {
    reinterpret_cast<void (*)(Arguments...)>(routine)(arguments...);
  }

  char *at(int slot, int64_t bytes) const { return static_cast<char *>(slots[slot]) + batch * bytes; }
  void read(int slot, void *to, int64_t bytes) const { __builtin_memcpy(to, at(slot, bytes), bytes); }
  void write(int slot, const void *from, int64_t bytes) const { __builtin_memcpy(at(slot, bytes), from, bytes); }

  void factorWithPivots() {
    call(&m, &n, a, &m, line, &info);
    write(1, a, plan.matrixBytes());
    for (int64_t i = 0; i < plan.least(); ++i)
      __builtin_memcpy(at(2, 4 * plan.least()) + 4 * i, line + i * integerBytes, 4);
    write(3, &info, 4);
  }

  void findEigenvalues() {
    if (isComplex(plan))
      call("V", &mode, &n, a, &n, line, work, &plan.work, reals, &plan.realWork, integers, &plan.integerWork, &info,
           kLetter, kLetter);
    else
      call("V", &mode, &n, a, &n, line, work, &plan.work, integers, &plan.integerWork, &info, kLetter, kLetter);
    write(1, a, plan.matrixBytes());
    write(2, line, n * plan.realBytes);
    write(3, &info, 4);
  }

  void findSingularValues() {
    int64_t rightRows = mode == 'A' ? n : plan.least();
    if (plan.routine == Routine::Gesvd && isComplex(plan))
      call(&mode, &mode, &m, &n, a, &m, line, left, &m, right, &rightRows, work, &plan.work, reals, &info, kLetter,
           kLetter);
    else if (plan.routine == Routine::Gesvd)
      call(&mode, &mode, &m, &n, a, &m, line, left, &m, right, &rightRows, work, &plan.work, &info, kLetter, kLetter);
    else if (isComplex(plan))
      call(&mode, &m, &n, a, &m, line, left, &m, right, &rightRows, work, &plan.work, reals, integers, &info, kLetter);
    else
      call(&mode, &m, &n, a, &m, line, left, &m, right, &rightRows, work, &plan.work, integers, &info, kLetter);
    write(1, line, plan.least() * plan.realBytes);
    if (plan.hasVectors()) {
      write(2, left, plan.leftBytes());
      write(3, right, plan.rightBytes());
    }
    write(plan.hasVectors() ? 4 : 2, &info, 4);
  }

  void *const *slots;
  const LapackPlan &plan;
  void *routine;
  int64_t integerBytes;
  char *a, *left, *right, *line, *work, *reals, *integers;
  int64_t batch = 0, m = plan.rows, n = plan.columns, info = 0;
  char mode = char(plan.mode);
};

} // namespace

extern "C" void snug_lapack(SnugLaunch *launch, const LapackPlan *plan) {
  const SnugLapack *lapack = snug_find_lapack();
  void *routine = lapack ? findRoutine(*lapack, *plan) : nullptr;
  if (!routine) {
    launch->status = SNUG_MISSING_LAPACK;
    return;
  }
  ThreadLimit limit(*lapack, int(launch->threads));
  Caller caller(launch, *plan, routine, lapack->integerBytes);
  for (int64_t batch = 0; batch < plan->batch; ++batch)
    caller.run(batch);
}

} // namespace snug::cpu
