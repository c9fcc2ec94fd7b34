//===- Chain.h - Products, maps and folds over a plane that is never stored -===//
//
// A chain's *plane* has batch, row and column dimensions. Its elements are made by
// products and maps of thin operands, and its columns are folded away:
//
//   x = q @ k                    a product
//   m = max(x)                   a running maximum
//   s = sum(exp(x - shift))      sums that follow it, and so share its pass
//   o = exp(x - shift) @ v
//   return o / s
//
// A fold that needs another's total takes a later pass over the columns. A chain
// gives the same bits however its rows and its batch are tiled.
//
// The body is a scalar function. It takes an element of each operand, an element of
// each product, and each fold's states. It gives each fold's inputs, followed for a
// Reduce by its inits, and then an element of each result.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// Where things are among the parameters and the results of a chain's body.
struct ChainBody {
  explicit ChainBody(const ChainAttrs &attrs);

  int firstProduct = 0, parameters = 0, firstResult = 0;
  /// For each fold.
  SmallVector<int> firstState, firstInput;
};

/// The extents of the plane, by label.
Dims planeOf(const Node &chain);

/// The labels that no product's columns and no weights have. The others below the columns' are the batch.
Dims rowLabelsOf(const Node &chain);

} // namespace snug
