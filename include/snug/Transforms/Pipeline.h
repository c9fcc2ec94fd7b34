//===- Pipeline.h - The rewrites that come before planning ----------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

struct TransformOptions {
  /// Forbids rewrites that can differ on infinities and NaNs.
  bool strictMath = false;
  /// Each kernel of a loop's step would be a launch, so no loop is made of what can run in parallel.
  bool avoidsLoops = false;
  /// What F64 work costs beside F32's.
  double wideCost = 2;
  /// cuSOLVER, which has no batched LU or QR and no SVD of a wide matrix, stands for LAPACK. Updates that meet land in
  /// any order, and an FFT's stages are as slow as their radices are large.
  bool isDevice = false;
  /// Lets the products that the module does not mark as `Highest` use tf32.
  bool tf32 = false;
};

/// Expands, simplifies and shrinks a graph and its regions. What comes out is in `Form::Prepared`, and has:
///  - for a complex parameter or result, an array of reals with a last dimension of 2;
///  - if it has effects, a token as its last parameter and its last result;
///  - only rank-0 Constant and Elementwise nodes in combiners and comparators, wherever the input allows it;
///  - `For` in place of each counted `While`, and no carry that never changes or is never read.
/// A product is fused into an addition only where it is a term of a Reduce or Dot, or where the module has an `Fma`.
Graph prepareForPlanning(const Graph &graph, const TransformOptions &options);

/// The same without the graph's barriers. Nothing unless that leaves fewer sums and loops than `prepared` has.
std::optional<Graph> prepareWithoutCheckpoints(const Graph &graph, const Graph &prepared,
                                               const TransformOptions &options);

} // namespace snug
