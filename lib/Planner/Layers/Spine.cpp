//===- Spine.cpp - The heaviest path through a graph, and where it turns back -===//

#include "Spine.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>

namespace snug {

double bytesOf(const Node &node) {
  double bytes = 0;
  for (const Shape &shape : node.shapes)
    bytes += double(shape.bytes());
  return bytes;
}

Spine findSpine(const Graph &graph, const Layering &layering) {
  // Weighed by size, or a chain of random keys would be the longest.
  std::vector<double> lengths(graph.size());
  std::vector<NodeId> previous(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (Value operand : graph[id].operands)
      if (lengths[operand.node] > lengths[id])
        std::tie(lengths[id], previous[id]) = std::pair(lengths[operand.node], operand.node);
    lengths[id] += layering.isInLayer(id) ? 1 + std::sqrt(bytesOf(graph[id])) : 0;
  }
  Spine spine;
  for (NodeId id = lengths.empty() ? -1 : NodeId(llvm::max_element(lengths) - lengths.begin()); id >= 0;
       id = previous[id])
    if (layering.isInLayer(id))
      spine.nodes.push_back(id);
  std::ranges::reverse(spine.nodes);

  spine.neededBy.assign(graph.size(), int(spine.nodes.size()));
  spine.readyAfter.assign(graph.size(), -1);
  for (auto [step, id] : llvm::enumerate(spine.nodes))
    spine.neededBy[id] = spine.readyAfter[id] = int(step);
  for (NodeId id = 0; id < graph.size(); ++id)
    for (Value operand : graph[id].operands)
      spine.readyAfter[id] = std::max(spine.readyAfter[id], spine.readyAfter[operand.node]);
  for (NodeId id = graph.size(); id-- > 0;)
    for (Value operand : graph[id].operands)
      spine.neededBy[operand.node] = std::min(spine.neededBy[operand.node], spine.neededBy[id]);
  return spine;
}

int findTurn(const Graph &graph, const Layering &layering, const Spine &spine) {
  // Only what the spine itself waits for counts. Gradients that wait for their norm would move the turn to the end.
  int steps = int(spine.nodes.size());
  std::vector<int> lastRead(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (layering.isInLayer(id) && spine.neededBy[id] < steps)
      for (Value operand : graph[id].operands) {
        int &last = lastRead[layering.viewed[operand.node]];
        last = std::max(last, spine.readyAfter[id]);
      }
  // Each value counts about once, so that no layer's own large values decide.
  std::vector<int64_t> waiting(steps);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (layering.isInLayer(id) && spine.readyAfter[id] >= 0 && lastRead[id] >= 0) {
      int64_t weight = std::llround(std::log2(1 + bytesOf(graph[id])));
      waiting[spine.readyAfter[id]] += weight;
      waiting[lastRead[id]] -= weight;
    }
  std::partial_sum(waiting.begin(), waiting.end(), waiting.begin());
  return int(llvm::max_element(waiting) - waiting.begin());
}

} // namespace snug
