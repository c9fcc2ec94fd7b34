//===- ChainPass.cpp - Runs a chain with its plane in registers -----------===//
//
// A block takes one tile of rows, whose factors stay in shared memory. Each pass walks
// over the tiles of columns that its masks leave, and brings the next while it works
// on one. Warps have rows of their own, so they meet only to hand over a buffer.
//
// What a skip rests on may be known only at the end, as that exp(fill - max) is 0.
// If that fails for some row, the block starts the pass again and skips nothing.
//
//===----------------------------------------------------------------------===//

#include "LiveTiles.h"
#include "RowFolds.h"
#include "SlabReader.h"

#include "snug/Support/Arithmetic.h"

#include <deque>
#include <numeric>

namespace snug {

namespace {

using Readers = std::deque<SlabReader>;

Slab slabOf(const Readers &readers, const ChainKernel::Matrix &matrix, Index buffer) {
  const SlabReader &reader = *llvm::find_if(readers, [&](const SlabReader &each) {
    return each.tile.value == matrix.value && each.tile.terms == AxisList{matrix.axis};
  });
  return {reader.slab(buffer), reader.tile.pitch, true};
}

/// What the passes of a block share.
struct ChainBlock {
  ChainBlock(PassBuilder &p, const ChainPass &chain)
      : p(p), chain(chain), kernel(chain.kernel), tile(p, chain.tiles), origin(p, kernel.exprs, kernel.axes) {
    int64_t down = ceilDiv(kernel.size.rows, chain.tiles.rows());
    // The longest blocks start first, in as many members of the batch as the cache is likely to hold.
    constexpr int64_t kMembersTogether = 8;
    int64_t together = std::gcd(kernel.size.batch, kMembersTogether);
    Index number = p.block / together % down;
    top = (kernel.endsHeavy ? down - 1 - number : number) * chain.tiles.rows();
    origin.moveTo(kernel.batch, p.block / (together * down) * together + p.block % together);
    for (const FactorTile &factor : chain.rowFactors)
      rowFactors.emplace_back(p, factor, origin, 1, factor.depth).start({top, p.zero(), p.zero()});
    for (int row = 0; row < tile.rows; ++row)
      rows.emplace_back(origin).moveTo(kernel.rows, (top + tile.rowAt(row)).atMost(kernel.size.rows - 1));
  }

  PassBuilder &p;
  const ChainPass &chain;
  const ChainKernel &kernel;
  WarpTile tile;
  /// Has only the batch axes set.
  Points origin;
  Index top;
  Readers rowFactors;
  /// For each of a thread's rows, with the states of the passes so far. Past the last row, they repeat it.
  std::vector<Points> rows;
};

class PassEmitter {
public:
  PassEmitter(ChainBlock &block, size_t number)
      : block(block), p(block.p), b(p.ir()), kernel(block.kernel), tiles(block.chain.tiles), tile(block.tile),
        pass(kernel.passes[number]), needed(neededBy(kernel, pass)),
        live(p, block.chain, pass.skips, block.origin, block.top) {
    for (const FactorTile &factor : block.chain.columnFactors[number])
      readers.emplace_back(p, factor, block.origin, tiles.buffers, factor.depth);
  }

  void run() {
    std::vector<bool> isLate = findLate();
    for (Points &row : block.rows)
      for (ExprId id : needed)
        if (!isLate[id] && !(kernel.exprs[id].axes & bitsOf(kernel.columns)))
          row.evaluate(id);
    if (llvm::none_of(pass.skips, [&](const ChainKernel::Skip &skip) { return isLate[skip.rowVanishes]; })) {
      sweep(pass.skips.empty() ? b.getFalse() : rowsVanish(block.rows));
    } else {
      Variables skips(b, {b.getTrue()});
      auto fails = [&] {
        sweep(skips[0]);
        std::vector<Points> rows = block.rows;
        giveStates(rows);
        return b.CreateAnd(skips[0], b.CreateNot(rowsVanish(rows)));
      };
      p.repeatWhile(fails, [&] { skips.set(0, b.getFalse()); });
    }
    giveStates(block.rows);
    for (auto [fold, state] : llvm::zip_equal(pass.folds, states))
      for (int row = 0; row < tile.rows && !fold.stores.empty(); ++row)
        p.when(p.isBelow(block.top + tile.rowAt(row), kernel.size.rows, roundUp(kernel.size.rows, tiles.rows())),
               [&] { store(fold, *state, row); });
  }

private:
  /// Marks what needs a state of this pass.
  std::vector<bool> findLate() const {
    std::vector<bool> isLate;
    for (const Expr &expr : kernel.exprs)
      isLate.push_back((expr.kind == ExprKind::Argument && expr.value >= pass.folds[0].firstState) ||
                       llvm::any_of(expr.operands, [&](ExprId id) { return bool(isLate[id]); }));
    return isLate;
  }

  Ir rowsVanish(ArrayRef<Points> rows) {
    Ir all = b.getTrue();
    for (Points row : rows)
      for (const ChainKernel::Skip &skip : pass.skips)
        all = p.both(all, row.value(skip.rowVanishes));
    return p.holdsInBlock(all);
  }

  ProductUnit unitOf(ExprId factor, bool allowsTf32) const {
    return unitFor(kernel.exprs[factor].type, allowsTf32, gpuModelOf(p.target));
  }

  int paddedExtent(const ChainKernel::Matrix &matrix) const {
    return int(roundUp(kernel.axes[matrix.axis].extent, kChainAcrossGrain));
  }

  std::unique_ptr<RowFold> startFold(const ChainKernel::Fold &fold) {
    const Reduction &reduction = fold.reduction;
    switch (fold.kind) {
    case FoldKind::RunningMax:
      return makeRunningMaximum(p, tile);
    case FoldKind::Reduce:
      return makeReduction(p, tile, reduction.combiner, Points(block.origin).values(reduction.inits, 0));
    case FoldKind::Product:
      return makeWeightedSum(p, tile, unitOf(reduction.inputs[0], fold.allowsTf32), paddedExtent(fold.weights));
    case FoldKind::TopK:
      break;
    }
    SmallVector<DType> types(llvm::map_range(reduction.inputs, [&](ExprId id) { return kernel.exprs[id].type; }));
    return makeTopK(p, tile, reduction.combiner.function, types, int(kernel.axes[fold.weights.axis].extent));
  }

  /// Brings the factors of tile `number`, if there is one, and runs `meanwhile` as they come.
  void bring(Index number, Index buffer, PassBuilder::Body meanwhile) {
    SlabReader::Place place{number * tiles.columns, p.zero(), buffer};
    Ir exists = number < live.count;
    auto start = [&](bool early) {
      return p.valuesWhen(exists, [&] {
        IrValues held;
        for (SlabReader &reader : readers)
          if (early == (tiles.buffers > 1 || reader.tile.transfer == Transfer::Held))
            llvm::append_range(held, reader.start(place));
        return held;
      });
    };
    IrValues held = start(true);
    meanwhile();
    if (tiles.buffers == 1)
      p.syncBlock();
    start(false);
    p.when(exists, [&] {
      ArrayRef<Ir> rest = held;
      for (SlabReader &reader : readers)
        reader.finish(place, rest);
    });
    if (gpuModelOf(p.target).hasAmpereMma) {
      commitCopies(p);
      waitForCopies(p, 0);
    }
    p.syncBlock();
  }

  void sweep(Ir skips) {
    for (const ChainKernel::Fold &fold : pass.folds)
      states.push_back(startFold(fold));
    Variables now(b, {live.next(p.zero(), skips), p.zero()});
    bring(p.index(now[0]), p.zero(), [] {});
    p.repeatWhile([&] { return p.index(now[0]) < live.count; },
                  [&] {
                    Index number = p.index(now[0]), buffer = p.index(now[1]);
                    Index next = live.next(number + 1, skips), other = (buffer + 1) % tiles.buffers;
                    bring(next, other, [&] { addTile(number * tiles.columns, buffer); });
                    now.set({next, other});
                  });
    for (const std::unique_ptr<RowFold> &state : states)
      state->finish();
  }

  /// For each of a thread's rows, its points in the tile, which know the products and what their columns bring.
  std::vector<std::vector<Points>> pointsOfTile(Index left, Index buffer, int lanes) {
    std::vector<std::vector<Points>> points(tile.rows);
    bool isRagged = kernel.size.columns % tiles.columns != 0;
    for (int column = 0; column < tile.columns; column += lanes) {
      Index place = left + tile.columnAt(column);
      for (auto [row, line] : llvm::zip_equal(block.rows, points)) {
        line.emplace_back(row).moveTo(kernel.columns, isRagged ? place.atMost(kernel.size.columns - lanes) : place);
        line.back().spread(kernel.columns.back(), lanes);
      }
      for (const SlabReader &reader : readers)
        if (reader.tile.terms.empty()) {
          IrValues values = p.loadRun(reader.slab(buffer), tile.columnAt(column), lanes);
          for (std::vector<Points> &line : points)
            line.back().assume(reader.tile.value, values);
        }
    }
    for (ExprId id : needed) {
      const Expr &expr = kernel.exprs[id];
      if (expr.kind != ExprKind::Argument || expr.value >= std::ssize(kernel.products))
        continue;
      const ChainKernel::Product &product = kernel.products[expr.value];
      Share sums = tile.multiply(unitOf(product.rows.value, product.allowsTf32),
                                 slabOf(block.rowFactors, product.rows, p.zero()),
                                 slabOf(readers, product.columns, buffer), paddedExtent(product.rows));
      for (auto [row, line] : llvm::zip_equal(sums, points))
        for (auto [number, point] : llvm::enumerate(line))
          point.setAccumulator(int(expr.value), ArrayRef(row).slice(number * lanes, lanes));
    }
    return points;
  }

  void addTile(Index left, Index buffer) {
    int lanes = kernel.axes[kernel.columns.back()].extent % 2 == 0 ? 2 : 1;
    std::vector<std::vector<Points>> points = pointsOfTile(left, buffer, lanes);
    FoldInputs inputs;
    for (int column = 0; column < tile.columns; ++column)
      inputs.isInside.push_back(
          p.isBelow(left + tile.columnAt(column), kernel.size.columns, roundUp(kernel.size.columns, tiles.columns)));
    for (auto [fold, state] : llvm::zip_equal(pass.folds, states)) {
      inputs.values.clear();
      for (ExprId input : fold.reduction.inputs)
        for (auto [share, line] : llvm::zip_equal(inputs.values.emplace_back(tile.rows), points))
          for (int column = 0; column < tile.columns; ++column)
            share.push_back(inputAt(fold, input, line[column / lanes], column % lanes));
      if (fold.kind == FoldKind::Product)
        inputs.weights = slabOf(readers, fold.weights, buffer);
      for (int row = 0; row < tile.rows && fold.follows >= 0; ++row)
        state->rescale(row, states[fold.follows]->statesOf(row)[2][0]);
      state->add(inputs);
      for (int row = 0; row < tile.rows && fold.kind == FoldKind::RunningMax; ++row)
        for (Points &point : points[row])
          point.setAccumulator(fold.firstState + 1, state->statesOf(row)[1]);
    }
  }

  /// Tensor cores get their halves unrounded, since one instruction rounds and packs two.
  Ir inputAt(const ChainKernel::Fold &fold, ExprId input, Points &point, int lane) {
    const Expr &expr = kernel.exprs[input];
    if (fold.kind != FoldKind::Product)
      return point.value(input, lane);
    if (!isHalf(unitOf(input, fold.allowsTf32)))
      return p.convert(point.value(input, lane), expr.type, DType::F32);
    bool isRounded = expr.is(ScalarOp::Convert) && kernel.exprs[expr.operands[0]].type == DType::F32 &&
                     (expr.axes & bitsOf(kernel.rows));
    return point.value(isRounded ? expr.operands[0] : input, lane);
  }

  void giveStates(std::vector<Points> &rows) {
    for (auto [fold, state] : llvm::zip_equal(pass.folds, states))
      for (int row = 0; row < tile.rows && state->run == 0; ++row) {
        Share values = state->statesOf(row);
        for (size_t number = 0; number < values.size() - (fold.kind == FoldKind::RunningMax); ++number)
          rows[row].setAccumulator(fold.firstState + int(number), values[number]);
      }
  }

  void store(const ChainKernel::Fold &fold, const RowFold &state, int row) {
    if (state.run == 0)
      return p.when(tile.quarter().equals(0), [&] { Points(block.rows[row]).writeAll(fold.stores); });
    Share values = state.statesOf(row);
    int64_t width = kernel.axes[fold.weights.axis].extent;
    int held = int(values[0].size()), lanes = fold.kind == FoldKind::Product && width % state.run == 0 ? state.run : 1;
    for (int first = 0; first < held; first += lanes) {
      Index place = WarpTile::placeOf(tile.quarter(), first, state.run);
      p.when(p.isBelow(place, width, int64_t(held) * kLanesPerRow), [&] {
        Points points = block.rows[row];
        points.moveTo(fold.weights.axis, place);
        points.spread(fold.weights.axis, lanes);
        for (auto [number, elements] : llvm::enumerate(values))
          points.setAccumulator(fold.firstState + int(number), ArrayRef(elements).slice(first, lanes));
        points.writeAll(fold.stores);
      });
    }
  }

  ChainBlock &block;
  PassBuilder &p;
  llvm::IRBuilder<> &b;
  const ChainKernel &kernel;
  const ChainTiles &tiles;
  WarpTile &tile;
  const ChainKernel::Pass &pass;
  std::vector<ExprId> needed;
  LiveTiles live;
  Readers readers;
  std::vector<std::unique_ptr<RowFold>> states;
};

} // namespace

void emitPass(PassBuilder &p, const ChainPass &pass) {
  ChainBlock block(p, pass);
  int64_t kept = p.sharedInUse();
  for (size_t number = 0; number < pass.kernel.passes.size(); ++number) {
    PassEmitter(block, number).run();
    p.releaseShared(kept);
  }
}

} // namespace snug
