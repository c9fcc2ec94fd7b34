//===- ChainSkips.h - Finds the masks under which a chain has nothing to do -===//
//
// A pass is rebuilt for a mask that is the same all over a tile. It may be skipped
// if each of its inputs is then zero, or under the maximum, for a reason that takes
// no product to test:
//
//   exp(select(mask, x, fill) - shift) * g     =>     if exp(fill - shift) is 0
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Kernel/ExprBuilder.h"
#include "snug/Kernel/Kernel.h"

namespace snug {

/// Fills in each pass's skips, and `endsHeavy`. The chain's expressions are those of `exprs`.
void findSkips(ChainKernel &chain, ExprBuilder &exprs);

} // namespace snug
