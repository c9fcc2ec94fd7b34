//===- Equality.cpp - Whether two graphs are the same but for source positions -===//

#include "snug/Graph/Equality.h"

#include "snug/Support/Hash.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <numeric>
#include <set>

namespace snug {
namespace {

uint64_t mixOperation(uint64_t hash, const Node &node) {
  hash = mixHash(hash, uint64_t(node.op) << 8 | uint64_t(node.rounding));
  for (const Shape &shape : node.shapes)
    hash = mixHash(hash, shape.dims);
  if (node.op == Op::Elementwise)
    return mixHash(hash, uint64_t(node.as<ScalarOp>()));
  if (node.op == Op::Slice)
    return mixHash(hash, node.as<SliceAttrs>().starts);
  if (node.op == Op::Constant && node.shape().elements() > 0 && !isComplex(node.shape().type))
    return mixHash(hash, node.as<Tensor>().bitsAt(0));
  return hash;
}

class Comparison {
public:
  bool operator()(const Graph &a, const Graph &b) {
    // The first difference ends the whole comparison, so a pair that was met before is equal.
    if (&a == &b || !met.emplace(&a, &b).second)
      return true;
    return a.results == b.results && llvm::equal(a.nodes, b.nodes, [&](const Node &x, const Node &y) {
             return x.operands == y.operands && areAlike(x, y);
           });
  }

  /// Whether two nodes do the same with their operands.
  bool areAlike(const Node &a, const Node &b) {
    return a.op == b.op && a.rounding == b.rounding && a.shapes == b.shapes &&
           (a.attributes == b.attributes || (a.attributes && b.attributes && *a.attributes == *b.attributes)) &&
           llvm::equal(a.regions, b.regions, [&](const Region &x, const Region &y) { return (*this)(*x, *y); });
  }

private:
  std::set<std::pair<const Graph *, const Graph *>> met;
};

/// Equal for nodes with the same operands that may do the same.
std::pair<uint64_t, Values> keyOf(const Node &node, Values operands) {
  using enum ScalarOp;
  if (node.is(Add) || node.is(Mul) || node.is(And) || node.is(Or))
    llvm::sort(operands);
  return {mixOperation(0, node), std::move(operands)};
}

} // namespace

bool computeAlike(const Graph &a, const Graph &b) { return Comparison()(a, b); }

std::vector<NodeId> counterpartsIn(const Graph &other, const Graph &graph) {
  std::multimap<std::pair<uint64_t, Values>, NodeId> candidates;
  for (NodeId id = other.parameterCount; id < other.size(); ++id)
    if (isPure(other[id].op) && other[id].op != Op::Undefined)
      candidates.emplace(keyOf(other[id], other[id].operands), id);
  std::vector<NodeId> found(graph.size(), -1);
  std::iota(found.begin(), found.begin() + graph.parameterCount, 0);
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id) {
    Values operands = graph[id].operands;
    for (Value &operand : operands)
      operand.node = found[operand.node];
    for (auto [at, end] = candidates.equal_range(keyOf(graph[id], operands)); at != end && found[id] < 0; ++at)
      if (Comparison().areAlike(graph[id], other[at->second]))
        found[id] = at->second;
  }
  return found;
}

uint64_t structuralHash(const Graph &graph) {
  uint64_t hash = 0;
  for (const Node &node : graph.nodes) {
    hash = mixOperation(hash, node);
    for (Value operand : node.operands)
      hash = mixHash(hash, operand.node);
  }
  return hash;
}

} // namespace snug
