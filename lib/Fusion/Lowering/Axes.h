//===- Axes.h - Reshapes a kernel's loop nest -----------------------------===//

#pragma once

#include "snug/Kernel/Kernel.h"

namespace snug {

/// Splits axes where that removes a division, then merges neighbours that are only ever used together.
void simplifyAxes(LoopKernel &kernel, ArrayRef<Slot> slots);

/// Writes out short parallel axes, as several stores and reductions, where that shares work among their points, settles
/// selects, or leaves a longer axis innermost.
void unrollShortAxes(LoopKernel &kernel, ArrayRef<Slot> slots);

} // namespace snug
