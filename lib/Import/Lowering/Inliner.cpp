//===- Inliner.cpp - Inlines calls, unless that blows the module up -------===//

#include "Inliner.h"

#include "snug/Graph/Limits.h"

#include "snug/Graph/Builder.h"

#include <llvm/ADT/DenseMap.h>

#include <cmath>

namespace snug::import {
namespace {

/// Inlining may always give this many nodes, or this many times what was written.
constexpr double kFreeNodes = 100'000, kFreeGrowth = 16;
/// Beyond that, a shared function is inlined only up to this size, at which a call's own cost no longer matters.
constexpr double kSmallFunction = 48;

class Inliner {
public:
  Inliner(SourceTable &sources, const std::string &ownFile) : sources(sources), ownFile(ownFile) {}

  std::optional<Graph> run(const Graph &entry) {
    double written = orderGraphs(entry);
    if (measure(INFINITY) > std::max(kFreeNodes, kFreeGrowth * written))
      measure(kSmallFunction);
    if (facts[&entry].depth > kMaxNesting)
      return std::nullopt;
    return flatten(entry, 0);
  }

private:
  struct Facts {
    int64_t uses = 0;
    /// After inlining. A double, since it may be astronomical.
    double size = 0;
    int depth = 0;
    bool isOrdered = false, staysCall = false, needsCopy = false;
    Region flattened;
  };

  /// A graph being copied, and the next node to copy.
  struct Frame {
    const Graph *graph;
    SourceId callSource;
    ValueMap map;
    NodeId next;
  };

  /// Lists every graph after those it uses, and returns how many nodes they have in all.
  double orderGraphs(const Graph &entry) {
    double nodes = 0;
    std::vector<std::pair<const Graph *, bool>> pending{{&entry, false}};
    while (!pending.empty()) {
      auto [graph, isFinished] = pending.back();
      pending.pop_back();
      if (isFinished)
        order.push_back(graph);
      if (isFinished || std::exchange(facts[graph].isOrdered, true))
        continue;
      nodes += graph->size();
      pending.emplace_back(graph, true);
      for (const Node &node : graph->nodes)
        for (const Region &region : node.regions) {
          ++facts[region.get()].uses;
          pending.emplace_back(region.get(), false);
        }
    }
    return nodes;
  }

  /// Decides which functions stay calls, and returns the size of the entry.
  double measure(double largestShared) {
    for (const Graph *graph : order) {
      Facts &own = facts[graph];
      own.size = graph->size() - graph->parameterCount;
      own.depth = 0;
      for (const Node &node : graph->nodes) {
        own.needsCopy |= isInLibrary(node.source);
        for (const Region &region : node.regions) {
          const Facts &inner = facts[region.get()];
          bool isCall = node.op == Op::Call;
          own.size += isCall && inner.staysCall ? 0 : inner.size;
          own.depth = std::max(own.depth, inner.depth + (!isCall || inner.staysCall));
          own.needsCopy |= isCall || inner.needsCopy;
        }
      }
      own.staysCall = own.uses > 1 && own.size > largestShared;
    }
    return facts[order.back()].size;
  }

  Region flattenRegion(const Region &region, SourceId source) {
    Facts &own = facts[region.get()];
    if (own.needsCopy && !own.flattened)
      own.flattened = std::make_shared<const Graph>(flatten(*region, source));
    return own.needsCopy ? own.flattened : region;
  }

  Graph flatten(const Graph &root, SourceId rootSource) {
    Builder builder;
    std::vector<Frame> frames;
    frames.push_back({&root, rootSource, ValueMap(root), 0});
    while (true) {
      Frame &frame = frames.back();
      if (frame.next == frame.graph->size()) {
        Values results = frame.map(frame.graph->results);
        frames.pop_back();
        if (frames.empty())
          return builder.finish(results);
        frames.back().map[frames.back().next++] = std::move(results);
        continue;
      }
      Node node = (*frame.graph)[frame.next];
      node.operands = frame.map(node.operands);
      node.source = sourceUnder(frame.callSource, node.source);
      if (node.op == Op::Call && !facts[node.regions.front().get()].staysCall) {
        const Graph &callee = *node.regions.front();
        frames.push_back({&callee, node.source, ValueMap(callee), callee.parameterCount});
        for (NodeId id = 0; id < callee.parameterCount; ++id)
          frames.back().map[id] = {node.operands[id]};
        continue;
      }
      for (Region &region : node.regions)
        region = flattenRegion(region, node.source);
      builder.source = node.source;
      frame.map[frame.next++] =
          node.op == Op::Parameter ? Values{builder.parameter(node.shape())} : builder.add(std::move(node));
    }
  }

  bool isInLibrary(SourceId id) const { return !pathInLibrary(sources[id].file).empty(); }
  bool isInProgram(SourceId id) const { return !sources[id].file.empty() && sources[id].file != ownFile; }

  /// A callee's frames end at its own, so the user's line may be known only to the call.
  SourceId sourceUnder(SourceId call, SourceId own) {
    if (!isInProgram(own))
      return isInProgram(call) || !own ? call : own;
    return isInLibrary(own) && isInProgram(call) && !isInLibrary(call) ? sources.add(sources[call], sources[own]) : own;
  }

  SourceTable &sources;
  const std::string &ownFile;
  std::vector<const Graph *> order;
  /// Complete after `orderGraphs`, so references into it stay valid.
  llvm::DenseMap<const Graph *, Facts> facts;
};

} // namespace

std::optional<Graph> inlineCalls(const Graph &entry, SourceTable &sources, const std::string &ownFile) {
  return Inliner(sources, ownFile).run(entry);
}

} // namespace snug::import
