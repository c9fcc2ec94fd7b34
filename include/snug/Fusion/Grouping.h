//===- Grouping.h - Decides what is stored, and which nodes share a kernel -===//
//
// One sweep from the results to the parameters. Each node learns which kernels
// would evaluate it, at which indices and how often, and is then either left in
// them or stored:
//
//   e = exp(x - m)     read by both kernels below, and dear: stored, by the first
//   s = sum(e, 1)      kernel 1: computes e, stores it, and sums it
//   p = e / s          kernel 2
//
// A stored node joins the first kernel that reads it if that reads it element
// for element; this is how reductions and products gain epilogues. Linear in the
// size of the graph, since the indices per node and a kernel's size are capped.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Fusion/Traits.h"

namespace snug {

struct Group {
  struct Output {
    NodeId node = -1;
    /// For a Concatenate that is written piece by piece, the operand that this group writes.
    int piece = -1;
    /// Stored at every point of the folds' operands, rather than of their results.
    bool isInner = false;
  };
  struct Read {
    Value value;
    double bytes = 0;
    /// Only the element that the same point writes.
    bool isAligned = false;
  };

  /// The node that founded it. A Whole node is alone in its group.
  NodeId root = -1;
  /// Groups run in order of position; among equals, the one founded last runs first.
  NodeId position = -1;
  /// The shape that its parallel axes cover.
  Dims domain;
  /// Several only if they reduce equal shapes alike.
  SmallVector<NodeId, 1> folds;
  SmallVector<Output, 2> outputs;
  SmallVector<Read, 4> reads;
  /// Roughly its expressions.
  int size = 0;
  /// Arithmetic and loads on one thread, apart from a contraction's own.
  double seconds = 0, flops = 0;

  NodeId mainNode() const { return folds.empty() ? root : folds.front(); }
};

struct Grouping {
  /// In the order in which they run.
  std::vector<Group> groups;
  /// For each node, the group that computes it or its last piece; -1 if it is a leaf or is evaluated where it is read.
  std::vector<int> home;
  /// The values that are in memory once their group has run.
  bool isKept(Value value) const { return (kept[value.node] >> std::min(value.result, 63) & 1) != 0; }
  std::vector<uint64_t> kept;
};

Grouping groupNodes(const Graph &graph, const GraphTraits &traits, const Machine &machine);

} // namespace snug
