//===- SlotTable.h - The arrays that a kernel reads and writes, as it is formed -===//

#pragma once

#include "snug/Fusion/ElementEmitter.h"
#include "snug/Fusion/KernelFormation.h"

namespace snug {

class SlotTable {
public:
  SlotTable(const Graph &graph, const GraphTraits &traits, const Grouping &grouping, RegionContext context)
      : graph(graph), traits(traits), grouping(grouping), context(context) {}

  int slotOf(Value value, bool written);
  ArrayRef<Slot> all() const { return slots; }

  /// An element of a value that another group makes, or `kNoExpr` if that is not in memory.
  ExprId load(Value value, ArrayRef<ExprId> at, ElementEmitter &emitter, ExprBuilder &exprs);

  /// Gives `operation` the slots that are still used, and renumbers them. Loads must come before stores.
  void keepLoads(std::vector<Expr> &exprs, Operation &operation);
  void keepStores(std::vector<Store> &stores, Operation &operation);

private:
  int keep(int64_t slot, Operation &operation);

  const Graph &graph;
  const GraphTraits &traits;
  const Grouping &grouping;
  RegionContext context;
  llvm::SmallDenseMap<Value, int> numbers;
  std::vector<Slot> slots;
  Values values;
  SmallVector<int, 16> renumbered;
};

} // namespace snug
