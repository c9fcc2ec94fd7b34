//===- Starts.h - The versions of a graph that searches start from --------===//
//
// First the graph as it is; then with chains, and with each rewrite that only the planner
// can weigh; then with its loops ever more checkpointed; last, with those loops written out,
// and with the effects of loops put off.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Chains/Chains.h"
#include "Search.h"
#include "snug/Transforms/Checkpoint.h"

#include <deque>

namespace snug {

class Starts {
public:
  /// Takes a prepared graph, which must outlive it.
  Starts(const Graph &graph, std::optional<Graph> withoutCheckpoints, Setting setting, const TransformOptions &options,
         Estimator &estimator, Fronts &fronts);

  DraftRef findFastest();
  /// The trail, from any start, that meets the target fastest or else comes nearest.
  std::vector<DraftRef> shrink(int64_t target, double slowestSeconds);

  /// The nodes that the search from one start may estimate.
  int64_t workOfPoint() const;

  /// Earlier starts have missed a target that this one met, so they would miss the lower ones too.
  size_t firstUseful = 0;

private:
  void add(const Graph &version, const std::string &description);
  /// Says whether it made any chain, and notes each in `baseMoves`.
  bool chain(Graph &version, ChainOptions options);
  /// Adds a start, from which the later ones are made.
  void rebase(Graph version, std::string description);
  /// Null past the last.
  Front *at(size_t number);
  DraftRef speedUp(const DraftRef &draft, int64_t limit);

  const Graph &graph;
  Setting setting;
  Estimator &estimator;
  Fronts &fronts;
  Graph base;
  std::vector<Move> baseMoves;
  std::optional<CheckpointedVersions> checkpointed;
  std::deque<Front> starts;
  /// The plain ones are the graph with its own checkpoints and without.
  size_t plainStarts = 0, firstCheckpointed = 0;
  /// Nodes, those in regions included.
  int64_t size = 0;
};

} // namespace snug
