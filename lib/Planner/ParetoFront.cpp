//===- ParetoFront.cpp - The plans of a module, from the fastest to the smallest -===//

#include "ParetoFront.h"

#include "Moves/SkipTrips.h"
#include "Search/Starts.h"
#include "snug/Fusion/ElementEmitter.h"
#include "snug/Fusion/KernelFormation.h"
#include "snug/Graph/Verify.h"
#include "snug/Memory/Bufferize.h"
#include "snug/Support/Error.h"
#include "snug/Support/Strings.h"
#include "snug/Transforms/Phases.h"
#include "snug/Transforms/Pinning.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <bit>

namespace snug {
namespace {

/// The whole front gets the work of this many full points, so that a refusal does not take minutes.
constexpr int64_t kFullPoints = 16;
/// The front ends after this many points in a row that gain less than this.
constexpr int kMostFailures = 2;
constexpr double kLeastGain = 0.03, kClearlyFaster = 0.9;

/// A plan waits until the work has doubled and grown by the first of these, but not beyond the second. The fastest is
/// all that most compiles need, so it waits only for the first, and not at all if it is small.
constexpr int64_t kLeastLookAhead = 40'000, kLongestLookAhead = 6'000'000, kLeastImprovedBytes = 4 * kKiB;

/// Few machines have more than this, so steps above it are long.
constexpr int64_t kLargestFineTarget = int64_t(192) << 30, kLongStep = 4;
/// A step that costs this much time is halved, unless the plans are so small that memory is hardly scarce.
constexpr double kSteep = 1.15;
constexpr int64_t kLeastHalvedTarget = 512 * kMiB;

/// No estimate says what a kernel loses with less workspace, but such a plan must not pass for as fast.
constexpr double kCrampedCost = 0.2;

double workspaceBytesOf(const Program &program) {
  double bytes = 0;
  for (const Buffer &buffer : program.buffers)
    bytes += buffer.purpose == Purpose::Workspace ? double(buffer.bytes) : 0;
  return bytes;
}

int64_t nextSizeBelow(int64_t bytes) {
  auto power = int64_t(std::bit_floor(uint64_t(std::max<int64_t>(bytes - 1, 1))));
  return power + power / 2 < bytes ? power + power / 2 : power;
}

bool isFaster(const Plan &a, const Plan &b) { return a.seconds < b.seconds; }

Setting settingOf(const Signature &signature, const Target &target, Measure measure) {
  Setting setting{.threads = target.hostThreads(), .lends = measure == Measure::Arena};
  setting.ties.assign(signature.outputs.size(), -1);
  for (const Alias &alias : signature.aliases)
    setting.ties[alias.output] = alias.argument;
  return setting;
}

class ParetoFront {
public:
  ParetoFront(const PreparedModule &module, const PlanOptions &options, Measure measure)
      : module(module), options(options), estimator(options, measure), fronts(estimator),
        setting(settingOf(module.signature, options.target, measure)),
        starts(module.entry, module.withoutCheckpoints, setting, options.forTransforms(), estimator, fronts),
        phases(splitAtTotals(module.withoutCheckpoints ? *module.withoutCheckpoints : module.entry)) {}

  bool descend(llvm::function_ref<bool(Plan)> visit) {
    Plan fastest = finish(*starts.findFastest());
    slowestSeconds = kMostSlowdown * fastest.seconds + kNegligibleSeconds;
    hold(std::move(fastest));
    int64_t target = smallest;
    // The allowance grows if a later start is longer.
    auto hasWork = [&] { return estimator.work < kFullPoints * starts.workOfPoint() * (phases ? 2 : 1); };
    int failures = 0;
    while (failures < kMostFailures && smallest > 1 && hasWork()) {
      if (release(estimator.work, visit))
        return false;
      estimator.ranOutOfWork &= failures > 0;
      int64_t before = smallest;
      for (Plan &plan : nextPlans(target))
        if (bytesOf(plan) < smallest)
          hold(std::move(plan));
      failures = double(smallest) < (1 - kLeastGain) * double(before) || smallest <= target ? 0 : failures + 1;
    }
    return !release(INT64_MAX, visit) && (estimator.ranOutOfWork || !hasWork());
  }

private:
  /// A greedy search may find a plan that is both smaller and faster than an earlier one, so each waits for a while.
  void hold(Plan plan) {
    std::tie(smallest, lastSeconds) = std::pair(bytesOf(plan), plan.seconds);
    while (!held.empty() && held.back().first.seconds >= plan.seconds)
      held.pop_back();
    int64_t work = estimator.work, due = std::min(2 * work + kLeastLookAhead, kLongestLookAhead);
    if (!hasReleased && held.empty())
      due = smallest < kLeastImprovedBytes ? 0 : kLeastLookAhead;
    held.emplace_back(std::move(plan), due);
  }

  /// Visits the plans that have waited long enough. Returns whether the visitor has had enough.
  bool release(int64_t work, llvm::function_ref<bool(Plan)> visit) {
    for (; !held.empty() && held.front().second <= work; held.pop_front()) {
      hasReleased = true;
      if (visit(std::move(held.front().first)))
        return true;
    }
    return false;
  }

  int64_t bytesOf(const Plan &plan) const {
    return estimator.measure == Measure::Arena ? plan.program.footprint.tempBytes - module.signature.bytesLeftToCalls()
                                               : plan.program.footprint.largestBuffer;
  }

  /// Two phases take about twice the time, so they are tried only for a target that is missed otherwise.
  std::vector<DraftRef> shrink(int64_t target) {
    std::vector<DraftRef> trail = needsPhases ? std::vector<DraftRef>() : starts.shrink(target, slowestSeconds);
    if (!phases || (!trail.empty() && trail.back()->peakBytes <= target))
      return trail;
    if (phaseStarts.empty()) {
      phaseStarts.emplace_back(phases->totals, std::nullopt, Setting{setting.threads}, options.forTransforms(),
                               estimator, fronts);
      phaseStarts.emplace_back(phases->rest, std::nullopt, setting, options.forTransforms(), estimator, fronts);
    }
    DraftRef totals = phaseStarts[0].shrink(target, slowestSeconds).back();
    DraftRef rest = phaseStarts[1].shrink(target, slowestSeconds).back();
    std::vector<Move> moves{{0, "totals that the results wait for: found first, by a run of their own"}};
    llvm::append_range(moves, llvm::concat<const Move>(totals->moves, rest->moves));
    DraftRef both = estimator.draft(joinPhases(totals->graph, rest->graph), setting, std::move(moves));
    if (!trail.empty() && (both->seconds > slowestSeconds || trail.back()->rankFor(target) <= both->rankFor(target)))
      return trail;
    needsPhases = both->peakBytes <= target || needsPhases;
    return {both};
  }

  /// Workspaces that only buy speed get the room that the draft leaves under `target`, or else none.
  Plan finish(const Draft &draft, int64_t target = kNoLimit) {
    Plan plan{.graph = settlePinnedSumsThroughout(draft.graph),
              .moves = draft.moves,
              .seconds = draft.seconds,
              .flops = draft.flops};
    plan.graph = withTripsSkipped(std::move(plan.graph), setting, estimator, plan.moves);
    verifyGraph(plan.graph, Form::Explicit, "the planner");
    auto place = [&](int64_t spareBytes) {
      plan.program =
          bufferize(plan.graph, module.signature, options.target, [&](const Graph &graph, RegionContext context) {
            return scheduleGraph(graph, context, estimator.processor, spareBytes);
          });
      return bytesOf(plan);
    };
    if (place(kNoLimit) <= target || draft.peakBytes > target || !estimator.processor.isDevice)
      return plan;
    double roomy = workspaceBytesOf(plan.program);
    if (place((target - draft.peakBytes) / 2) > target)
      place(0);
    plan.seconds *= 1 + kCrampedCost * (roomy - workspaceBytesOf(plan.program)) / std::max(roomy, 1.0);
    return plan;
  }

  /// Lowers the target, and returns the plans that it gets, the fastest first.
  std::vector<Plan> nextPlans(int64_t &target) {
    int64_t above = std::min(target, smallest);
    target = nextSizeBelow(std::min(above, std::max(above / kLongStep, kLargestFineTarget) + 1));
    size_t usefulAbove = starts.firstUseful;
    bool neededPhases = needsPhases;
    std::vector<Plan> plans = climbDownTo(target);
    int64_t between = target + int64_t(std::bit_floor(uint64_t(target))) / 4;
    if (bytesOf(plans.back()) <= between && plans.back().seconds > kSteep * lastSeconds && between < above &&
        target >= kLeastHalvedTarget && target < kLargestFineTarget) {
      llvm::SaveAndRestore earlier(starts.firstUseful, usefulAbove);
      llvm::SaveAndRestore whole(needsPhases, neededPhases);
      llvm::move(climbDownTo(between), std::back_inserter(plans));
      llvm::stable_sort(plans, isFaster);
    }
    return plans;
  }

  /// The plans of one point, the fastest first.
  std::vector<Plan> climbDownTo(int64_t target) {
    std::vector<Plan> plans;
    int64_t least = smallest;
    // Packing and workspaces may take more than the estimate says. A second try allows for that.
    for (int64_t aim = target, tries = 0; tries < 2 && aim > 0; ++tries) {
      std::vector<DraftRef> trail = shrink(aim);
      DraftRef last = trail.back();
      // The way down may pass much faster plans that no higher point found.
      for (const DraftRef &passed : trail)
        if (passed->peakBytes <= nextSizeBelow(least) && passed->seconds < kClearlyFaster * last->seconds)
          least = bytesOf(plans.emplace_back(finish(*passed)));
      int64_t reached = bytesOf(plans.emplace_back(finish(*last, target)));
      if (reached <= target || last->peakBytes > aim)
        break;
      aim = last->peakBytes - (reached - target) - target / 64;
    }
    llvm::stable_sort(plans, isFaster);
    return plans;
  }

  const PreparedModule &module;
  const PlanOptions &options;
  Estimator estimator;
  Fronts fronts;
  Setting setting;
  Starts starts;
  std::optional<Phases> phases;
  std::deque<Starts> phaseStarts;
  /// The whole graph has missed a target that its phases met.
  bool needsPhases = false;
  /// Plans that are not visited yet, each with the work at which it is due.
  std::deque<std::pair<Plan, int64_t>> held;
  bool hasReleased = false;
  /// Of the last plan that was found.
  int64_t smallest = 0;
  double lastSeconds = 0, slowestSeconds = 0;
};

} // namespace

bool walkParetoFront(const PreparedModule &module, const PlanOptions &options, Measure measure,
                     llvm::function_ref<bool(Plan)> visit) {
  try {
    return ParetoFront(module, options, measure).descend(visit);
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
