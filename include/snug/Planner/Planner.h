//===- Planner.h - Finds the fastest program inside a budget --------------===//

#pragma once

#include "snug/Program/Program.h"
#include "snug/Transforms/Pipeline.h"

#include <functional>

namespace snug {

struct Budget {
  std::optional<int64_t> totalBytes, tempBytes, bufferBytes;
  /// The most estimated time, as a multiple of the fastest plan's.
  std::optional<double> slowdown;
  /// `totalBytes` is what the machine has, and not what the user asked for.
  bool isMachines = false;

  bool admits(const Footprint &footprint) const;
  bool admitsTime(double seconds, double fastest) const { return !slowdown || seconds <= *slowdown * fastest; }
};

/// One decision, for the report.
struct Move {
  SourceId source = 0;
  std::string description;
};

struct PlanOptions {
  Target target;
  /// Forbids rewrites that can differ on infinities and NaNs.
  bool strictMath = false;
  /// On a GPU, lets the module's F32 products round their factors to tf32, unless it marks them as `Highest`.
  bool tf32 = false;
  /// Hears of each move that the search weighed and did not make, and why.
  std::function<void(const Move &, const std::string &reason)> onRejection;

  TransformOptions forTransforms() const {
    const Processor &processor = *target.processor;
    return {strictMath, !processor.hasHostThreads, processor.wideCost, processor.isDevice, tf32 && processor.isDevice};
  }
};

/// Both graphs are in `Form::Prepared`.
struct PreparedModule : Module {
  std::optional<Graph> withoutCheckpoints;
};

struct Plan {
  /// The module's entry after every move. The interpreter can run it.
  Graph graph;
  Program program;
  std::vector<Move> moves;
  /// Estimates for one call.
  double seconds = 0, flops = 0;
};

struct PlanResult {
  enum class Verdict : uint8_t {
    Fits,
    TooLarge, ///< `plan` is the smallest one found.
    TooSlow,  ///< `plan` fits the memory but not `Budget::slowdown`.
  };
  Verdict verdict = Verdict::Fits;
  Plan plan;
  /// Of the plan made with no budget.
  double fastestSeconds = 0, fastestFlops = 0;
  bool isFastest = false;
  /// The search stopped at its allowance of work, so a smaller plan may exist.
  bool ranOutOfWork = false;
};

/// A larger budget never fails where a smaller one succeeds.
PlanResult choosePlan(const PreparedModule &prepared, const PlanOptions &options, const Budget &budget);

/// The plans that some budget selects, from the fastest to the smallest.
std::vector<Plan> listPlans(const PreparedModule &prepared, const PlanOptions &options);

} // namespace snug
