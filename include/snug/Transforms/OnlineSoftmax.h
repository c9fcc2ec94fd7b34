//===- OnlineSoftmax.h - Reads a long softmax row once --------------------===//
//
// The sums of exp(x - max(x)) need the maximum first, so tiles along a row compute x
// twice. With a running maximum they share one loop: when the maximum moves, the
// sums so far are scaled to match.
//
//   m = max(x)                    for each block b:
//   e = exp(x - m)         =>       new = max(m, max(x[b]));  e = exp(x[b] - new)
//   s = sum(e)                      before = s * exp(m - new);  s = before + sum(e)
//   o = (e / s) @ v                 o = o * before / s + (e / s) @ v[b];  m = new
//
// The loop runs its blocks in turn, so the planner decides whether it pays.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// A version of a prepared graph in which each softmax over long rows, made by a dot, is one loop over blocks. Nothing
/// if there is none. It rounds differently, and treats infinities alike.
std::optional<Graph> withOnlineSoftmax(const Graph &graph);

/// The same for a tile of rows, of any length from two blocks on. It leaves regions alone.
std::optional<Graph> withSoftmaxInBlocks(Graph tile, int64_t block);

} // namespace snug
