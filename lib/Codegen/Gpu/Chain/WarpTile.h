//===- WarpTile.h - A warp's tile of a chain's plane, and its products ----===//
//
// The tile lies in registers as the tensor cores leave their sums, whichever unit
// makes it. Those are also the places in which the tensor cores take a left factor,
// so one product feeds the next without passing through memory.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "TensorCores.h"

namespace snug {

/// A thread's share of a matrix: for each of its rows, its elements in that row.
using Share = SmallVector<IrValues, 4>;

class WarpTile {
public:
  WarpTile(PassBuilder &p, const ChainTiles &tiles)
      : rows(2 * tiles.fragments), columns(tiles.columns / kLanesPerRow), p(p),
        top(p.warp() * (tiles.fragments * kFragmentRows)) {}

  /// Which of the four lanes of a row this is.
  Index quarter() const { return p.lane() % kLanesPerRow; }
  /// Within the block's tile.
  Index rowAt(int row) const { return top + p.lane() / kLanesPerRow + row * (kFragmentRows / 2); }
  Index columnAt(int column) const { return placeOf(quarter(), column, 2); }
  /// Where a lane's element `number` lies in a row that the four lanes take in runs.
  static Index placeOf(Index quarter, int number, int run) {
    return quarter * run + (number / run * run * kLanesPerRow + number % run);
  }
  /// Of the sums that `accumulate` makes.
  static int runOf(ProductUnit unit) { return unit == ProductUnit::Fma ? 4 : 2; }

  /// Each sum starts at zero and takes its terms in order, as a pinned contraction's does.
  Share multiply(ProductUnit unit, const Slab &left, const Slab &right, int terms);
  /// Adds the product of the tile and `weights`, which has a line for each column. A half unit rounds an F32 tile.
  void accumulate(ProductUnit unit, const Share &tile, const Slab &weights, const Variables &sums, int width);

  /// That a thread holds.
  const int rows, columns;

private:
  IrValues readWidened(const Slab &slab, Index element);
  Share multiplyInLanes(const Slab &left, const Slab &right, int terms);
  void accumulateInLanes(const Share &tile, const Slab &weights, const Variables &sums, int width);
  Ir packedPair(Ir low, Ir high, DType type);
  IrValues readTf32Weights(TensorCores &cores, const Slab &weights, int column, int across);

  PassBuilder &p;
  Index top;
};

} // namespace snug
