//===- Placer.h - Decides which values take over the place of another -----===//
//
// A place is a number that the caller gives out: a buffer for bufferization, and
// only a name for the planner, which must foresee the same choices. First the caller
// says how long each value is needed, and where results must end. Then it asks, step
// by step. In a loop's body whose carry is in place 0:
//
//   step 0   a = exp(carry)       carry dies here, element for element: a takes place 0
//   step 1   b = sort(a)          nothing that it may overwrite dies: a new temporary
//   step 2   next = add(a, b)     bound for place 0, where a dies: it takes that, not b's
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <climits>

namespace snug {

using Place = int32_t;
constexpr Place kNowhere = -1;

/// Pairs of a result of control flow and the operand whose place it starts in.
SmallVector<std::pair<int, int>> carriesOf(const Graph &graph, const Node &node);

class Placer {
public:
  explicit Placer(const Graph &graph);

  void noteUse(Value value, int step) { at(value).lastUse = std::max(at(value).lastUse, step); }
  /// A value that is two results is bound for the first place.
  void noteResult(Value value, Place destination);
  /// `base` should be made where its update is bound for. Call it from the last step to the first.
  void noteUpdate(Value update, Value base);

  /// For what is there before the first step. It may be overwritten only if its place is a result's.
  void setPlace(Value value, Place place);

  int lastUseOf(Value value) const { return at(value).lastUse; }
  Place placeOf(Value value) const { return at(value).place; }
  /// Whether a value has been there that could be overwritten.
  bool wasUsed(Place place) const { return busyUntil.contains(place); }
  bool diesAt(Place place, int step) const { return busyUntil.lookup_or(place, INT_MAX) == step; }

  /// The place that `value` is bound for if that is free; else one of `dying`, the places that this step may overwrite
  /// with it, unless another result needs that one; else nowhere.
  Place choose(Value value, int step, ArrayRef<Place> dying = {}) const;
  Place occupy(Value value, Place place, int step);

private:
  struct State {
    int lastUse = -1;
    Place destination = kNowhere, place = kNowhere;
  };
  State &at(Value value) { return values[firstValue[value.node] + value.result]; }
  const State &at(Value value) const { return values[firstValue[value.node] + value.result]; }

  const Graph &graph;
  std::vector<size_t> firstValue;
  std::vector<State> values;
  llvm::SmallDenseSet<Place> destinations;
  /// For each place that may be overwritten, the last step that needs what it holds.
  llvm::DenseMap<Place, int> busyUntil;
};

} // namespace snug
