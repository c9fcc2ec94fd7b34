//===- MemoryModel.h - Foresees what bufferization will do ----------------===//

#pragma once

#include "Draft.h"

namespace snug {

/// Fills in a draft's lifetimes, and adds the time of its copies.
void modelMemory(Draft &draft, const Setting &setting, const Machine &machine);

} // namespace snug
