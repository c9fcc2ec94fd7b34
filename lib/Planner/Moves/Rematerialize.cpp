//===- Rematerialize.cpp - Drops values at the peak, and makes them again later -===//

#include "Rematerialize.h"

#include "PostOrder.h"
#include "snug/Graph/Builder.h"
#include "snug/Graph/Effects.h"
#include "snug/Transforms/Pinning.h"

#include <fmt/format.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/SetVector.h>

#include <cmath>

namespace snug {
namespace {

/// Both bound a quadratic search. Whatever is left is for the next round.
constexpr size_t kMostCandidates = 512, kMostRecomputedGroups = 256;

/// The loops that hand all their carries to another, as a tile loop does to its last tile.
llvm::DenseSet<NodeId> continuedLoops(const Graph &graph) {
  llvm::DenseSet<NodeId> loops;
  for (const Node &node : graph.nodes) {
    if (node.op != Op::For || node.resultCount() == 0)
      continue;
    ArrayRef<Value> carries = ArrayRef(node.operands).take_front(node.resultCount());
    NodeId first = carries.front().node;
    if (graph[first].op == Op::For && llvm::all_of(carries, [&](Value carry) { return carry.node == first; }))
      loops.insert(first);
  }
  return loops;
}

class Rematerializer {
public:
  Rematerializer(const Draft &draft, int64_t target)
      : draft(draft), graph(draft.graph), groups(draft.grouping.groups), peak(draft.peakStep), target(target),
        unfinished(continuedLoops(graph)) {}

  std::vector<Rewrite> run() {
    findCandidates();
    // A value that is made again needs room too.
    if (!candidates.empty())
      target -= std::min(candidates.front().bytes, target / 8);
    for (size_t number = 0; number < candidates.size(); ++number)
      priceCandidate(int(number));
    choose();
    // The last values to be dropped join long segments, whose recomputation may be a peak of its own.
    std::vector<Rewrite> rewrites;
    for (size_t all = dropped.size(), count = all; count > 0 && 2 * count >= all; count -= ceilDiv(all, size_t(6))) {
      while (dropped.size() > count)
        dropped.pop_back();
      std::string others = count > 1 ? fmt::format(" and {} more values", count - 1) : "";
      rewrites.push_back(
          {rebuild(),
           {graph[dropped.front()].source, fmt::format("{}{}: made again when next needed, rather than kept",
                                                       graph.shapeOf(dropped.front()).str(), others)}});
    }
    return rewrites;
  }

private:
  struct Candidate {
    Value value;
    int64_t bytes = 0;
    /// The steps on either side of the peak at which it is touched.
    int before = 0, after = 0;
    double seconds = 0;
    bool isPossible = true, isDropped = false;
    SmallVector<int, 4> neighbours;
  };

  int homeOf(Value value) const { return draft.grouping.home[value.node]; }

  void findCandidates() {
    llvm::DenseMap<Value, int> lastBefore;
    for (auto [step, group] : llvm::enumerate(groups))
      for (const Group::Read &read : group.reads)
        if (int(step) <= peak)
          lastBefore[read.value] = int(step);
        else
          firstAfter.try_emplace(read.value, int(step));
    for (Value result : graph.results)
      firstAfter.try_emplace(draft.traits.storageOf(result), int(groups.size()));
    for (const Draft::Lifetime &lifetime : draft.lifetimes) {
      int before = lastBefore.lookup_or(lifetime.value, lifetime.first);
      if (!lifetime.isParameter(graph) && !lifetime.borrows && before < peak && lifetime.last >= peak &&
          homeOf(lifetime.value) < peak)
        candidates.push_back(
            {lifetime.value, lifetime.bytes, before, firstAfter.lookup_or(lifetime.value, lifetime.last + 1)});
    }
    llvm::stable_sort(candidates, [](const Candidate &a, const Candidate &b) { return a.bytes > b.bytes; });
    candidates.resize(std::min(candidates.size(), kMostCandidates));
    for (auto [number, candidate] : llvm::enumerate(candidates))
      numbers[candidate.value] = int(number);
  }

  /// Small values are kept on rather than made again, except half-filled ones, which would have to be copied.
  bool outlivesPeak(Value value) const {
    return draft.traits[value].role == Role::Leaf || firstAfter.contains(value) ||
           (graph.shapeOf(value).bytes() <= target / 256 && !unfinished.contains(value.node));
  }

  /// Sums the groups between a candidate and the values that outlive the peak.
  void priceCandidate(int number) {
    Candidate &candidate = candidates[number];
    llvm::SmallSetVector<int, 8> recomputed;
    recomputed.insert(homeOf(candidate.value));
    for (size_t next = 0; next < recomputed.size() && candidate.isPossible; ++next) {
      const Group &group = groups[recomputed[next]];
      candidate.seconds += draft.steps[recomputed[next]].seconds;
      candidate.isPossible = !runsOnce(graph[group.root]) && recomputed.size() < kMostRecomputedGroups;
      for (const Group::Read &read : group.reads)
        if (auto other = numbers.find(read.value); other != numbers.end()) {
          candidate.neighbours.push_back(other->second);
          candidates[other->second].neighbours.push_back(number);
        } else if (!outlivesPeak(read.value)) {
          recomputed.insert(homeOf(read.value));
        }
    }
  }

  void choose() {
    std::vector<int64_t> live, excessSteps(groups.size() + 1);
    for (const Draft::Step &step : draft.steps)
      live.push_back(step.liveBytes);
    llvm::IntEqClasses segments(candidates.size());
    std::vector<double> segmentSeconds(candidates.size());
    auto adjoining = [&](const Candidate &candidate) {
      llvm::SmallSetVector<unsigned, 4> leaders;
      for (int other : candidate.neighbours)
        if (candidates[other].isDropped)
          leaders.insert(segments.findLeader(other));
      double seconds = candidate.seconds;
      for (unsigned leader : leaders)
        seconds += segmentSeconds[leader];
      return std::pair(seconds, leaders);
    };
    while (true) {
      for (size_t step = 0; step < live.size(); ++step)
        excessSteps[step + 1] = excessSteps[step] + (live[step] > target);
      Candidate *best = nullptr;
      double bestWorth = 0;
      for (Candidate &candidate : candidates) {
        if (candidate.isDropped || !candidate.isPossible || candidate.bytes <= target / 256)
          continue;
        auto relieved = double(excessSteps[candidate.after] - excessSteps[candidate.before + 1]);
        double worth = std::sqrt(relieved) * double(candidate.bytes) / adjoining(candidate).first;
        if (worth > bestWorth)
          std::tie(best, bestWorth) = std::pair(&candidate, worth);
      }
      if (!best)
        return;
      auto [seconds, leaders] = adjoining(*best);
      auto number = unsigned(best - candidates.data());
      for (unsigned leader : leaders)
        segments.join(number, leader);
      segmentSeconds[segments.findLeader(number)] = seconds;
      best->isDropped = true;
      dropped.insert(best->value);
      for (int step = best->before + 1; step < best->after; ++step)
        live[step] -= best->bytes;
      if (live[peak] <= target && *llvm::max_element(live) > target && ++dropsPastTarget > dropped.size() / 4)
        return;
    }
  }

  /// Everything up to the peak, then the rest, each node after fresh copies of what it needs and no longer finds.
  Graph rebuild() const {
    Builder b;
    ValueMap early(graph), late(graph);
    PostOrder before(graph.size()), after(graph.size());
    auto addEarly = [&](NodeId root) {
      before.visit(graph, root, [&](int id) { early[id] = b.clone(graph[id], early(graph[id].operands)); });
    };
    // What is already written into an unfinished concatenation stays there.
    llvm::DenseSet<NodeId> pieces;
    for (const Group &group : ArrayRef(groups).take_front(peak + 1))
      for (const Group::Output &output : group.outputs)
        if (output.piece >= 0 && homeOf({output.node, 0}) > peak)
          if (NodeId piece = graph[output.node].operands[output.piece].node;
              homeOf({piece, 0}) < 0 || !draft.grouping.kept[piece])
            pieces.insert(piece);
    auto isKept = [&](Value value) {
      if (pieces.contains(value.node))
        return true;
      if (draft.traits[value].role == Role::Leaf)
        return graph[value].op != Op::Undefined;
      return homeOf(value) >= 0 && homeOf(value) <= peak && draft.grouping.isKept(value) && !dropped.contains(value) &&
             (outlivesPeak(value) || runsOnce(graph[value]));
    };
    auto lookUp = [&](Value value) { return isKept(value) ? early(value) : late(value); };
    auto needs = [&](int id, llvm::function_ref<void(int)> push) {
      for (Value operand : graph[id].operands)
        if (!isKept(operand))
          push(operand.node);
    };
    auto addLate = [&](NodeId root) {
      after.visit(root, needs,
                  [&](int id) { late[id] = b.clone(graph[id], Values(llvm::map_range(graph[id].operands, lookUp))); });
    };
    for (NodeId id = 0; id < graph.size(); ++id)
      if (isKept({id, 0}) || (homeOf({id, 0}) >= 0 && homeOf({id, 0}) <= peak))
        addEarly(id);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (homeOf({id, 0}) > peak)
        addLate(id);
    for (Value result : graph.results)
      if (!isKept(result))
        addLate(result.node);
    Graph result = b.graph();
    result.results = Values(llvm::map_range(graph.results, lookUp));
    std::vector<bool> isLive = coneOf(result, result.results);
    for (NodeId id = 0; id < graph.size(); ++id)
      if (!early[id].empty() && !late[id].empty() && isLive[early[id][0].node] && isLive[late[id][0].node]) {
        pin(result, early[id][0].node);
        result.nodes[late[id][0].node].rounding = result[early[id][0]].rounding;
        result.nodes[late[id][0].node].regions = result[early[id][0]].regions;
      }
    return withoutDeadNodes(std::move(result));
  }

  const Draft &draft;
  const Graph &graph;
  const std::vector<Group> &groups;
  int peak;
  int64_t target;
  llvm::DenseSet<NodeId> unfinished;
  std::vector<Candidate> candidates;
  llvm::DenseMap<Value, int> numbers, firstAfter;
  llvm::SetVector<Value> dropped;
  size_t dropsPastTarget = 0;
};

} // namespace

std::vector<Rewrite> rematerializeAcrossPeak(const Draft &draft, int64_t targetBytes) {
  return Rematerializer(draft, targetBytes).run();
}

} // namespace snug
