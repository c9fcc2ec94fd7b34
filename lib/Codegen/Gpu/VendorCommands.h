//===- VendorCommands.h - The command for a call to cuBLASLt or cuDNN -----===//

#pragma once

#include "Commands.h"

#include "snug/Target/GpuSchedule.h"

namespace snug {

/// It has no blocks yet. Nothing if only the GPU knows where a matrix starts. Adds to `products`, unless it is there.
std::optional<Command> productCommand(const VendorCall &call, llvm::function_ref<Place(GpuBinding)> placeOf,
                                      std::vector<SnugGpuProduct> &products);

} // namespace snug
