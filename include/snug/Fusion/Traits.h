//===- Traits.h - How each node can take part in a kernel -----------------===//

#pragma once

#include "snug/Fusion/Machine.h"

#include "snug/Graph/Folds.h"
#include "snug/Graph/Graph.h"

namespace snug {

enum class Role : uint8_t {
  Leaf,   ///< Already in memory.
  Rename, ///< Reshape, Barrier and Materialize: the same bytes as an operand.
  Map,    ///< Any element can be computed on its own, with no loop.
  Fold,   ///< Needs reduced axes: a long Reduce, ReduceWindow, Dot or Convolution.
  Update, ///< Overwrites part of an operand.
  Whole,  ///< Writes whole arrays: chains; and library kernels and control flow, which also read them.
};

/// Parallel axes up to this long are unrolled, so what does not depend on them is computed once.
constexpr int64_t kUnrolledExtent = 4;

/// A node's *cone* is the node with all the maps that feed it, down to values that must be in memory.
struct Traits {
  Role role = Role::Whole;
  /// A Fold that is worth a micro-kernel.
  bool isContraction = false;
  /// Whether the cone repeats the elements of an array that is not a scalar.
  bool broadcasts = false;
  /// Vector operations for one element, or for each folded element of a Fold.
  float ownCost = 0;
  /// For one element of the whole cone, loads included. A node with several users is shared among them.
  float coneCost = 0;
  /// Nodes in the cone, counted as a tree and capped.
  int coneSize = 0;
  /// The cone's largest inputs, and the bytes of all of them.
  SmallVector<Value, 4> inputs;
  int64_t inputBytes = 0;
};

struct GraphTraits {
  explicit GraphTraits(const Graph &graph);

  const Traits &operator[](NodeId id) const { return nodes[id]; }
  const Traits &operator[](Value value) const { return nodes[value.node]; }
  /// Looks through renames.
  Value storageOf(Value value) const {
    return nodes[value.node].role == Role::Rename ? renamed[firstRenamed[value.node] + value.result] : value;
  }

  std::vector<Traits> nodes;
  /// The last node that reads each one, through renames too. A result is read by the node past the end.
  std::vector<NodeId> lastUser;

private:
  void gatherCone(const Graph &graph, NodeId id, ArrayRef<int> userCounts);

  std::vector<int> firstRenamed;
  std::vector<Value> renamed;
};

} // namespace snug
