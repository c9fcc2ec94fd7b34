//===- PlanReport.h - Describes a plan, or why there is none --------------===//

#pragma once

#include "snug/Planner/Planner.h"
#include "snug/Report/Report.h"

namespace snug {

Report makeReport(const Module &module, const PlanResult &result);

/// Throws DoesNotFit unless the verdict is `Fits`. The diagnostic starts with `inputName`, lists the buffers alive at
/// the peak, and ends with a budget that works as typed.
void requireFit(const Module &module, const PlanResult &result, const Budget &budget, const std::string &inputName);

/// The report of `chosen`, with `plans` in `Report::sweep`.
Report makeSweepReport(const Module &module, const PlanResult &chosen, ArrayRef<Plan> plans);

} // namespace snug
