//===- Planner.cpp - Picks the plan that a budget selects -----------------===//

#include "snug/Planner/Planner.h"

#include "ParetoFront.h"

namespace snug {

bool Budget::admits(const Footprint &footprint) const {
  return footprint.totalBytes() <= totalBytes.value_or(INT64_MAX) &&
         footprint.tempBytes <= tempBytes.value_or(INT64_MAX) &&
         footprint.largestBuffer <= bufferBytes.value_or(INT64_MAX);
}

std::vector<Plan> listPlans(const PreparedModule &prepared, const PlanOptions &options) {
  std::vector<Plan> plans;
  walkParetoFront(prepared, options, Measure::Arena, [&](Plan plan) {
    plans.push_back(std::move(plan));
    return false;
  });
  return plans;
}

PlanResult choosePlan(const PreparedModule &prepared, const PlanOptions &options, const Budget &budget) {
  std::optional<PlanResult> result;
  auto consider = [&](Plan plan) {
    bool isFirst = !result;
    if (isFirst)
      result = {.verdict = PlanResult::Verdict::TooLarge, .fastestSeconds = plan.seconds, .fastestFlops = plan.flops};
    bool fits = budget.admits(plan.program.footprint);
    bool isFastEnough = budget.admitsTime(plan.seconds, result->fastestSeconds);
    // A smaller plan is seldom faster, but if one is, a larger budget must find it too.
    if (result->verdict == PlanResult::Verdict::TooSlow && !(fits && plan.seconds < result->plan.seconds))
      return false;
    if (fits)
      result->verdict = isFastEnough ? PlanResult::Verdict::Fits : PlanResult::Verdict::TooSlow;
    result->plan = std::move(plan);
    result->isFastest = isFirst;
    return fits && isFastEnough;
  };
  bool ranOutOfWork = walkParetoFront(prepared, options, Measure::Arena, consider);
  result->ranOutOfWork = ranOutOfWork;
  // A smaller arena need not mean a smaller largest buffer.
  if (result->verdict == PlanResult::Verdict::TooLarge &&
      result->plan.program.footprint.largestBuffer > budget.bufferBytes.value_or(INT64_MAX)) {
    Budget rest{.totalBytes = budget.totalBytes, .tempBytes = budget.tempBytes};
    walkParetoFront(prepared, options, Measure::LargestBuffer, [&](Plan plan) {
      const Footprint &footprint = plan.program.footprint;
      return rest.admits(footprint) && footprint.largestBuffer < result->plan.program.footprint.largestBuffer &&
             consider(std::move(plan));
    });
  }
  return std::move(*result);
}

} // namespace snug
