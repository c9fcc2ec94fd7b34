//===- Contraction.cpp - The blocked loops of a matrix product ------------===//
//
//   for each block of C, in parallel:
//     for each span of the depth:
//       feed that span of B, which stays in the L2 cache
//       for each group of rows, and each block of the span:
//         feed A, multiply and, after the last block, finish
//
// A span is one block, or the whole depth if B is narrow enough for that.
//
//===----------------------------------------------------------------------===//

#include "MicroKernel.h"
#include "Tasks.h"
#include "Walks.h"

#include "snug/Target/CpuPlans.h"

namespace snug::cpu {

/// Generated code that evaluates a factor into `block`, or finishes the sums in it. The block is row-major.
using BlockFunction = void(SnugLaunch *, int64_t batch, int64_t firstOuter, int64_t outerCount, int64_t firstInner,
                           int64_t innerCount, void *block, int64_t stride);

namespace {

template <typename T> struct Contraction {
  SnugLaunch *launch;
  const ContractionPlan &plan;
  const T *a, *b;
  T *c;
  BlockFunction *computeA, *computeB, *finish;
};

template <typename T> class Worker : Contraction<T> {
  using Contraction<T>::launch, Contraction<T>::plan;
  static constexpr int64_t kGroup = ContractionPlan::kRowGroup, kBytes = sizeof(T), kPanel = kPanelColumns<T>;

public:
  Worker(const Contraction<T> &contraction, int64_t worker) : Contraction<T>(contraction) {
    Carver space = workerSpace(launch, plan, worker);
    heldB = space.take<int64_t>(plan.tagBytes());
    packedA = space.take<T>(plan.packedABytes());
    packedB = space.take<T>(plan.packedBBytes());
    staging = space.take<T>(plan.stagingBytes());
    sums = space.take<T>(plan.sumBytes());
    sumStride = plan.blockRowBytes() / kBytes;
    panelWidth = min(kPanel, sumStride);
    fillOffsets(sumRows, plan.groupRows(), 0, sumStride);
    aRowStride = plan.packsAByColumns() ? 1 : plan.depthBytes() / kBytes;
    aDepthStride = plan.packsAByColumns() ? wholeLines(plan.groupRows() * kBytes) / kBytes : 1;
    if (plan.aFeed != Feed::InPlace)
      fillOffsets(aRows, plan.groupRows(), 0, aRowStride);
    product.aStep = plan.aFeed == Feed::InPlace ? plan.a.columns.lastStride() : aDepthStride;
    product.bStep = plan.readsBInPlace() ? plan.b.rows.lastStride() : panelWidth;
    product.terms = terms;
    product.aRows = aRows;
    product.startRows = sumRows;
    product.sign = 1;
  }

  /// Sums one part of the depth for one block of C.
  void run(int64_t batchIndex, Range rows, Range blockColumns, int64_t part) {
    batch = batchIndex;
    columns = blockColumns;
    int64_t blocks = ceilDiv(plan.depth, plan.depthBlock);
    int64_t begin = blocks * part / plan.depthParts * plan.depthBlock;
    int64_t end = min(plan.depth, blocks * (part + 1) / plan.depthParts * plan.depthBlock);
    for (int64_t first = begin; first < end; first += plan.depthSpan) {
      span = blockAt(first, plan.depthSpan, end);
      packSpanOfB();
      if (plan.prefetchesB && plan.bFeed != Feed::Streamed)
        lookAheadAtB(rows.count, span.end() < end ? span.end() : begin);
      for (int64_t row = rows.first; row < rows.end(); row += kGroup) {
        Range group = blockAt(row, kGroup, rows.end());
        T *parked = plan.depthParts > 1
                        ? reinterpret_cast<T *>(launch->workspace) + (part * plan.rows + row) * sumStride
                    : plan.parksInWorkspace() ? sums + (row - rows.first) * sumStride
                                              : sums;
        if (plan.prefetchesA)
          lookAheadAtA(group, rows, span.end() < end);
        for (int64_t k = span.first; k < span.end(); k += plan.depthBlock) {
          depth = blockAt(k, plan.depthBlock, end);
          feedA(group);
          feedB();
          multiplyGroup(group, parked, k == begin, depth.end() == end && plan.depthParts == 1);
        }
      }
    }
  }

private:
  /// About how many register tiles these rows take in one span.
  int64_t tilesFor(int64_t rows) const {
    return ceilDiv(rows, columns.count < kPanel ? 8 : kPanelRows) * ceilDiv(columns.count, kPanel) *
           ceilDiv(span.count, plan.depthBlock);
  }

  /// A block of a matrix, to be fetched while `tiles` tiles are multiplied.
  Lookahead lookahead(const T *array, const MatrixLayout &layout, Range rows, Range blockColumns, int64_t tiles) const {
    const T *first = array + offsetAt(layout.batch, batch) + rows.first * layout.rows.lastStride() +
                     blockColumns.first * layout.columns.lastStride();
    bool byRows = layout.columns.isContiguous();
    int64_t runs = (byRows ? rows : blockColumns).count, runBytes = (byRows ? blockColumns : rows).count * kBytes;
    return {reinterpret_cast<const char *>(first), runBytes,
            (byRows ? layout.rows : layout.columns).lastStride() * kBytes, runs,
            wholeLines(ceilDiv(runs * runBytes, tiles))};
  }

  void lookAheadAtA(Range group, Range rows, bool depthGoesOn) {
    bool wraps = group.end() == rows.end() && depthGoesOn;
    product.nextA = lookahead(this->a, plan.a, blockAt(wraps ? rows.first : group.end(), kGroup, plan.rows),
                              wraps ? blockAt(span.end(), plan.depthSpan, plan.depth) : span, tilesFor(group.count));
  }

  void lookAheadAtB(int64_t rows, int64_t nextDepth) {
    Range nextColumns = nextDepth > span.first ? columns : blockAt(columns.end(), plan.columnBlock, plan.columns);
    if (nextColumns.count > 0)
      product.nextB =
          lookahead(this->b, plan.b, blockAt(nextDepth, plan.depthSpan, plan.depth), nextColumns, tilesFor(rows));
  }

  /// Fills in one factor's side of the table of terms. A factor without a `walk` is packed.
  void listOffsetsOfTerms(Range range, const Walk *walk, int64_t step, int64_t TermRun::*side) {
    TermRun *run = terms;
    auto list = [&](int64_t, int64_t count, int64_t offset) {
      SNUG_PLAIN_LOOP
      for (; count > 0; count -= run->count, offset += run++->count * step)
        run->*side = offset;
    };
    if (walk)
      forRuns(*walk, range, list);
    else
      list(0, range.count, (range.first - depth.first) * step);
  }

  void listTerms(Range range) {
    if (range.first == firstListed)
      return;
    firstListed = range.first;
    TermRun *run = terms;
    SNUG_PLAIN_LOOP
    for (int64_t left = range.count, most = plan.depthRun - range.first % plan.depthRun; left > 0; most = plan.depthRun)
      left -= run++->count = min(left, most);
    product.termsEnd = run;
    listOffsetsOfTerms(range, plan.aFeed == Feed::InPlace ? &plan.a.columns : nullptr, product.aStep, &TermRun::a);
    listOffsetsOfTerms(range, plan.readsBInPlace() ? &plan.b.rows : nullptr, product.bStep, &TermRun::b);
  }

  void feedA(Range group) {
    product.a = packedA;
    if (plan.aFeed == Feed::Computed)
      return this->computeA(launch, batch, group.first, group.count, depth.first, depth.count, packedA, aRowStride);
    if (plan.aFeed == Feed::ComputedByColumns)
      return this->computeA(launch, batch, depth.first, depth.count, group.first, group.count, packedA, aDepthStride);
    const T *a = this->a + offsetAt(plan.a.batch, batch);
    if (plan.aFeed == Feed::InPlace) {
      product.a = a;
      return listOffsets(aRows, plan.a.rows, group);
    }
    int64_t offsets[ContractionPlan::kMostDepth];
    listOffsets(offsets, plan.a.columns, depth);
    a += group.first;
    if (plan.aFeed == Feed::Copied)
      for (int64_t k = 0; k < depth.count; ++k)
        copyAndPad(packedA + k * aDepthStride, a + offsets[k], group.count);
    else
      for (int64_t k = 0; k < depth.count; k += kLanes<T>)
        transposeIn(packedA + k, aRowStride, a, offsets + k, min(kLanes<T>, depth.count - k), group.count);
  }

  /// Where a column starts in the packed panels, at the present block of the depth.
  T *packedColumn(int64_t column) const {
    return packedB + (column / kPanel * span.count + depth.first - span.first) * panelWidth + column % kPanel;
  }

  void feedB() {
    if (plan.readsBInPlace()) {
      product.b = this->b + offsetAt(plan.b.batch, batch) + columns.first;
      product.panelStride = kPanel;
    } else {
      product.b = packedColumn(0);
      product.panelStride = span.count * panelWidth;
    }
  }

  void packSpanOfB() {
    int64_t tag = (batch * plan.depth + span.first) * plan.columns + columns.first;
    if (plan.readsBInPlace() || *heldB == tag)
      return;
    *heldB = tag;
    for (int64_t k = span.first; k < span.end(); k += plan.depthBlock) {
      depth = blockAt(k, plan.depthBlock, span.end());
      if (plan.bFeed == Feed::Computed)
        computePanels();
      else if (plan.bFeed == Feed::Copied)
        copyPanels();
      else
        transposeColumns();
    }
  }

  /// Stale bits in unused lanes could be subnormal numbers, which are slow.
  void clearLastVector() {
    if (int64_t rest = columns.count % kLanes<T>)
      for (int64_t k = 0; k < depth.count; ++k)
        store(packedColumn(columns.count - rest) + k * panelWidth, Vector<T>(0));
  }

  void computePanels() {
    clearLastVector();
    for (int64_t j = 0; j < columns.count; j += kPanel)
      this->computeB(launch, batch, depth.first, depth.count, columns.first + j, min(kPanel, columns.count - j),
                     packedColumn(j), panelWidth);
  }

  void copyPanels() {
    // These many rows are read side by side: few enough for the hardware to prefetch each.
    constexpr int64_t kStreams = 8;
    int64_t offsets[ContractionPlan::kMostDepth], width = panelWidth;
    listOffsets(offsets, plan.b.rows, depth);
    if (plan.b.columns.rank > 1)
      clearLastVector();
    const T *b = this->b + offsetAt(plan.b.batch, batch);
    int64_t streams = plan.b.columns.rank == 1 && columns.count > kPanel ? kStreams : depth.count;
    for (int64_t first = 0; first < depth.count; first += streams)
      forRuns(plan.b.columns, columns, [&](int64_t done, int64_t count, int64_t offset) {
        for (int64_t j = 0, part = 0; j < count; j += part) {
          part = min(count - j, kPanel - (done + j) % kPanel);
          copyRows(packedColumn(done + j) + first * width, width, b + offset + j, offsets + first,
                   min(streams, depth.count - first), part);
        }
      });
  }

  void transposeColumns() {
    int64_t offsets[kLanes<T>], stagingStride = plan.depthBytes() / kBytes;
    for (int64_t j = 0; j < columns.count; j += kLanes<T>) {
      int64_t count = min(kLanes<T>, columns.count - j);
      if (plan.bFeed == Feed::ComputedByColumns) {
        this->computeB(launch, batch, columns.first + j, count, depth.first, depth.count, staging, stagingStride);
        fillOffsets(offsets, count, 0, stagingStride);
        transposeIn(packedColumn(j), panelWidth, staging, offsets, count, depth.count);
        continue;
      }
      listOffsets(offsets, plan.b.columns, {columns.first + j, count});
      const T *b = this->b + offsetAt(plan.b.batch, batch);
      forRuns(plan.b.rows, depth, [&](int64_t done, int64_t length, int64_t offset) {
        transposeIn(packedColumn(j) + done * panelWidth, panelWidth, b + offset, offsets, count, length);
      });
    }
  }

  /// Adds to the sums so far, which are in C if the plan allows it, and else at `parked`.
  void multiplyGroup(Range group, T *parked, bool isFirst, bool isLast) {
    bool readsResult = plan.parksInResult && !isFirst, writesResult = isLast ? plan.storesDirectly : plan.parksInResult;
    T *result = nullptr;
    if (readsResult || writesResult) {
      result = this->c + offsetAt(plan.c.batch, batch) + columns.first;
      listOffsets(resultRows, plan.c.rows, group);
    }
    product.rows = group.count;
    product.columns = columns.count;
    if (plan.bFeed == Feed::Streamed)
      streamAllButLastRows();
    else
      listTerms(depth);
    product.in = isFirst ? nullptr : readsResult ? result : parked;
    product.inRows = readsResult ? resultRows : sumRows;
    product.out = writesResult ? result : parked;
    product.outRows = writesResult ? resultRows : sumRows;
    multiply(product);
    if (isLast && !writesResult)
      this->finish(launch, batch, group.first, group.count, columns.first, columns.count, parked, sumStride);
  }

  /// Each few rows of B go on from the sums that the ones before left, which rounds as one long sum does.
  void streamAllButLastRows() {
    constexpr int64_t kRows = ContractionPlan::kStreamedRows;
    product.start = product.in = nullptr;
    product.out = staging;
    product.outRows = sumRows;
    for (Range range = blockAt(depth.first, kRows, depth.end());; range = blockAt(range.end(), kRows, depth.end())) {
      listTerms(range);
      if (plan.prefetchesB)
        product.nextB =
            lookahead(this->b, plan.b, blockAt(range.end(), kRows, plan.depth), columns, tilesFor(product.rows));
      if (range.end() == depth.end())
        return;
      multiply(product);
      product.start = staging;
    }
  }

  /// Names the span of B that is in `packedB`. It outlasts this object.
  int64_t *heldB;
  T *packedA, *packedB, *staging, *sums;
  int64_t aRowStride, aDepthStride, panelWidth, sumStride;
  int64_t batch = 0, firstListed = -1;
  Range columns{}, span{}, depth{};
  Product<T> product;
  int64_t aRows[kGroup], sumRows[kGroup], resultRows[kGroup];
  TermRun terms[ContractionPlan::kMostDepth / 2 + 1];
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

template <typename T> void contract(const Contraction<T> &job) {
  const ContractionPlan &plan = job.plan;
  int64_t rowBlocks = ceilDiv(plan.rows, plan.rowBlock), columnBlocks = ceilDiv(plan.columns, plan.columnBlock);
  int64_t tasks = plan.depthParts * plan.batch * rowBlocks * columnBlocks;
  for (int64_t worker = 0; plan.tagBytes() > 0 && worker < job.launch->threads; ++worker)
    *workerSpace(job.launch, plan, worker).template take<int64_t>(plan.tagBytes()) = -1;
  forRanges(job.launch, tasks, [&](int64_t begin, int64_t end, int64_t number) {
    Worker<T> worker(job, number);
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

} // namespace

/// Whichever of the arrays and functions the plan does not use may be null.
extern "C" void snug_contract_f32(SnugLaunch *launch, const ContractionPlan *plan, const float *a, const float *b,
                                  float *c, BlockFunction *computeA, BlockFunction *computeB, BlockFunction *finish) {
  contract<float>({launch, *plan, a, b, c, computeA, computeB, finish});
}

extern "C" void snug_contract_f64(SnugLaunch *launch, const ContractionPlan *plan, const double *a, const double *b,
                                  double *c, BlockFunction *computeA, BlockFunction *computeB, BlockFunction *finish) {
  contract<double>({launch, *plan, a, b, c, computeA, computeB, finish});
}

} // namespace snug::cpu
