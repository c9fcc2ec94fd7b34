//===- RowFolds.cpp - The states of a chain's folds, in registers ---------===//

#include "RowFolds.h"

#include <cmath>

namespace snug {

using enum ScalarOp;

void RowFold::start(ArrayRef<Ir> values, int elements) {
  std::tie(stateCount, width) = std::pair(values.size(), elements);
  IrValues all;
  for (Ir value : values)
    all.append(size_t(tile.rows) * width, value);
  states = {p.ir(), all};
}

void RowFold::rescale(int row, Ir factor) {
  for (int element = 0; element < width; ++element)
    states.set(placeOf(0, row, element), p.apply(Mul, DType::F32, {states[placeOf(0, row, element)], factor}));
}

Share RowFold::statesOf(int row) const {
  Share share(stateCount);
  for (auto [state, elements] : llvm::enumerate(share))
    for (int element = 0; element < width; ++element)
      elements.push_back(states[placeOf(state, row, element)]);
  return share;
}

namespace {

class RunningMaximum final : public RowFold {
public:
  RunningMaximum(PassBuilder &p, WarpTile &tile) : RowFold(p, tile) {
    start({number(-INFINITY), number(0), number(0)}, 1);
  }

  void add(const FoldInputs &inputs) override {
    auto greater = [&](Ir x, Ir y) { return p.apply(Max, DType::F32, {x, y}); };
    for (int row = 0; row < tile.rows; ++row) {
      Ir old = states[placeOf(0, row)], maximum = old;
      for (auto [value, isInside] : llvm::zip_equal(inputs.values[0][row], inputs.isInside))
        maximum = greater(maximum, p.ir().CreateSelect(isInside, value, number(-INFINITY)));
      for (int64_t distance = 1; distance < kLanesPerRow; distance *= 2)
        maximum = greater(maximum, p.shuffle(PassBuilder::Shuffle::Butterfly, {maximum}, p.index(distance))[0]);
      // Until a finite element comes, the sums are zero and so is the scale.
      Ir shift = p.ir().CreateSelect(p.apply(IsFinite, DType::F32, {maximum}), maximum, number(0));
      states.set(placeOf(0, row), maximum);
      states.set(placeOf(1, row), shift);
      states.set(placeOf(2, row), p.apply(Exp, DType::F32, {p.apply(Sub, DType::F32, {old, shift})}));
    }
  }

private:
  Ir number(double value) const { return llvm::ConstantFP::get(p.ir().getFloatTy(), value); }
};

/// Each lane folds its own columns, and the four meet at the end.
class RowReduction final : public RowFold {
public:
  RowReduction(PassBuilder &p, WarpTile &tile, const Combiner &combiner, ArrayRef<Ir> inits)
      : RowFold(p, tile), function(combiner.function), inits(inits) {
    start(inits, 1);
  }

  /// A tile has a total of its own, which keeps a long sum's error down.
  void add(const FoldInputs &inputs) override {
    for (int row = 0; row < tile.rows; ++row) {
      IrValues total;
      for (auto [column, isInside] : llvm::enumerate(inputs.isInside)) {
        IrValues element;
        for (const Share &input : inputs.values)
          element.push_back(input[row][column]);
        element = p.choose(isInside, element, inits);
        total = total.empty() ? element : p.combine(function, total, element);
      }
      set(row, p.combine(function, get(row), total));
    }
  }

  void finish() override {
    for (int row = 0; row < tile.rows; ++row) {
      IrValues total = get(row);
      for (int64_t distance = 1; distance < kLanesPerRow; distance *= 2)
        total = p.combine(function, total, p.shuffle(PassBuilder::Shuffle::Butterfly, total, p.index(distance)));
      // A combiner may tell its sides apart, as one that breaks no ties does.
      set(row, p.shuffle(PassBuilder::Shuffle::FromLane, total, p.zero(), kLanesPerRow));
    }
  }

private:
  IrValues get(int row) const {
    return IrValues(llvm::map_range(statesOf(row), [](const IrValues &state) { return state[0]; }));
  }
  void set(int row, ArrayRef<Ir> values) {
    for (auto [state, value] : llvm::enumerate(values))
      states.set(placeOf(state, row), value);
  }

  const ScalarFunction &function;
  IrValues inits;
};

class WeightedSum final : public RowFold {
public:
  WeightedSum(PassBuilder &p, WarpTile &tile, ProductUnit unit, int paddedWidth) : RowFold(p, tile), unit(unit) {
    start({p.constant(DType::F32, 0)}, paddedWidth / kLanesPerRow);
    run = WarpTile::runOf(unit);
  }

  void add(const FoldInputs &inputs) override {
    Share terms = inputs.values[0];
    for (IrValues &row : terms)
      for (auto [term, isInside] : llvm::zip_equal(row, inputs.isInside))
        term = p.ir().CreateSelect(isInside, term, llvm::Constant::getNullValue(term->getType()));
    tile.accumulate(unit, terms, inputs.weights, states, width);
  }

private:
  ProductUnit unit;
};

} // namespace

std::unique_ptr<RowFold> makeRunningMaximum(PassBuilder &p, WarpTile &tile) {
  return std::make_unique<RunningMaximum>(p, tile);
}

std::unique_ptr<RowFold> makeReduction(PassBuilder &p, WarpTile &tile, const Combiner &combiner, ArrayRef<Ir> inits) {
  return std::make_unique<RowReduction>(p, tile, combiner, inits);
}

std::unique_ptr<RowFold> makeWeightedSum(PassBuilder &p, WarpTile &tile, ProductUnit unit, int paddedWidth) {
  return std::make_unique<WeightedSum>(p, tile, unit, paddedWidth);
}

} // namespace snug
