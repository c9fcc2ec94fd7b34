//===- ContractionPass.cpp - Dots and convolutions through shared memory --===//
//
// While one pair of slabs is multiplied, the loads of the next are in flight: as
// asynchronous copies, or else into registers, where the factors' own arithmetic
// follows. The sums then pass through shared memory again, so that the
// epilogue is emitted once and its stores are coalesced.
//
//===----------------------------------------------------------------------===//

#include "SlabReader.h"
#include "TensorCores.h"
#include "TileProduct.h"

#include "snug/Support/Arithmetic.h"

namespace snug {

namespace {

class ContractionEmitter {
public:
  ContractionEmitter(PassBuilder &p, const ContractionPass &pass)
      : p(p), pass(pass), height(pointsOf(pass.kernel.axes, pass.rows.axes)),
        width(pointsOf(pass.kernel.axes, pass.columns.axes)), origin(p, pass.kernel.exprs, pass.kernel.axes),
        product(makeTileProduct(p, pass)) {
    int64_t down = ceilDiv(height, pass.rows.size), across = ceilDiv(width, pass.columns.size);
    int64_t batches = pointsOf(pass.kernel.axes, pass.batch);
    left = p.block % across * pass.columns.size;
    top = p.block / across % down * pass.rows.size;
    matrix = p.block / (across * down);
    split = pass.splits > 1 ? matrix / batches : p.zero();
    origin.moveTo(pass.batch, matrix % batches);
  }

  void multiply() {
    int64_t depth = pass.rows.depth, paddedTerms = pass.splits * pass.steps * depth;
    SlabReader rows(p, pass.rows, origin, pass.stages, paddedTerms);
    SlabReader columns(p, pass.columns, origin, pass.stages, paddedTerms);
    if (pass.unit == ProductUnit::MmaTf32)
      rows.convert = columns.convert = [this](Ir value) {
        return p.ir().CreateBitCast(TensorCores(p, pass.unit, DType::F32, DType::F32).rounded(value), value->getType());
      };
    bool isAsync = pass.rows.transfer == Transfer::Async;
    // Runs `meanwhile` between the loads of a step and their first use.
    auto bring = [&](Index step, Ir exists, PassBuilder::Body meanwhile) {
      Index term = (split * pass.steps + step) * depth, buffer = step % pass.stages;
      IrValues held = p.valuesWhen(exists, [&] {
        IrValues all = rows.start({top, term, buffer});
        llvm::append_range(all, columns.start({left, term, buffer}));
        return all;
      });
      if (isAsync)
        commitCopies(p);
      meanwhile();
      p.when(exists, [&] {
        ArrayRef<Ir> rest = held;
        rows.finish({top, term, buffer}, rest);
        columns.finish({left, term, buffer}, rest);
      });
    };
    int ahead = pass.stages - 1;
    auto waitForOldest = [&] {
      if (isAsync)
        waitForCopies(p, ahead - 1);
      p.syncBlock();
    };
    for (int64_t step = 0; step < ahead; ++step)
      bring(p.index(step), p.ir().getInt1(step < pass.steps), [] {});
    waitForOldest();
    p.loop(pass.steps, [&](Index step) {
      bring(step + ahead, step + ahead < pass.steps,
            [&] { product->add(rows.slab(step % pass.stages), columns.slab(step % pass.stages)); });
      waitForOldest();
    });
  }

  void storeSums() {
    p.releaseShared();
    Memory staged = p.takeShared(pass.kernel.type, int64_t(pass.stagedRows) * pass.stagedPitch);
    int parts = pass.rows.size / pass.stagedRows;
    int turns = pass.stagedRows * pass.columns.size / pass.lanes / kGpuBlockSize, batch = std::min(turns, batchSize());
    p.loop(parts, [&](Index part) {
      product->forEachRun([&](Index row, Index column, ArrayRef<Ir> sums) {
        p.when(parts == 1 ? p.ir().getTrue() : (row / pass.stagedRows).equals(part),
               [&] { p.storeRun(staged, row % pass.stagedRows * pass.stagedPitch + column, sums); });
      });
      p.syncBlock();
      p.loop(turns / batch, [&](Index trip) { storeBatch(staged, top + part * pass.stagedRows, trip * batch, batch); });
      if (parts > 1)
        p.syncBlock();
    });
  }

private:
  /// An epilogue that waits for memory runs for several rows at once.
  int batchSize() const {
    constexpr size_t kSmallEpilogue = 48;
    SmallVector<ExprId, 4> roots;
    for (const Store &store : pass.kernel.stores)
      llvm::append_range(roots, store.values);
    std::vector<ExprId> needed = neededBy(pass.kernel.exprs, roots);
    auto loadsEachRow = [&](ExprId id) {
      const Expr &expr = pass.kernel.exprs[id];
      return expr.kind == ExprKind::Load && expr.dependsOn(pass.rows.axes.back());
    };
    return pass.splits == 1 && needed.size() <= kSmallEpilogue && llvm::any_of(needed, loadsEachRow) ? 4 : 1;
  }

  void storeBatch(const Memory &staged, Index firstRow, Index firstTurn, int count) {
    int inRow = pass.columns.size / pass.lanes, rowsPerTurn = kGpuBlockSize / inRow;
    Index column = p.thread % inRow * pass.lanes, row = firstTurn * rowsPerTurn + p.thread / inRow;
    auto storeRows = [&](Index first, int rows) {
      std::vector<Points> batch;
      for (int number = 0; number < rows; ++number) {
        Index now = first + number * rowsPerTurn;
        IrValues sums = p.loadRun(staged, now * pass.stagedPitch + column, pass.lanes);
        if (pass.splits > 1)
          p.storeRun(p.slots.back(), (matrix * height + firstRow + now) * width + left + column, sums);
        else
          batch.push_back(epilogueAt(firstRow + now, left + column, sums));
      }
      for (Points &points : batch)
        points.writeAll(pass.kernel.stores);
    };
    p.when(p.isBelow(left + column, width, roundUp(width, pass.columns.size)), [&] {
      Index end = row + count * rowsPerTurn;
      Ir whole = p.isBelow(firstRow + end - rowsPerTurn, height, roundUp(height, pass.rows.size));
      p.when(whole, [&] { storeRows(row, count); });
      if (count > 1 && height % pass.rows.size != 0)
        p.when(p.ir().CreateNot(whole),
               [&] { p.loop(row, height - firstRow, rowsPerTurn, [&](Index now) { storeRows(now, 1); }); });
    });
  }

  Points epilogueAt(Index row, Index column, ArrayRef<Ir> sums) const {
    Points points = origin;
    points.moveTo(pass.rows.axes, row);
    points.moveTo(pass.columns.axes, column);
    points.spread(pass.columns.axes.back(), pass.lanes);
    points.setAccumulator(0, sums);
    for (const Store &store : pass.kernel.stores)
      points.prepare(store);
    return points;
  }

  PassBuilder &p;
  const ContractionPass &pass;
  int64_t height, width;
  /// Has only the batch axes set.
  Points origin;
  std::unique_ptr<TileProduct> product;
  /// `matrix` counts through the splits and then the batch.
  Index top, left, matrix, split;
};

} // namespace

void emitPass(PassBuilder &p, const ContractionPass &pass) {
  ContractionEmitter emitter(p, pass);
  emitter.multiply();
  emitter.storeSums();
}

} // namespace snug
