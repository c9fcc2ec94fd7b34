//===- ParetoFront.cpp - The plans of a module, from the fastest to the smallest -===//

#include "ParetoFront.h"

#include "Search/Search.h"
#include "snug/Fusion/ElementEmitter.h"
#include "snug/Fusion/Explicit.h"
#include "snug/Fusion/KernelFormation.h"
#include "snug/Graph/Verify.h"
#include "snug/Memory/Bufferize.h"
#include "snug/Support/Error.h"
#include "snug/Support/Strings.h"
#include "snug/Transforms/Checkpoint.h"
#include "snug/Transforms/OnlineSoftmax.h"
#include "snug/Transforms/Pinning.h"
#include "snug/Transforms/Pipeline.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>

namespace snug {
namespace {

/// The nodes that a search may estimate: a fixed number, plus some for each node of the module. A million take about
/// a second.
constexpr int64_t kSpeedWork = 60'000, kSpeedWorkPerNode = 16, kPointWork = 600'000, kPointWorkPerNode = 64;
/// The whole front gets the work of this many full points, so that a refusal does not take minutes.
constexpr int64_t kFullPoints = 16;
/// Stacks up to this size stay in cache, so there is no time to gain by replaying their loops.
constexpr int64_t kLargestUnreplayed = 32 * kMiB;
/// The share of the time that memory must cost before the fastest plan gets a second look, and the time it may then
/// lose.
constexpr double kRentWorthASearch = 0.1, kAsFast = 1.04;
/// A plan that much slower than the fastest would look like a hang.
constexpr double kMostSlowdown = 100, kNegligibleSeconds = 0.1;
/// The front ends after this many points in a row that gain less than this.
constexpr int kMostFailures = 2;
constexpr double kLeastGain = 0.03, kClearlyFaster = 0.9;

int64_t nextSizeBelow(int64_t bytes) {
  auto power = int64_t(std::bit_floor(uint64_t(std::max<int64_t>(bytes - 1, 1))));
  return power + power / 2 < bytes ? power + power / 2 : power;
}

class ParetoFront {
public:
  ParetoFront(const Module &module, const PlanOptions &options, Measure measure)
      : module(module), options(options), estimator(options.target, measure),
        setting{options.target.hostThreads(), {}} {
    setting.ties.assign(module.signature.outputs.size(), -1);
    for (const Alias &alias : module.signature.aliases)
      setting.ties[alias.output] = alias.argument;
    estimator.onRejection = options.onRejection;
    const Graph &prepared = module.entry;
    starts.push_back(estimator.draft(makeExplicit(prepared), setting));
    size = estimator.work;
    if (std::optional<Graph> streamed = withOnlineSoftmax(prepared))
      starts.push_back(estimator.draft(makeExplicit(*streamed), setting,
                                       {{0, "a softmax over long rows: read once, with a running maximum"}}));
    firstCheckpointed = starts.size();
    checkpointed.emplace(prepared);
  }

  void descend(llvm::function_ref<bool(Plan)> visit) {
    DraftRef fastest = findFastest();
    Plan first = finish(*fastest);
    int64_t smallest = bytesOf(first), target = smallest;
    if (visit(std::move(first)))
      return;

    for (int failures = 0; failures < kMostFailures && estimator.work < kFullPoints * workOfPoint() && smallest > 1;) {
      target = nextSizeBelow(std::min(target, smallest));
      int64_t before = smallest;
      for (Plan &plan : climbDownTo(target, smallest, kMostSlowdown * fastest->seconds + kNegligibleSeconds))
        if (bytesOf(plan) < smallest) {
          smallest = bytesOf(plan);
          if (visit(std::move(plan)))
            return;
        }
      failures = double(smallest) < (1 - kLeastGain) * double(before) || smallest <= target ? 0 : failures + 1;
    }
  }

private:
  int64_t workOfPoint() const { return kPointWork + kPointWorkPerNode * size; }

  int64_t bytesOf(const Plan &plan) const {
    return estimator.measure == Measure::Arena ? plan.program.footprint.tempBytes
                                               : plan.program.footprint.largestBuffer;
  }

  /// The untiled graph, its version with running maxima, then ever more checkpointed ones; null past the last.
  DraftRef startNumber(size_t number) {
    if (number == starts.size())
      if (std::optional<Graph> version = checkpointed->next())
        starts.push_back(
            estimator.draft(makeExplicit(*version), setting,
                            {{0, "loops that save their steps for a gradient: replayed from checkpoints"}}));
    return number < starts.size() ? starts[number] : nullptr;
  }

  DraftRef speedUp(const DraftRef &draft, int64_t limit) {
    Search search(estimator, INFINITY);
    search.allowWork(kSpeedWork + kSpeedWorkPerNode * size);
    return search.speedUp(draft, setting, limit);
  }

  DraftRef findFastest() {
    Machine machine{estimator.processor};
    DraftRef fastest = speedUp(starts.front(), kNoLimit);
    // Replaying cheap steps can cost less than writing their results to memory.
    size_t worthTrying = firstCheckpointed + (fastest->peakBytes > kLargestUnreplayed);
    for (size_t number = 1; number < worthTrying && startNumber(number); ++number) {
      DraftRef other = speedUp(starts[number], kNoLimit);

      if (other->seconds + machine.rent(other->peakBytes) < fastest->seconds + machine.rent(fastest->peakBytes))
        fastest = other;
    }
    // Some memory is free to avoid only by moves that pay when made together.
    if (machine.rent(fastest->peakBytes) > kRentWorthASearch * fastest->seconds) {
      Search search(estimator, 2 * fastest->seconds);
      search.allowWork(kSpeedWork + kSpeedWorkPerNode * size);
      DraftRef smaller = search.shrink(starts.front(), setting, fastest->peakBytes / 8).back();
      if (smaller->peakBytes < fastest->peakBytes / 2)
        if (smaller = speedUp(smaller, smaller->peakBytes); smaller->seconds < kAsFast * fastest->seconds)
          return smaller;
    }
    return fastest;
  }

  /// The trail, from any start, that meets the target fastest or else comes nearest.
  std::vector<DraftRef> shrink(int64_t target, double slowestSeconds) {
    std::vector<DraftRef> best;
    auto rankOf = [&](const Draft &draft) { return std::pair(std::max(draft.peakBytes, target), draft.seconds); };
    for (size_t number = firstUseful; DraftRef start = startNumber(number); ++number) {
      Search search(estimator, slowestSeconds);
      search.allowWork(workOfPoint());
      std::vector<DraftRef> trail = search.shrink(start, setting, target);
      trail.back() = speedUp(trail.back(), std::max(target, trail.back()->peakBytes));
      if (trail.back()->peakBytes <= target && (best.empty() || best.back()->peakBytes > target))
        firstUseful = number;
      if (best.empty() || rankOf(*trail.back()) < rankOf(*best.back()))
        best = std::move(trail);
      else if (best.back()->peakBytes <= target && number >= firstCheckpointed)
        break;
      if (start->peakBytes <= target)
        break;
    }
    return best;
  }

  Plan finish(const Draft &draft) const {
    Plan plan{.graph = settlePinnedSumsThroughout(draft.graph),
              .moves = draft.moves,
              .seconds = draft.seconds,
              .flops = draft.flops};
    verifyGraph(plan.graph, Form::Explicit, "the planner");
    plan.program =
        bufferize(plan.graph, module.signature, options.target, [&](const Graph &graph, RegionContext context) {
          return scheduleGraph(graph, context, *options.target.processor);
        });
    return plan;
  }

  /// The plans of one point, the fastest first.
  std::vector<Plan> climbDownTo(int64_t target, int64_t smallest, double slowestSeconds) {
    std::vector<Plan> plans;
    // Packing and workspaces may take more than the estimate says. A second try allows for that.
    for (int64_t aim = target, tries = 0; tries < 2 && aim > 0; ++tries) {
      std::vector<DraftRef> trail = shrink(aim, slowestSeconds);
      DraftRef last = trail.back();
      // The way down may pass much faster plans that no higher point found.
      for (const DraftRef &passed : trail)
        if (passed->peakBytes <= nextSizeBelow(smallest) && passed->seconds < kClearlyFaster * last->seconds)
          smallest = bytesOf(plans.emplace_back(finish(*passed)));
      int64_t reached = bytesOf(plans.emplace_back(finish(*last)));
      if (reached <= target || last->peakBytes > aim)
        break;
      aim = last->peakBytes - (reached - target) - target / 64;
    }
    llvm::stable_sort(plans, [](const Plan &a, const Plan &b) { return a.seconds < b.seconds; });
    return plans;
  }

  const Module &module;
  const PlanOptions &options;
  Estimator estimator;
  Setting setting;
  std::optional<CheckpointedVersions> checkpointed;
  std::vector<DraftRef> starts;
  size_t firstCheckpointed = 0;
  /// Earlier starts have missed a target that this one met, so they would miss the lower ones too.
  size_t firstUseful = 0;
  /// Nodes, those in regions included.
  int64_t size = 0;
};

} // namespace

void walkParetoFront(const Module &module, const PlanOptions &options, Measure measure,
                     llvm::function_ref<bool(Plan)> visit) {
  try {
    ParetoFront(module, options, measure).descend(visit);
  } catch (const NotScalar &node) {
    const SourcePosition &source = module.sources[node.source];
    throw Error(ExitCode::Unsupported,
                source.file.empty() ? "" : fmt::format("{}:{}", printable(source.file), source.line),
                fmt::format("a combiner or comparator holds a {}\nnote: write it with elementwise operations and "
                            "branches; a loop of known length can be unrolled",
                            isLoop(node.op) ? "loop" : nameOf(node.op)));
  }
}

} // namespace snug
