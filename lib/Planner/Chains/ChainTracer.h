//===- ChainTracer.h - Makes one chain of some folds over the same plane --===//
//
// From each fold it walks back through maps and views, to products of thin factors,
// to the totals of earlier folds, and to whatever else there is: the operands.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "FoldSite.h"

#include <set>

namespace snug {

struct TracedChain {
  /// Their labels agree.
  std::vector<FoldSite> sites;
  /// It has no operands yet, and a result for each one of each site.
  Node node;
  /// A null value stands for the count along its one label.
  std::vector<PlaneValue> operands;
  SmallVector<Shape> operandShapes;
  /// The products that make the plane. With none, the input of a top-k.
  std::vector<PlaneValue> anchors;
  /// The nodes that it stands for, and those of them that follow from an anchor.
  std::set<NodeId> traced, plane;

  void forEachOperand(llvm::function_ref<void(NodeId)> visit) const {
    for (const PlaneValue &operand : operands)
      if (operand.value)
        visit(operand.value.node);
  }
};

struct TraceRules {
  /// Whether a value needs one of the folds.
  llvm::function_ref<bool(Value)> isLate;
  /// Whether another chain makes a node.
  llvm::function_ref<bool(NodeId)> isTaken;
  bool skipsZeros = false;
};

/// Nothing if some fold needs another in a way that one block could not supply. The sites are in the graph's order.
std::optional<TracedChain> traceChain(const Graph &graph, ArrayRef<FoldSite> sites, const TraceRules &rules);

} // namespace snug
