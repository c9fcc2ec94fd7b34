//===- RaggedProduct.h - Recognises a product that is masked by groups of rows -===//
//
// With m[g, t] = starts[g] <= t < ends[g], and x spread as X[g, t, k] = where(m, x[t, k], 0):
//
//   y[t, n]     = sum over g, k of X[g, t, k] w[g, k, n]      each row meets its group's matrix
//   dw[g, k, n] = sum over t of    X[g, t, k] Y[g, t, n]      each group sums its own rows
//
// That is how `ragged_dot` and its gradients are lowered.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Analysis/Ranges.h"
#include "Simplify/Einsum.h"

namespace snug {

struct RaggedProduct {
  /// One integer for each group.
  Value starts, ends;
  int64_t rows = 0;
  int64_t groupLabel = 0, rowLabel = 0;
  /// Both without their masks. The first has rows and no groups; so has the second, if the rows are summed.
  Labelled factor, other;
  bool sumsRows = false;
};

std::optional<RaggedProduct> asRaggedProduct(const Graph &graph, const Node &dot);

/// Whether each group provably starts where the one before it ends, and ends no earlier.
bool followEachOther(const Graph &graph, Value starts, Value ends, llvm::function_ref<Range(Value)> rangeOf);

} // namespace snug
