//===- SlotTable.cpp - The arrays that a kernel reads and writes, as it is formed -===//

#include "SlotTable.h"

namespace snug {

int SlotTable::slotOf(Value value, bool written) {
  auto [entry, isNew] = numbers.try_emplace(value, int(slots.size()));
  if (isNew) {
    slots.push_back({graph.shapeOf(value).type, graph.shapeOf(value).elements(), written});
    values.push_back(value);
    renumbered.push_back(-1);
  }
  return entry->second;
}

ExprId SlotTable::load(Value value, ArrayRef<ExprId> at, ElementEmitter &emitter, ExprBuilder &exprs) {
  if (grouping.home[value.node] < 0 && traits[value].role != Role::Leaf)
    return kNoExpr;
  const Shape &shape = graph.shapeOf(value);
  return exprs.load(slotOf(value, false), shape.type, shape.elements(), emitter.flatten(at, shape.dims),
                    value.node == 0 ? context.trips : std::nullopt);
}

int SlotTable::keep(int64_t slot, Operation &operation) {
  if (renumbered[slot] < 0) {
    renumbered[slot] = int(operation.values.size());
    operation.values.push_back(values[slot]);
    operation.kernel->slots.push_back(slots[slot]);
  }
  return renumbered[slot];
}

void SlotTable::keepLoads(std::vector<Expr> &exprs, Operation &operation) {
  for (Expr &expr : exprs)
    if (expr.kind == ExprKind::Load)
      expr.value = keep(expr.value, operation);
}

void SlotTable::keepStores(std::vector<Store> &stores, Operation &operation) {
  for (Store &store : stores)
    for (int &slot : store.slots)
      slot = keep(slot, operation);
}

} // namespace snug
