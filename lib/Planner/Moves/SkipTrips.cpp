//===- SkipTrips.cpp - Lets a finished plan's loops skip what their masks remove -===//

#include "SkipTrips.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

class TripSkipper {
public:
  TripSkipper(Estimator &estimator, std::vector<Move> &moves) : estimator(estimator), moves(moves) {}

  /// Says whether the graph changed.
  bool rewrite(Graph &graph, const Setting &setting) {
    bool changed = false;
    for (Node &node : graph.nodes)
      for (size_t number = 0; isControlFlow(node.op) && number < node.regions.size(); ++number) {
        Region &region = node.regions[number];
        std::pair<const Graph *, int> key(region.get(), node.op == Op::For && node.as<ForAttrs>().workers == 1);
        if (!done.contains(key)) {
          Region skipping = rewriteRegion(node, number, setting.inside(node, number));
          done[key] = {region, std::move(skipping)};
        }
        changed |= done[key].second != region;
        region = done[key].second;
      }
    return changed;
  }

private:
  Region rewriteRegion(const Node &node, size_t number, const Setting &inner) {
    const Region &region = node.regions[number];
    if (std::optional<Graph> body = estimator.skippingBodyOf(node); body && staysInPlace(*body, region, inner)) {
      moves.push_back({node.source, "tiles that a mask removes: skipped"});
      return std::make_shared<const Graph>(std::move(*body));
    }
    Graph graph = *region;
    return rewrite(graph, inner) ? std::make_shared<const Graph>(std::move(graph)) : region;
  }

  /// A carry may be an array that workers share, or be large, so no branch may copy one that the body did not.
  bool staysInPlace(const Graph &skipping, const Region &body, const Setting &inner) {
    auto copies = [&](const Region &region) { return estimator.draft(region, inner)->copiesTied; };
    return copies(body) || llvm::none_of(skipping[skipping.results.front()].regions, copies);
  }

  Estimator &estimator;
  std::vector<Move> &moves;
  /// Each old region, which keeps its address from being reused, and its new one.
  llvm::DenseMap<std::pair<const Graph *, int>, std::pair<Region, Region>> done;
};

} // namespace

Graph withTripsSkipped(Graph graph, const Setting &setting, Estimator &estimator, std::vector<Move> &moves) {
  TripSkipper(estimator, moves).rewrite(graph, setting);
  return graph;
}

} // namespace snug
