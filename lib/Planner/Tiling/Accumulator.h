//===- Accumulator.h - Combines the tiles of a reduced factor -------------===//
//
// One accumulator serves a loop whose trips run in turn. A parallel loop has one
// for each of its parts, stacked along a new first dimension, and these are
// combined in order at the end: the plan fixes the rounding, not the threads.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Factors.h"

namespace snug {

class Accumulator {
public:
  /// With `parts` above 1, the accumulators are stacked. Each takes about `tiles` tiles.
  Accumulator(Node node, const Factor &factor, int parts, int64_t tiles)
      : node(std::move(node)), factor(factor), parts(parts), tileCount(tiles) {}
  /// For a plain sum of arrays.
  static Accumulator ofSum(const Shape &shape, const Factor &factor, int parts, int64_t tiles) {
    return {Node{.shapes = {shape}}, factor, parts, tiles};
  }

  /// Whether the tiles may be combined in any order.
  static bool canBeStacked(const Node &node);

  /// The operands of the node that `start` and `finish` need: a reduction's inits, or the arrays scattered into.
  static ArrayRef<Value> initialOperands(const Node &node);

  Values start(Builder &b, ArrayRef<Value> initial) const;
  /// Takes tiles of the node's operands, or the one term of a plain sum. `part` is an S64 scalar, used only when
  /// stacked.
  Values add(Builder &b, ArrayRef<Value> sums, Values tiles, Value part) const;
  Values finish(Builder &b, ArrayRef<Value> sums, ArrayRef<Value> initial) const;

private:
  std::optional<ScalarOp> simpleOperation() const;
  DType typeOfTile(int result) const;
  Shape shapeOfSum(int result) const;
  Values addTile(Builder &b, Values tiles) const;
  Values addScatter(Builder &b, ArrayRef<Value> sums, Values tiles, Value part) const;

  Node node;
  const Factor &factor;
  int parts;
  int64_t tileCount;
};

} // namespace snug
