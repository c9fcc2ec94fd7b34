//===- ChainFinder.cpp - Sorts the folds of a graph into chains -----------===//

#include "ChainFinder.h"

#include "PostOrder.h"
#include "snug/Fusion/ChainSize.h"

#include <cmath>

namespace snug {
namespace {

/// A smaller plane is a block or two, which share a launch with their neighbours.
constexpr int64_t kLeastPlane = 8192;
constexpr size_t kMostFolds = 12;

class ChainFinder {
public:
  ChainFinder(const Graph &graph, const Processor &processor, bool skipsZeros)
      : graph(graph), processor(processor), skipsZeros(skipsZeros), chainOf(graph.size(), -1) {}

  std::vector<TracedChain> run() && {
    // Whether a product can be reached through maps and views.
    std::vector<bool> followsProduct;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      bool readsProduct = llvm::any_of(node.operands, [&](Value x) { return bool(followsProduct[x.node]); });
      followsProduct.push_back(node.op == Op::Dot || (isMap(node.op) && readsProduct));
      if (std::optional<FoldSite> site = readsProduct || node.op == Op::Sort ? foldSiteOf(graph, id) : std::nullopt)
        if (product(site->extents) >= kLeastPlane)
          place(*site);
    }
    for (auto [number, chain] : llvm::enumerate(chains))
      orderLikeWidestResult(int(number), chain);
    return std::move(chains);
  }

private:
  /// `home` is the chain that the sites are in or would join, or -1.
  std::optional<TracedChain> trace(ArrayRef<FoldSite> sites, int home) const {
    std::vector<bool> isLate(home < 0 ? 0 : graph.size());
    PostOrder walk(isLate.size());
    // All of another chain's results wait for all of its operands.
    auto needs = [&](int id, llvm::function_ref<void(int)> push) {
      if (chainOf[id] < 0)
        for (Value operand : graph[id].operands)
          push(operand.node);
      else if (chainOf[id] != home)
        chains[chainOf[id]].forEachOperand(push);
    };
    auto needsHome = [&](Value value) {
      if (home < 0)
        return false;
      walk.visit(value.node, needs, [&](int id) {
        isLate[id] = chainOf[id] == home;
        needs(id, [&](int needed) { isLate[id] = isLate[id] || isLate[needed]; });
      });
      return bool(isLate[value.node]);
    };
    return traceChain(graph, sites, {needsHome, [&](NodeId id) { return chainOf[id] >= 0; }, skipsZeros});
  }

  bool fits(const std::optional<TracedChain> &chain) const {
    return chain && std::isfinite(secondsOf(*chain, processor));
  }

  /// The site under the chain's labels, if they share a product and fold the same dimensions of it.
  static std::optional<FoldSite> underLabelsOf(const TracedChain &chain, const TracedChain &alone) {
    FoldSite site = alone.sites[0];
    const FoldSite &first = chain.sites[0];
    for (const PlaneValue &own : alone.anchors) {
      auto shared = llvm::find_if(chain.anchors, [&](const PlaneValue &other) { return other.value == own.value; });
      if (shared == chain.anchors.end() || site.outerRank != first.outerRank ||
          site.extents.size() != first.extents.size())
        continue;
      Dims renamed(site.extents.size(), -1);
      for (auto [from, to] : llvm::zip_equal(own.labels, shared->labels))
        if (from != kUnit && (from < site.outerRank) == (to < site.outerRank))
          renamed[from] = to;
      if (llvm::is_contained(renamed, -1))
        continue;
      site.relabel(renamed);
      return site;
    }
    return std::nullopt;
  }

  bool join(int number, const TracedChain &alone) {
    std::optional<FoldSite> site = underLabelsOf(chains[number], alone);
    if (!site || chains[number].sites.size() == kMostFolds)
      return false;
    std::vector<FoldSite> sites = chains[number].sites;
    sites.push_back(*site);
    // If no pass has registers to spare, it gets a new one.
    for (int64_t last = chains[number].node.as<ChainAttrs>().folds.back().pass; sites.back().leastPass <= last + 1;
         ++sites.back().leastPass) {
      std::optional<TracedChain> longer = trace(sites, number);
      if (!longer)
        return false;
      if (fits(longer)) {
        chains[number] = std::move(*longer);
        return true;
      }
    }
    return false;
  }

  void place(const FoldSite &site) {
    std::optional<TracedChain> alone = trace(site, -1);
    if (!fits(alone))
      return;
    for (int number = int(chains.size()); number-- > 0;)
      if (join(number, *alone)) {
        chainOf[site.id] = number;
        return;
      }
    chainOf[site.id] = int(chains.size());
    chains.push_back(std::move(*alone));
  }

  /// That result then needs no transposing.
  void orderLikeWidestResult(int number, TracedChain &chain) const {
    std::vector<FoldSite> sites = chain.sites;
    Dims order = llvm::max_element(sites, [](auto &a, auto &b) { return a.width < b.width; })->resultLabels;
    llvm::erase_if(order, [](int64_t label) { return label < 0; });
    if (llvm::is_sorted(order))
      return;
    Dims renamed = inversePermutation(joined(order, otherDims(std::ssize(sites[0].extents), order)));
    for (FoldSite &site : sites)
      site.relabel(renamed);
    if (std::optional<TracedChain> ordered = trace(sites, number); fits(ordered))
      chain = std::move(*ordered);
  }

  const Graph &graph;
  const Processor &processor;
  bool skipsZeros;
  std::vector<TracedChain> chains;
  /// For each node that is a fold of one.
  std::vector<int> chainOf;
};

} // namespace

std::vector<TracedChain> findChains(const Graph &graph, const Processor &processor, bool skipsZeros) {
  return ChainFinder(graph, processor, skipsZeros).run();
}

double secondsOf(const TracedChain &chain, const Processor &processor) {
  return processor.launchSeconds + processor.priceChain(processor, chainSizeOf(chain.node, chain.operandShapes));
}

} // namespace snug
