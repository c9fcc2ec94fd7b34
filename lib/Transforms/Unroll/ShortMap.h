//===- ShortMap.h - Takes a map apart along a short dimension -------------===//

#pragma once

#include "snug/Graph/Builder.h"

#include <map>

namespace snug {

/// The elementwise nodes that make an array from broadcasts or from stacked pieces.
class ShortMap {
public:
  ShortMap(Builder &builder, Value x, int64_t dim);

  /// Whether the array is such a map, so that taking it apart slices no large array.
  bool isFound() const { return found; }
  bool readsStack() const { return hasStack; }
  /// One position along the dimension, which is dropped. It works for any array.
  Value at(int64_t position) { return at(root, rootDim, position); }

private:
  bool collect(Value x, int64_t dim);
  Value at(Value x, int64_t dim, int64_t position);

  Builder &builder;
  Value root;
  int64_t rootDim;
  bool found = false, hasStack = false;
  /// Elementwise nodes, each with the dimension along which it is taken apart.
  SmallVector<std::pair<Value, int64_t>> opened;
  std::map<std::tuple<Value, int64_t, int64_t>, Value> made;
};

/// Replaces a sort of a few elements by a network of minima and maxima, if it understands the comparator.
Value sortByNetwork(Builder &builder, const Node &sort);

} // namespace snug
