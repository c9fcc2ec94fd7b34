//===- Contraction.h - The blocked loops of a matrix product --------------===//
//
//   for each block of C, in parallel:
//     for each span of the depth:
//       feed that span of B, which stays in the L2 cache
//       for each group of rows, and each block of the span:
//         feed A, multiply and, after the last block, finish
//
//===----------------------------------------------------------------------===//

#pragma once

#include "MicroKernel.h"
#include "Tasks.h"
#include "Walks.h"

#include "snug/Target/CpuPlans.h"

namespace snug::cpu {

struct MatrixUnit;

/// Generated code that evaluates a factor into `block`, or finishes the sums in it. The block is row-major.
using BlockFunction = void(SnugLaunch *, int64_t batch, int64_t firstOuter, int64_t outerCount, int64_t firstInner,
                           int64_t innerCount, void *block, int64_t stride);

/// Whichever of the arrays and functions the plan does not use may be null.
template <typename T> struct Contraction {
  SnugLaunch *launch;
  const ContractionPlan &plan;
  const T *a, *b;
  T *c;
  const char *nextA, *nextB;
  BlockFunction *computeA, *computeB, *finish;
  const MatrixUnit *unit;
};

/// The part of a product that a worker is at.
struct Place {
  int64_t batch = 0;
  Range columns{}, span{}, depth{};
};

/// A block of a matrix, to be fetched in this many `steps`.
inline Lookahead lookahead(const char *array, const Prefetch &prefetch, int64_t batch, Range rows, Range columns,
                           int64_t steps) {
  const auto &[bytes, layout] = prefetch;
  int64_t first = offsetAt(layout.batch, batch) + rows.first * layout.rows.lastStride() +
                  columns.first * layout.columns.lastStride();
  bool byRows = layout.columns.isContiguous();
  int64_t runs = (byRows ? rows : columns).count, runBytes = (byRows ? columns : rows).count * bytes;
  return {array + first * bytes, runBytes, (byRows ? layout.rows : layout.columns).lastStride() * bytes, runs,
          wholeLines(ceilDiv(runs * runBytes, steps))};
}

/// A `Multiplier` feeds the factors and multiplies them:
///   groupRows()        how many rows it takes at once
///   stepsFor(rows)     about how often it advances the lookaheads, for these rows and one span
///   packSpanOfB()
///   destination()      is filled in before each call of
///   multiply(group)    for one block of the depth
template <typename T, typename Multiplier> class Worker {
  static constexpr int64_t kGroup = ContractionPlan::kRowGroup;

public:
  Worker(const Contraction<T> &job, Carver space)
      : job(job), plan(job.plan), heldB(space.take<int64_t>(plan.tagBytes())), sums(space.take<T>(plan.sumBytes())),
        sumStride(plan.blockRowBytes() / sizeof(T)), multiplier(job, at, space) {
    fillOffsets(sumRows, plan.groupRows(), 0, sumStride);
  }

  /// Sums one part of the depth for one block of C.
  void run(int64_t batch, Range rows, Range columns, int64_t part) {
    at.batch = batch;
    at.columns = columns;
    int64_t blocks = ceilDiv(plan.depth, plan.depthBlock);
    int64_t begin = blocks * part / plan.depthParts * plan.depthBlock;
    int64_t end = min(plan.depth, blocks * (part + 1) / plan.depthParts * plan.depthBlock);
    for (int64_t first = begin; first < end; first += plan.depthSpan) {
      at.span = blockAt(first, plan.depthSpan, end);
      holdSpanOfB();
      if (plan.nextB.elementBytes && plan.bFeed != Feed::Streamed)
        lookAheadAtB(rows.count, at.span.end() < end ? at.span.end() : begin);
      for (int64_t row = rows.first; row < rows.end(); row += multiplier.groupRows()) {
        Range group = blockAt(row, multiplier.groupRows(), rows.end());
        T *parked = plan.depthParts > 1
                        ? reinterpret_cast<T *>(job.launch->workspace) + (part * plan.rows + row) * sumStride
                    : plan.parksInWorkspace() ? sums + (row - rows.first) * sumStride
                                              : sums;
        if (plan.nextA.elementBytes)
          lookAheadAtA(group, rows, at.span.end() < end);
        for (int64_t k = first; k < at.span.end(); k += plan.depthBlock) {
          at.depth = blockAt(k, plan.depthBlock, end);
          multiplyGroup(group, parked, k == begin, at.depth.end() == end && plan.depthParts == 1);
        }
      }
    }
  }

private:
  void holdSpanOfB() {
    int64_t tag = (at.batch * plan.depth + at.span.first) * plan.columns + at.columns.first;
    if (plan.readsBInPlace() || *heldB == tag)
      return;
    *heldB = tag;
    multiplier.packSpanOfB();
  }

  void lookAheadAtA(Range group, Range rows, bool depthGoesOn) {
    bool wraps = group.end() == rows.end() && depthGoesOn;
    multiplier.destination().nextA = lookahead(
        job.nextA, plan.nextA, at.batch, blockAt(wraps ? rows.first : group.end(), multiplier.groupRows(), plan.rows),
        wraps ? blockAt(at.span.end(), plan.depthSpan, plan.depth) : at.span, multiplier.stepsFor(group.count));
  }

  void lookAheadAtB(int64_t rows, int64_t nextDepth) {
    Range columns = nextDepth > at.span.first ? at.columns : blockAt(at.columns.end(), plan.columnBlock, plan.columns);
    if (columns.count > 0)
      multiplier.destination().nextB =
          lookahead(job.nextB, plan.nextB, at.batch, blockAt(nextDepth, plan.depthSpan, plan.depth), columns,
                    multiplier.stepsFor(rows));
  }

  /// Adds to the sums so far, which are in C if the plan allows it, and else at `parked`.
  void multiplyGroup(Range group, T *parked, bool isFirst, bool isLast) {
    bool readsResult = plan.parksInResult && !isFirst, writesResult = isLast ? plan.storesDirectly : plan.parksInResult;
    T *result = nullptr;
    if (readsResult || writesResult) {
      result = job.c + offsetAt(plan.c.batch, at.batch) + at.columns.first;
      listOffsets(resultRows, plan.c.rows, group);
    }
    Destination<T> &to = multiplier.destination();
    to.in = isFirst ? nullptr : readsResult ? result : parked;
    to.inRows = readsResult ? resultRows : sumRows;
    to.out = writesResult ? result : parked;
    to.outRows = writesResult ? resultRows : sumRows;
    multiplier.multiply(group);
    if (isLast && plan.finishesByColumns)
      finishByColumns(group, parked);
    else if (isLast && !writesResult)
      job.finish(job.launch, at.batch, group.first, group.count, at.columns.first, at.columns.count, parked, sumStride);
  }

  void finishByColumns(Range group, const T *finished) {
    constexpr int64_t kColumns = 32;
    alignas(kLineBytes) T block[kColumns * kGroup];
    for (int64_t j = 0; j < at.columns.count; j += kColumns) {
      int64_t count = min(kColumns, at.columns.count - j);
      for (int64_t i = 0; i < group.count; i += kLanes<T>)
        transposeIn(block + i, kGroup, finished + j, sumRows + i, min(kLanes<T>, group.count - i), count);
      job.finish(job.launch, at.batch, at.columns.first + j, count, group.first, group.count, block, kGroup);
    }
  }

  const Contraction<T> &job;
  const ContractionPlan &plan;
  /// Names the span of B that is packed. It outlasts this object.
  int64_t *heldB;
  T *sums;
  int64_t sumStride;
  Place at;
  Multiplier multiplier;
  int64_t sumRows[kGroup], resultRows[kGroup];
};

template <typename T> void addPartsAndFinish(const Contraction<T> &job) {
  const ContractionPlan &plan = job.plan;
  T *total = reinterpret_cast<T *>(job.launch->workspace);
  int64_t stride = plan.blockRowBytes() / sizeof(T);
  for (int64_t part = 1; part < plan.depthParts; ++part)
    for (int64_t row = 0; row < plan.rows; ++row)
      for (int64_t j = 0; j < plan.columns; j += kLanes<T>) {
        T *sum = total + row * stride + j;
        int64_t count = plan.columns - j;
        store(sum, loadFirst(sum, count) + loadFirst(sum + part * plan.rows * stride, count));
      }
  job.finish(job.launch, 0, 0, plan.rows, 0, plan.columns, total, stride);
}

template <typename Multiplier, typename T> void contract(const Contraction<T> &job) {
  const ContractionPlan &plan = job.plan;
  int64_t rowBlocks = ceilDiv(plan.rows, plan.rowBlock), columnBlocks = ceilDiv(plan.columns, plan.columnBlock);
  int64_t tasks = plan.depthParts * plan.batch * rowBlocks * columnBlocks;
  for (int64_t worker = 0; plan.tagBytes() > 0 && worker < job.launch->threads; ++worker)
    *workerSpace(job.launch, plan, worker).template take<int64_t>(plan.tagBytes()) = -1;
  forRanges(job.launch, tasks, [&](int64_t begin, int64_t end, int64_t number) {
    Worker<T, Multiplier> worker(job, workerSpace(job.launch, plan, number));
    for (int64_t task = begin; task < end; ++task) {
      if (*job.launch->stop > 0)
        return __atomic_store_n(&job.launch->status, SNUG_STOPPED, __ATOMIC_RELAXED);
      int64_t row = task % rowBlocks, column = task / rowBlocks % columnBlocks, rest = task / columnBlocks / rowBlocks;
      worker.run(rest % plan.batch, blockAt(row * plan.rowBlock, plan.rowBlock, plan.rows),
                 blockAt(column * plan.columnBlock, plan.columnBlock, plan.columns), rest / plan.batch);
    }
  });
  if (plan.depthParts > 1 && job.launch->status == SNUG_OK)
    addPartsAndFinish(job);
}

} // namespace snug::cpu
