//===- Mirrors.cpp - Gives a transposed reader a copy of its own ----------===//
//
// A tile of rows of m + m.T needs rows of m and columns of m. If the transpose reads a
// second m, each is cut its own way, and neither is ever whole:
//
//   m = f(a @ b);  m + m.T      =>      f(a @ b) + f(a @ b).T
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Transforms/Passes.h"
#include "snug/Transforms/Pinning.h"

#include <map>
#include <set>

namespace snug {
namespace {

constexpr int64_t kLeastBytes = kMiB;
/// A value is copied too if it has at least this fraction of the mirrored one's elements.
constexpr int64_t kLargeShare = 3;
/// A copy may hold earlier ones, so each could double the graph.
constexpr size_t kMostCopiedNodes = 256;
constexpr int kMostMirrors = 8;

/// The large nodes that make `x`. Empty if they cannot be copied, or need not be.
std::set<NodeId> largeMakersOf(const Graph &graph, Value x) {
  std::set<NodeId> makers;
  bool hasSum = false;
  for (Values pending{x}; !pending.empty();) {
    Value value = pending.pop_back_val();
    const Node &node = graph[value];
    if (graph.shapeOf(value).elements() < graph.shapeOf(x).elements() / kLargeShare || node.op == Op::Parameter ||
        node.op == Op::Constant || !makers.insert(value.node).second)
      continue;
    if (!isPure(node.op) || makers.size() > kMostCopiedNodes)
      return {};
    hasSum |= isFold(node.op);
    llvm::append_range(pending, node.operands);
  }
  // Fusion already makes a map again for each arrangement.
  return hasSum ? makers : std::set<NodeId>();
}

/// Nothing if the graph has no mirror.
std::optional<Graph> copyFirstMirror(const Graph &graph) {
  std::vector<int> uses = useCounts(graph);
  for (NodeId mirror = 0; mirror < graph.size(); ++mirror) {
    Value x = graph[mirror].op == Op::Transpose ? graph[mirror].operands[0] : Value();
    if (!x || uses[x.node] < 2 || graph.shapeOf(x) != graph[mirror].shape() || graph.shapeOf(x).bytes() < kLeastBytes)
      continue;
    std::set<NodeId> makers = largeMakersOf(graph, x);
    if (makers.empty())
      continue;
    Builder b;
    ValueMap map(graph);
    std::map<NodeId, Values> copies;
    for (NodeId id = 0; id < graph.size(); ++id) {
      Node node = makers.contains(id) ? pinned(graph, graph[id]) : graph[id];
      Values operands = map(node.operands);
      map[id] = b.clone(node, operands);
      if (id != mirror && !makers.contains(id))
        continue;
      for (auto [operand, old] : llvm::zip_equal(operands, node.operands))
        operand = makers.contains(old.node) ? copies[old.node][old.result] : operand;
      (id == mirror ? map[id] : copies[id]) = b.clone(node, operands);
    }
    return b.finish(map(graph.results));
  }
  return std::nullopt;
}

} // namespace

std::optional<Graph> withMirrorsCopied(const Graph &graph) {
  int mirrors = 0;
  Graph copied = rewriteGraphs(graph, [&](Graph part) {
    for (std::optional<Graph> next; mirrors < kMostMirrors && (next = copyFirstMirror(part)); ++mirrors)
      part = std::move(*next);
    return part;
  });
  return mirrors > 0 ? std::optional(std::move(copied)) : std::nullopt;
}

} // namespace snug
