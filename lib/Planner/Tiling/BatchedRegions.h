//===- BatchedRegions.h - Factors that run through control flow -----------===//
//
// A dimension is a batch dimension of a loop or a conditional if no operation
// inside mixes its elements. That is what `vmap` makes. A `while` under `vmap`
// runs until every element is done, but holds each one still once it is; so a
// tile may stop as soon as its own elements have.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Factors.h"

namespace snug {

/// The caller must check how the summed carries start.
std::optional<Factor> batchFactorOfResult(const Node &node, int result, int dim);
std::optional<Factor> batchFactorOfOperand(const Node &node, int operand, int dim);

/// The node's regions, cut along a batch factor to `part` of every `whole` elements.
SmallVector<Region, 0> resizeBatch(const Node &node, const Factor &factor, int64_t part, int64_t whole);

} // namespace snug
