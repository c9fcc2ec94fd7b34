//===- ChainSize.h - What a chain asks of a processor ---------------------===//

#pragma once

#include "snug/Kernel/Kernel.h"

namespace snug {

ChainSize chainSizeOf(const Node &chain, ArrayRef<Shape> operands);

/// Over the whole plane, less what masks probably spare.
double flopsOf(const ChainSize &size);

} // namespace snug
