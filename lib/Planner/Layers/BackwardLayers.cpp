//===- BackwardLayers.cpp - Gives each backward node its layer ------------===//
//
// A node first goes to the highest layer, and so the earliest time, at which all
// that it reads is at hand. That leaves `dy @ w'`, the start of one layer's work, in
// the layer above. A minimum cut between each two layers then moves it down.
//
//===----------------------------------------------------------------------===//

#include "BackwardLayers.h"

#include "MinCut.h"
#include "Spine.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

using enum Layering::Kind;

/// Both keep the flow problems small beside the graph.
constexpr size_t kLargestFlowProblem = 4096;
constexpr int kMostPostponements = 3;

class BackwardPlacer {
public:
  BackwardPlacer(const Graph &graph, const Setting &setting, Layering &layering)
      : graph(graph), setting(setting), layering(layering), last(layering.layers - 1), readers(graph.size()),
        lowest(graph.size()), postponements(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id)
      if (layering.is(id, Backward))
        for (Value operand : graph[id].operands)
          readers[layering.viewed[operand.node]].push_back(id);
  }

  void run() {
    placeAsEarlyAsPossible(std::vector<int>(graph.size(), last));
    placeAsEarlyAsPossible(limitsFromReaders());
    findLowestLayers();
    std::vector<std::vector<NodeId>> members(layering.layers);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (layering.is(id, Backward))
        members[layerOf(id)].push_back(id);
    for (int layer = last; layer > 0; --layer)
      for (NodeId id : worthPostponing(members[layer], layer)) {
        members[--layerOf(id)].push_back(id);
        if (++postponements[id] == kMostPostponements)
          lowest[id] = layerOf(id);
      }
  }

private:
  int &layerOf(NodeId id) { return layering.places[id].layer; }

  void placeAsEarlyAsPossible(std::vector<int> highest) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (Value operand : graph[id].operands)
        highest[id] = std::min(highest[id], highest[operand.node]);
      if (layering.is(id, Forward))
        highest[id] = layering.places[id].lastReader;
      else if (layering.is(id, Backward))
        layerOf(id) = highest[id];
    }
  }

  /// A result waits for all that read the parameter which it overwrites, and a node that could run at any time waits
  /// until it is needed.
  std::vector<int> limitsFromReaders() {
    std::vector<bool> followsForward(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id)
      followsForward[id] = layering.is(id, Forward) ||
                           llvm::any_of(graph[id].operands, [&](Value x) { return bool(followsForward[x.node]); });
    std::vector<int> limits(graph.size(), last), firstNeed(graph.size(), -1), lastNeed(graph.size(), last);
    for (NodeId id = graph.size(); id-- > 0;) {
      if (layering.is(id, Backward) && !followsForward[id])
        limits[id] = firstNeed[id] < 0 ? 0 : firstNeed[id];
      if (layering.isInLayer(id))
        firstNeed[id] = lastNeed[id] = std::min(layerOf(id), limits[id]);
      for (Value operand : graph[id].operands) {
        firstNeed[operand.node] = std::max(firstNeed[operand.node], firstNeed[id]);
        lastNeed[operand.node] = std::min(lastNeed[operand.node], lastNeed[id]);
      }
    }
    for (auto [result, tie] : llvm::zip(graph.results, setting.ties))
      if (tie >= 0 && layering.is(result.node, Backward))
        limits[result.node] = std::min(limits[result.node], lastNeed[tie]);
    return limits;
  }

  /// No node is put off past a layer whose values it reads, nor past the overwriting of a parameter that it reads.
  void findLowestLayers() {
    for (auto [result, tie] : llvm::zip(graph.results, setting.ties))
      if (tie >= 0 && layering.is(result.node, Backward))
        lowest[tie] = layerOf(result.node);
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (Value operand : graph[id].operands)
        if (!layering.is(operand.node, Backward))
          lowest[id] = std::max(lowest[id], lowest[operand.node]);
      // The array that an update fills is counted as passing, but would be there in any case.
      if (layering.is(id, Forward) || (layering.is(id, Backward) && graph[id].op == Op::DynamicUpdateSlice))
        lowest[id] = layerOf(id);
    }
    for (Value result : graph.results)
      lowest[result.node] = last;
  }

  /// The members that should wait for the next layer down, so that the fewest bytes pass to it.
  std::vector<NodeId> worthPostponing(ArrayRef<NodeId> members, int layer) {
    if (members.size() > kLargestFlowProblem)
      return {};
    MinCut cut;
    llvm::DenseMap<NodeId, int> vertices;
    llvm::MapVector<NodeId, int> passed;
    for (NodeId id : members)
      vertices[id] = lowest[id] >= layer ? MinCut::kSource : cut.addVertex();
    auto passedVertexOf = [&](NodeId id) {
      auto [entry, isNew] = passed.try_emplace(id);
      if (isNew) {
        entry->second = cut.addVertex();
        cut.addEdge(vertices.lookup_or(id, MinCut::kSource), entry->second, bytesOf(graph[id]));
        if (ArrayRef<NodeId> all = readers[id];
            all.size() > kLargestFlowProblem || llvm::any_of(all, [&](NodeId other) { return layerOf(other) < layer; }))
          cut.addEdge(entry->second, MinCut::kSink, MinCut::kUncuttable);
      }
      return entry->second;
    };
    for (NodeId id : members) {
      passedVertexOf(id);
      for (Value operand : graph[id].operands)
        if (NodeId maker = layering.viewed[operand.node]; layering.is(maker, Backward)) {
          cut.addEdge(passedVertexOf(maker), vertices[id], MinCut::kUncuttable);
          cut.addEdge(vertices[id], vertices.lookup_or(maker, MinCut::kSource), MinCut::kUncuttable);
        }
    }
    std::vector<bool> waits = cut.sinkSide();
    std::vector<NodeId> postponed;
    llvm::copy_if(members, std::back_inserter(postponed), [&](NodeId id) { return bool(waits[vertices[id]]); });
    return postponed;
  }

  const Graph &graph;
  const Setting &setting;
  Layering &layering;
  int last;
  /// The backward nodes that read each node, through views.
  std::vector<SmallVector<NodeId, 2>> readers;
  std::vector<int> lowest, postponements;
};

} // namespace

void placeBackwardNodes(const Graph &graph, const Setting &setting, Layering &layering) {
  BackwardPlacer(graph, setting, layering).run();
}

} // namespace snug
