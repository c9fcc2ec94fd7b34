//===- PartialSums.h - Values that are sums over the tiles of a batch -----===//
//
// The gradient of a weight is a sum over the batch. Inside a loop that runs on
// one tile of the batch, it is a partial sum. That is sound as long as all that
// the loop does with it is linear: then the loop's own results can be summed.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Factors.h"

#include <llvm/ADT/DenseMap.h>

namespace snug {

/// Whether a value is all zeros, or has no elements that matter.
bool addsNothing(const Graph &graph, Value value);

/// Given the factors of the nodes in a loop's body that work on the batch, says which carries end as partial sums. Each
/// must start as zero. Nothing if a partial sum is put to any use that is not linear.
std::optional<SmallVector<bool, 0>> findSummedCarries(const Node &loop, const llvm::DenseMap<NodeId, Factor> &factors);

} // namespace snug
