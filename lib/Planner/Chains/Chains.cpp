//===- Chains.cpp - Gathers the folds over each large plane into chains ---===//

#include "Chains.h"

#include "ChainFinder.h"
#include "ChainSplicer.h"
#include "snug/Fusion/Explicit.h"
#include "snug/Graph/Verify.h"

#include <fmt/format.h>
#include <llvm/ADT/IntEqClasses.h>

#include <map>

namespace snug {
namespace {

using Family = std::vector<TracedChain>;

std::vector<Family> intoFamilies(std::vector<TracedChain> chains) {
  llvm::IntEqClasses classes(chains.size());
  std::map<Value, size_t> owners;
  for (auto [number, chain] : llvm::enumerate(chains))
    for (const PlaneValue &anchor : chain.anchors)
      classes.join(owners.try_emplace(anchor.value, number).first->second, number);
  classes.compress();
  std::vector<Family> families(classes.getNumClasses());
  for (auto [number, chain] : llvm::enumerate(chains))
    families[classes[number]].push_back(std::move(chain));
  return families;
}

/// What a family stands for, as a graph of its own.
Graph plainFormOf(const Graph &graph, const Family &family) {
  std::set<NodeId> nodes;
  for (const TracedChain &chain : family)
    nodes.insert(chain.traced.begin(), chain.traced.end());
  Builder b;
  std::map<Value, Value> made;
  for (NodeId id : nodes) {
    Values operands = graph[id].operands;
    for (Value &operand : operands)
      operand = made.contains(operand) ? made[operand] : made[operand] = b.parameter(graph.shapeOf(operand));
    for (Value result : b.clone(graph[id], operands))
      made[{id, result.result}] = result;
  }
  Values results;
  for (const TracedChain &chain : family)
    for (const FoldSite &site : chain.sites)
      results.push_back(made[{site.id, 0}]);
  return b.finish(results);
}

class Chainer {
public:
  Chainer(Estimator &estimator, ChainOptions options, std::vector<Move> &moves)
      : estimator(estimator), options(options), moves(moves) {}

  /// Says whether the graph changed.
  bool rewrite(Graph &graph, bool isInLoop) {
    bool changed = false;
    for (Node &node : graph.nodes)
      for (size_t number = 0; isControlFlow(node.op) && number < node.regions.size(); ++number) {
        Region &region = node.regions[number];
        if (!done.contains(region)) {
          Graph inner = *region;
          done[region] =
              rewrite(inner, isInLoop || isLoop(node.op)) ? std::make_shared<const Graph>(std::move(inner)) : region;
        }
        changed |= done[region] != region;
        region = done[region];
      }
    std::vector<TracedChain> all = findChains(graph, estimator.processor, !estimator.strictMath), taken;
    if (all.empty())
      return changed;
    std::vector<bool> isLive = liveBeside(graph, all);
    for (Family &family : intoFamilies(std::move(all))) {
      bool isOpen = llvm::any_of(family, [&](const TracedChain &chain) {
        return llvm::any_of(chain.plane, [&](NodeId id) { return bool(isLive[id]); });
      });
      if (isWorthTaking(graph, family, isOpen && !(options.leavesPlanes && isInLoop)))
        llvm::move(family, std::back_inserter(taken));
    }
    if (!taken.empty())
      graph = spliceChains(graph, taken);
    return changed || !taken.empty();
  }

private:
  bool isWorthTaking(const Graph &graph, const Family &family, bool isNeededWhole) {
    Value plane = family[0].anchors[0].value;
    Move move{graph[plane].source,
              fmt::format("{}: made on the chip and never stored, by {}", graph.shapeOf(plane).str(),
                          family.size() == 1 ? "one chain" : fmt::format("{} chains", family.size()))};
    auto reject = [&](const std::string &reason) {
      if (estimator.onRejection)
        estimator.onRejection(move, reason);
      return false;
    };
    if (isNeededWhole)
      return reject("something that no chain can hold reads it too");
    double seconds = 0;
    for (const TracedChain &chain : family)
      seconds += secondsOf(chain, estimator.processor);
    DraftRef plain = estimator.draft(makeExplicit(plainFormOf(graph, family)), Setting());
    double slowdown = seconds / (plain->seconds + Machine{estimator.processor}.rent(plain->peakBytes));
    if (slowdown > options.mostSlowdown)
      return reject(fmt::format("it would take {:.3g}x the time", slowdown));
    moves.push_back(std::move(move));
    return true;
  }

  Estimator &estimator;
  ChainOptions options;
  std::vector<Move> &moves;
  std::map<Region, Region> done;
};

} // namespace

std::optional<Graph> withChains(const Graph &graph, Estimator &estimator, ChainOptions options,
                                std::vector<Move> &moves) {
  if (!estimator.processor.priceChain)
    return std::nullopt;
  Graph chained = graph;
  if (!Chainer(estimator, options, moves).rewrite(chained, false))
    return std::nullopt;
  verifyGraph(chained, Form::Prepared, "chaining");
  return chained;
}

} // namespace snug
