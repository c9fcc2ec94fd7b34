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
                                          {"?syevd_", "?heevd_"}, {"?gesdd_", "?gesdd_"}, {"?gesvd_", "?gesvd_"},
                                          {"?geev_", "?geev_"},   {"?gees_", "?gees_"},   {"?gehrd_", "?gehrd_"},
                                          {"?sytrd_", "?hetrd_"}, {"?geqp3_", "?geqp3_"}, {"?ormqr_", "?unmqr_"}};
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
    left = space.take<char>(wholeLines(plan.leftBytes));
    right = space.take<char>(wholeLines(plan.rightBytes));
    line = space.take<char>(plan.lines * plan.lineBytes());
    secondLine = line + plan.lineBytes();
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
    case Routine::Geev:
      return findGeneralEigenvalues();
    case Routine::Gees:
      return findSchurForm();
    case Routine::Gehrd:
      call(&n, &one, &n, a, &n, line, work, &plan.work, &info);
      write(1, a, plan.matrixBytes());
      write(2, line, (n - 1) * plan.elementBytes);
      return write(3, &info, 4);
    case Routine::Sytrd:
      return makeTridiagonal();
    case Routine::Geqp3:
      return factorWithColumnPivots();
    case Routine::Ormqr:
      return applyReflectors();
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

  void writePivots(int slot, int64_t count) const {
    for (int64_t i = 0; i < count; ++i)
      __builtin_memcpy(at(slot, 4 * count) + 4 * i, line + i * integerBytes, 4);
  }

  void factorWithPivots() {
    call(&m, &n, a, &m, line, &info);
    write(1, a, plan.matrixBytes());
    writePivots(2, plan.least());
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
    if (mode != 'N') {
      write(2, left, plan.leftBytes);
      write(3, right, plan.rightBytes);
    }
    write(mode != 'N' ? 4 : 2, &info, 4);
  }

  /// Returns the next slot.
  int writeEigenvalues(int slot) const {
    write(slot++, line, n * plan.elementBytes);
    if (!isComplex(plan))
      write(slot++, secondLine, n * plan.elementBytes);
    return slot;
  }

  /// The vectors of two conjugate eigenvalues come as one real part and one imaginary part.
  template <typename Real> void writeAsComplex(int slot, const char *packed) const {
    const Real *vectors = reinterpret_cast<const Real *>(packed), *imaginary = reinterpret_cast<Real *>(secondLine);
    auto *out = reinterpret_cast<Real *>(at(slot, 2 * plan.matrixBytes()));
    for (int64_t j = 0; j < n; ++j) {
      bool isFirst = info == 0 && imaginary[j] > 0, isSecond = info == 0 && imaginary[j] < 0;
      for (const Real *x = vectors + j * n; x < vectors + (j + 1) * n; ++x) {
        *out++ = isSecond ? x[-n] : *x;
        *out++ = isFirst ? x[n] : isSecond ? -*x : 0;
      }
    }
  }

  void writeEigenvectors(int slot, const char *vectors) const {
    if (isComplex(plan))
      return write(slot, vectors, plan.matrixBytes());
    plan.realBytes == 4 ? writeAsComplex<float>(slot, vectors) : writeAsComplex<double>(slot, vectors);
  }

  void findGeneralEigenvalues() {
    const char *wantsLeft = plan.leftBytes ? "V" : "N", *wantsRight = plan.rightBytes ? "V" : "N";
    if (isComplex(plan))
      call(wantsLeft, wantsRight, &n, a, &n, line, left, &n, right, &n, work, &plan.work, reals, &info, kLetter,
           kLetter);
    else
      call(wantsLeft, wantsRight, &n, a, &n, line, secondLine, left, &n, right, &n, work, &plan.work, &info, kLetter,
           kLetter);
    int slot = writeEigenvalues(1);
    if (plan.leftBytes)
      writeEigenvectors(slot++, left);
    if (plan.rightBytes)
      writeEigenvectors(slot++, right);
    write(slot, &info, 4);
  }

  void findSchurForm() {
    int64_t sorted = 0;
    void *unused = nullptr;
    if (isComplex(plan))
      call(&mode, "N", unused, &n, a, &n, &sorted, line, left, &n, work, &plan.work, reals, unused, &info, kLetter,
           kLetter);
    else
      call(&mode, "N", unused, &n, a, &n, &sorted, line, secondLine, left, &n, work, &plan.work, unused, &info, kLetter,
           kLetter);
    write(1, a, plan.matrixBytes());
    if (plan.leftBytes)
      write(2, left, plan.leftBytes);
    write(writeEigenvalues(plan.leftBytes ? 3 : 2), &info, 4);
  }

  void makeTridiagonal() {
    char *scales = secondLine + plan.lineBytes();
    call(&mode, &n, a, &n, line, secondLine, scales, work, &plan.work, &info, kLetter);
    write(1, a, plan.matrixBytes());
    write(2, line, n * plan.realBytes);
    write(3, secondLine, (n - 1) * plan.realBytes);
    write(4, scales, (n - 1) * plan.elementBytes);
    write(5, &info, 4);
  }

  void factorWithColumnPivots() {
    __builtin_memset(line, 0, n * integerBytes);
    for (int64_t i = 0; i < n; ++i)
      __builtin_memcpy(line + i * integerBytes, at(1, 4 * n) + 4 * i, 4);
    if (isComplex(plan))
      call(&m, &n, a, &m, line, secondLine, work, &plan.work, reals, &info);
    else
      call(&m, &n, a, &m, line, secondLine, work, &plan.work, &info);
    write(2, a, plan.matrixBytes());
    writePivots(3, n);
    write(4, secondLine, plan.least() * plan.elementBytes);
  }

  void applyReflectors() {
    bool isLeft = mode == 'L' || mode == 'l', isAdjoint = mode == 'l' || mode == 'r';
    read(1, left, plan.leftBytes);
    read(2, line, plan.reflectors * plan.elementBytes);
    call(isLeft ? "L" : "R",
         !isAdjoint        ? "N"
         : isComplex(plan) ? "C"
                           : "T",
         &m, &n, &plan.reflectors, left, isLeft ? &m : &n, line, a, &m, work, &plan.work, &info, kLetter, kLetter);
    write(3, a, plan.matrixBytes());
  }

  void *const *slots;
  const LapackPlan &plan;
  void *routine;
  int64_t integerBytes;
  char *a, *left, *right, *line, *secondLine, *work, *reals, *integers;
  int64_t batch = 0, m = plan.rows, n = plan.columns, one = 1, info = 0;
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
