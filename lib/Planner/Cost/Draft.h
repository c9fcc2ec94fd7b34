//===- Draft.h - A graph with its estimated time and memory ---------------===//
//
// The search compares hundreds of graphs, so it stops at grouping and models
// what bufferization would do. The plans that it settles on get exact figures.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Fusion/Grouping.h"

#include "snug/Memory/Schedule.h"
#include "snug/Planner/Planner.h"

#include <llvm/ADT/DenseMap.h>

namespace snug {

/// What a region's cost depends on, beside the region.
struct Setting {
  int threads = 1;
  /// For each result, the parameter whose buffer it must end in, or -1. Results past its end have none.
  SmallVector<int, 4> ties;
  /// For a block of a larger graph: the parameters that are temporaries and die in it, and which results are
  /// temporaries. Both count towards its peak.
  SmallVector<int, 4> dying;
  SmallVector<bool, 4> held;
  /// For the entry, whose temporaries may borrow the results that are tied to nothing.
  bool lends = false;

  int tieOf(size_t result) const { return result < ties.size() ? ties[result] : -1; }
  bool isHeld(size_t result) const { return result < held.size() && held[result]; }
  bool operator==(const Setting &) const = default;
  Setting inside(const Node &node, size_t region) const;
};

/// Estimates stop here, so that sums of them cannot overflow.
constexpr int64_t kMostBytes = INT64_MAX / 4;

struct Cost {
  double seconds = 0, flops = 0;
  /// Of temporaries.
  int64_t peakBytes = 0;

  /// Less for the fastest within `target`, and among those over it for the smallest.
  std::pair<int64_t, double> rankFor(int64_t target) const { return {std::max(peakBytes, target), seconds}; }
};

struct Draft : Cost {
  /// A value in a temporary, from one group to another.
  struct Lifetime {
    Value value;
    int first = 0, last = 0;
    int64_t bytes = 0;
    /// A parameter or a result: no move can make it smaller.
    bool isPort = false;
    /// It lies in a result, and adds nothing to the peak.
    bool borrows = false;

    bool isParameter(const Graph &graph) const { return value.node < graph.parameterCount; }
  };
  struct Step {
    double seconds = 0;
    /// All temporaries alive, and the share of them that is the step's own workspace, or is inside its regions.
    int64_t liveBytes = 0, innerBytes = 0;
    /// Its inner bytes lie in a result, and are not among those alive.
    bool borrows = false;

    int64_t outerBytes() const { return liveBytes - (borrows ? 0 : innerBytes); }
  };

  Draft(Region region, std::vector<Move> moves);

  Region region;
  const Graph &graph;
  std::vector<Move> moves;
  GraphTraits traits;
  Grouping grouping;
  /// One for each group.
  std::vector<Step> steps;
  std::vector<Lifetime> lifetimes;
  int peakStep = 0;
  /// Some array is copied, because it could not be updated in place or made where it must end.
  bool copies = false;
  /// The results among those. Each waits in a temporary until the end.
  SmallVector<int, 2> copiedResults;
  /// A parameter that a result must end in is among them.
  bool copiesTied = false;
};
using DraftRef = std::shared_ptr<const Draft>;

/// What a draft's bytes count: all that is alive at once, or the largest single array.
enum class Measure : uint8_t { Arena, LargestBuffer };

class Estimator {
public:
  Estimator(const PlanOptions &options, Measure measure)
      : processor(options.target.priced()), measure(measure), strictMath(options.strictMath),
        onRejection(options.onRejection), target(options.target) {}

  DraftRef draft(Region region, const Setting &setting, std::vector<Move> moves = {});
  DraftRef draft(Graph graph, const Setting &setting, std::vector<Move> moves = {}) {
    return draft(std::make_shared<const Graph>(std::move(graph)), setting, std::move(moves));
  }
  /// Of a control-flow node, all trips and workers included. Regions are estimated once.
  Cost ofControlFlow(const Node &node, const Setting &setting);

  /// How many times the bytes inside a control-flow node count.
  int framesOf(const Node &node) const {
    return node.op == Op::For && measure == Measure::Arena ? node.as<ForAttrs>().workers : 1;
  }

  /// A For's body as it will run, if that skips the trips that a mask removes.
  std::optional<Graph> skippingBodyOf(const Node &node) const;
  /// Whether there is one. The answer is kept.
  bool skipsTrips(const Node &node);

  const Processor &processor;
  const Measure measure;
  const bool strictMath;
  /// Nodes estimated so far: a clock that is the same on every machine.
  int64_t work = 0;
  /// Set when a search for a smaller draft stops with moves left to try.
  bool ranOutOfWork = false;
  decltype(PlanOptions::onRejection) onRejection;

private:
  Cost ofRegion(const Region &region, const Setting &setting);
  int64_t workspaceOf(const Draft &draft, const Group &group, const Machine &machine) const;

  Target target;

  /// The weak pointer keeps the address from being reused.
  llvm::DenseMap<std::pair<const Graph *, int>, std::pair<std::weak_ptr<const Graph>, Cost>> regions;
  llvm::DenseMap<const Graph *, std::pair<std::weak_ptr<const Graph>, bool>> skips;
};

} // namespace snug
