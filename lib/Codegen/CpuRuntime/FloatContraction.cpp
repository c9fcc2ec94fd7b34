//===- FloatContraction.cpp - Feeds a product whose factors have the type of its sums -===//

#include "Contraction.h"

namespace snug::cpu {
namespace {

template <typename T> class FloatMultiplier {
  static constexpr int64_t kGroup = ContractionPlan::kRowGroup, kBytes = sizeof(T), kPanel = kPanelColumns<T>;

public:
  FloatMultiplier(const Contraction<T> &job, Place &at, Carver space) : job(job), plan(job.plan), at(at) {
    packedA = space.take<T>(plan.packedABytes());
    packedB = space.take<T>(plan.packedBBytes());
    staging = space.take<T>(plan.stagingBytes());
    panelWidth = min(kPanel, plan.blockRowBytes() / kBytes);
    if (plan.bFeed == Feed::Streamed)
      fillOffsets(stagingRows, plan.groupRows(), 0, plan.blockRowBytes() / kBytes);
    aRowStride = plan.packsAByColumns() ? 1 : plan.depthBytes() / kBytes;
    aDepthStride = plan.packsAByColumns() ? wholeLines(plan.groupRows() * kBytes) / kBytes : 1;
    if (plan.aFeed != Feed::InPlace)
      fillOffsets(aRows, plan.groupRows(), 0, aRowStride);
    product.aStep = plan.aFeed == Feed::InPlace ? plan.a.columns.lastStride() : aDepthStride;
    product.bStep = plan.readsBInPlace() ? plan.b.rows.lastStride() : panelWidth;
    product.terms = terms;
    product.aRows = aRows;
    product.startRows = stagingRows;
    product.sign = 1;
  }

  int64_t groupRows() const { return kGroup; }
  Destination<T> &destination() { return product; }

  /// One for each register tile.
  int64_t stepsFor(int64_t rows) const {
    return ceilDiv(rows, at.columns.count < kPanel ? 8 : kPanelRows) * ceilDiv(at.columns.count, kPanel) *
           ceilDiv(at.span.count, plan.depthBlock);
  }

  void packSpanOfB() {
    for (int64_t k = at.span.first; k < at.span.end(); k += plan.depthBlock) {
      at.depth = blockAt(k, plan.depthBlock, at.span.end());
      if (plan.bFeed == Feed::Computed)
        computePanels();
      else if (plan.bFeed == Feed::Copied)
        copyPanels();
      else
        transposeColumns();
    }
  }

  void multiply(Range group) {
    feedA(group);
    feedB();
    product.rows = group.count;
    product.columns = at.columns.count;
    if (plan.bFeed == Feed::Streamed)
      streamAllButLastRows();
    else
      listTerms(at.depth);
    cpu::multiply(product);
  }

private:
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
      list(0, range.count, (range.first - at.depth.first) * step);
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
      return job.computeA(job.launch, at.batch, group.first, group.count, at.depth.first, at.depth.count, packedA,
                          aRowStride);
    if (plan.aFeed == Feed::ComputedByColumns)
      return job.computeA(job.launch, at.batch, at.depth.first, at.depth.count, group.first, group.count, packedA,
                          aDepthStride);
    const T *a = job.a + offsetAt(plan.a.batch, at.batch);
    if (plan.aFeed == Feed::InPlace) {
      product.a = a;
      return listOffsets(aRows, plan.a.rows, group);
    }
    int64_t offsets[ContractionPlan::kMostDepth];
    listOffsets(offsets, plan.a.columns, at.depth);
    a += group.first;
    if (plan.aFeed == Feed::Copied)
      for (int64_t k = 0; k < at.depth.count; ++k)
        copyAndPad(packedA + k * aDepthStride, a + offsets[k], group.count);
    else
      for (int64_t k = 0; k < at.depth.count; k += kLanes<T>)
        transposeIn(packedA + k, aRowStride, a, offsets + k, min(kLanes<T>, at.depth.count - k), group.count);
  }

  /// Where a column starts in the packed panels, at the present block of the depth.
  T *packedColumn(int64_t column) const {
    return packedB + (column / kPanel * at.span.count + at.depth.first - at.span.first) * panelWidth + column % kPanel;
  }

  void feedB() {
    if (plan.readsBInPlace()) {
      product.b = job.b + offsetAt(plan.b.batch, at.batch) + at.columns.first;
      product.panelStride = kPanel;
    } else {
      product.b = packedColumn(0);
      product.panelStride = at.span.count * panelWidth;
    }
  }

  /// Stale bits in unused lanes could be subnormal numbers, which are slow.
  void clearLastVector() {
    if (int64_t rest = at.columns.count % kLanes<T>)
      for (int64_t k = 0; k < at.depth.count; ++k)
        store(packedColumn(at.columns.count - rest) + k * panelWidth, Vector<T>(0));
  }

  void computePanels() {
    clearLastVector();
    for (int64_t j = 0; j < at.columns.count; j += kPanel)
      job.computeB(job.launch, at.batch, at.depth.first, at.depth.count, at.columns.first + j,
                   min(kPanel, at.columns.count - j), packedColumn(j), panelWidth);
  }

  void copyPanels() {
    // These many rows are read side by side: few enough for the hardware to prefetch each.
    constexpr int64_t kStreams = 8;
    int64_t offsets[ContractionPlan::kMostDepth], width = panelWidth;
    listOffsets(offsets, plan.b.rows, at.depth);
    if (plan.b.columns.rank > 1)
      clearLastVector();
    const T *b = job.b + offsetAt(plan.b.batch, at.batch);
    int64_t streams = plan.b.columns.rank == 1 && at.columns.count > kPanel ? kStreams : at.depth.count;
    for (int64_t first = 0; first < at.depth.count; first += streams)
      forRuns(plan.b.columns, at.columns, [&](int64_t done, int64_t count, int64_t offset) {
        for (int64_t j = 0, part = 0; j < count; j += part) {
          part = min(count - j, kPanel - (done + j) % kPanel);
          copyRows(packedColumn(done + j) + first * width, width, b + offset + j, offsets + first,
                   min(streams, at.depth.count - first), part);
        }
      });
  }

  void transposeColumns() {
    int64_t offsets[kLanes<T>], stagingStride = plan.depthBytes() / kBytes;
    for (int64_t j = 0; j < at.columns.count; j += kLanes<T>) {
      int64_t count = min(kLanes<T>, at.columns.count - j);
      if (plan.bFeed == Feed::ComputedByColumns) {
        job.computeB(job.launch, at.batch, at.columns.first + j, count, at.depth.first, at.depth.count, staging,
                     stagingStride);
        fillOffsets(offsets, count, 0, stagingStride);
        transposeIn(packedColumn(j), panelWidth, staging, offsets, count, at.depth.count);
        continue;
      }
      listOffsets(offsets, plan.b.columns, {at.columns.first + j, count});
      const T *b = job.b + offsetAt(plan.b.batch, at.batch);
      forRuns(plan.b.rows, at.depth, [&](int64_t done, int64_t length, int64_t offset) {
        transposeIn(packedColumn(j) + done * panelWidth, panelWidth, b + offset, offsets, count, length);
      });
    }
  }

  /// Each few rows of B go on from the sums that the ones before left, which rounds as one long sum does.
  void streamAllButLastRows() {
    constexpr int64_t kRows = ContractionPlan::kStreamedRows;
    Destination<T> last = product;
    product.start = product.in = nullptr;
    product.out = staging;
    product.outRows = stagingRows;
    for (int64_t first = at.depth.first;; first += kRows) {
      Range range = blockAt(first, kRows, at.depth.end());
      listTerms(range);
      if (plan.nextB.elementBytes)
        product.nextB = lookahead(job.nextB, plan.nextB, at.batch, blockAt(range.end(), kRows, plan.depth), at.columns,
                                  stepsFor(product.rows));
      if (range.end() == at.depth.end())
        break;
      cpu::multiply(product);
      product.start = staging;
    }
    destination() = {last.in, last.inRows, last.out, last.outRows, product.nextA, product.nextB};
  }

  const Contraction<T> &job;
  const ContractionPlan &plan;
  Place &at;
  T *packedA, *packedB, *staging;
  int64_t aRowStride, aDepthStride, panelWidth;
  int64_t firstListed = -1;
  Product<T> product;
  int64_t aRows[kGroup], stagingRows[kGroup];
  TermRun terms[ContractionPlan::kMostDepth / 2 + 1];
};

} // namespace

extern "C" void snug_contract_f32(const Contraction<float> *job) { contract<FloatMultiplier<float>>(*job); }
extern "C" void snug_contract_f64(const Contraction<double> *job) { contract<FloatMultiplier<double>>(*job); }

} // namespace snug::cpu
