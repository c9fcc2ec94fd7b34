//===- Use.h - At which elements a kernel evaluates a node ----------------===//

#pragma once

#include "snug/Fusion/Traits.h"

namespace snug {

constexpr int kNoGroup = -1;

/// A hash of the way from a kernel's point to the element that is read. Reshapes leave it as it is.
using Path = uint64_t;
constexpr Path kAligned = 0;

struct Use {
  int group = kNoGroup;
  int result = 0;
  /// Distinct indices, where a short fold is written out.
  int copies = 1;
  Path path = kAligned;
  double points = 0;
};

/// The path to an operand's element, given the path to the node's.
Path pathThrough(const Graph &graph, const Node &node, Path path, size_t operand);

/// Equal for reductions that can share their loops.
Path innerPathOf(const Graph &graph, const Node &reduce);

/// How the elements of a Map's operand are used, given one use of the Map.
Use useOfOperand(const Graph &graph, const Node &node, size_t operand, Use use);

} // namespace snug
