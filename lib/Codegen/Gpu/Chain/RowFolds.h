//===- RowFolds.h - The states of a chain's folds, in registers -----------===//

#pragma once

#include "WarpTile.h"

#include <memory>

namespace snug {

/// What a fold takes from one tile.
struct FoldInputs {
  /// For each input.
  SmallVector<Share, 2> values;
  /// For each of a thread's columns, whether the plane has it.
  IrValues isInside;
  Slab weights;
};

/// It starts afresh where it is made.
class RowFold {
public:
  virtual ~RowFold() = default;

  virtual void add(const FoldInputs &inputs) = 0;
  /// Multiplies the sums of one row.
  void rescale(int row, Ir factor);
  /// After the last tile.
  virtual void finish() {}

  /// For each state, a thread's elements of one row.
  Share statesOf(int row) const;
  /// Those elements come in runs of this many, which the lanes of the row take in turn. With 0, each lane has the one.
  int run = 0;

protected:
  RowFold(PassBuilder &p, WarpTile &tile) : p(p), tile(tile) {}
  /// Gives each row `width` copies of each value.
  void start(ArrayRef<Ir> values, int width);
  size_t placeOf(size_t state, int row, int element = 0) const { return (state * tile.rows + row) * width + element; }

  PassBuilder &p;
  WarpTile &tile;
  Variables states;
  size_t stateCount = 0;
  int width = 1;
};

/// Its states are the maximum, the shift, and what the last tile did to the scale of exp(-shift).
std::unique_ptr<RowFold> makeRunningMaximum(PassBuilder &p, WarpTile &tile);
std::unique_ptr<RowFold> makeReduction(PassBuilder &p, WarpTile &tile, const Combiner &combiner, ArrayRef<Ir> inits);
std::unique_ptr<RowFold> makeWeightedSum(PassBuilder &p, WarpTile &tile, ProductUnit unit, int paddedWidth);
std::unique_ptr<RowFold> makeTopK(PassBuilder &p, WarpTile &tile, const ScalarFunction &comparator,
                                  ArrayRef<DType> types, int keep);

} // namespace snug
