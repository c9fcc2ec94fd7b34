//===- SolverCommands.h - The launcher's commands for a call to cuSOLVER --===//

#pragma once

#include "Commands.h"

#include "snug/Target/GpuSchedule.h"

namespace snug {

void addSolverCommands(const SolverCall &call, llvm::function_ref<Place(GpuBinding)> placeOf, Commands &commands);

} // namespace snug
