//===- Reorder.h - Runs the same operations in an order that holds less ---===//

#pragma once

#include "Cost/Draft.h"

namespace snug {

/// A kernel that frees more than it makes runs as soon as it can; the others keep their order.
Graph withEagerConsumers(const Draft &draft);

/// A node that overwrites an array waits, if it can, for the array's other readers. `ties` are as in `Setting`.
Graph withReadersFirst(const Graph &graph, ArrayRef<int> ties);

/// The node is stored, so that the maps which follow it get a kernel of their own.
Graph withNodeStored(const Graph &graph, NodeId id);

/// Each value is made just before the first result that needs it, and its deepest operand first.
Graph inOrderOfDemand(const Graph &graph);

} // namespace snug
