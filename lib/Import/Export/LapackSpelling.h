//===- LapackSpelling.h - How JAX's typed calls to LAPACK differ from a node -===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug::import {

/// The members of its `backend_config`. `a` is the node's first matrix, in rows and columns.
std::string spellLapackOptions(const LapackAttrs &attrs, const Shape &a);

/// Adds the results that the call has and the node lacks, and returns their positions, ascending.
SmallVector<size_t> addUnusedResults(const LapackAttrs &attrs, const Shape &a, llvm::SmallVectorImpl<Shape> &results);

} // namespace snug::import
