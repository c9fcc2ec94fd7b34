//===- Placer.cpp - Decides which values take over the place of another ---===//

#include "snug/Memory/Placer.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// The parameter that a region's result is, or is an update or a map of; else -1.
int updatedParameter(const Graph &region, int result) {
  Value value = region.results[result];
  auto updates = [&](const Node &node) {
    return llvm::is_contained({Op::DynamicUpdateSlice, Op::Scatter, Op::For, Op::While}, node.op) ||
           (node.op == Op::Elementwise && region.shapeOf(node.operands[0]) == node.shape());
  };
  while (updates(region[value]))
    value = region[value].operands[value.result];
  return value.node < region.parameterCount ? value.node : -1;
}

} // namespace

SmallVector<std::pair<int, int>> carriesOf(const Graph &graph, const Node &node) {
  SmallVector<std::pair<int, int>> carries;
  llvm::SmallDenseSet<int> taken;
  for (int r = 0; r < node.resultCount() && node.op != Op::Call; ++r) {
    if (node.op != Op::Case) {
      carries.emplace_back(r, r);
      continue;
    }
    for (const Region &branch : node.regions) {
      int operand = updatedParameter(*branch, r) + 1;
      if (operand > 0 && graph[node.operands[operand]].op != Op::Constant && taken.insert(operand).second) {
        carries.emplace_back(r, operand);
        break;
      }
    }
  }
  return carries;
}

Placer::Placer(const Graph &graph) : graph(graph) {
  size_t count = 0;
  firstValue.reserve(graph.size());
  for (const Node &node : graph.nodes)
    firstValue.push_back(std::exchange(count, count + node.shapes.size()));
  values.resize(count);
}

void Placer::noteResult(Value value, Place destination) {
  destinations.insert(destination);
  noteUse(value, INT_MAX);
  if (at(value).destination == kNowhere)
    at(value).destination = destination;
}

void Placer::noteUpdate(Value update, Value base) {
  if (at(base).destination == kNowhere)
    at(base).destination = at(update).destination;
}

void Placer::setPlace(Value value, Place place) {
  at(value).place = place;
  if (destinations.contains(place))
    busyUntil[place] = at(value).lastUse;
}

Place Placer::choose(Value value, int step, ArrayRef<Place> dying) const {
  if (Place wanted = at(value).destination;
      wanted != kNowhere && (busyUntil.lookup_or(wanted, INT_MAX) < step || llvm::is_contained(dying, wanted)))
    return wanted;
  const Place *temporary = llvm::find_if(dying, [&](Place place) { return !destinations.contains(place); });
  return temporary == dying.end() ? kNowhere : *temporary;
}

Place Placer::occupy(Value value, Place place, int step) {
  busyUntil[place] = std::max(at(value).lastUse, step + (graph[value].op != Op::Undefined));
  return at(value).place = place;
}

} // namespace snug
