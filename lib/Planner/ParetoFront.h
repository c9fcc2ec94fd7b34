//===- ParetoFront.h - The plans of a module, from the fastest to the smallest -===//
//
// The plans form a Pareto front of time and memory that does not depend on the
// budget. The first is the fastest. Each later point aims at the next size below the
// last one reached, and starts again from the untiled graph. A budget takes the first
// plan that fits, so most later points are never made.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Cost/Draft.h"

namespace snug {

/// Calls `visit` with ever smaller plans until it returns true. Returns whether the front ended for want of work, and
/// not of moves.
bool walkParetoFront(const PreparedModule &module, const PlanOptions &options, Measure measure,
                     llvm::function_ref<bool(Plan)> visit);

} // namespace snug
