//===- IndexingRules.cpp - Gather and scatter -----------------------------===//
//
// The two share their dimension numbers under different names. Both become an
// `IndexingAttrs`, with one index operand for each indexed dimension.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "snug/Graph/Limits.h"

#include <llvm/ADT/STLExtras.h>

namespace snug::import {
namespace {

struct AttributeNames {
  StringRef window, collapsed, operandBatching, indicesBatching, indexed;
};
constexpr AttributeNames kGather{"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                                 "start_indices_batching_dims", "start_index_map"};
constexpr AttributeNames kScatter{"update_window_dims", "inserted_window_dims", "input_batching_dims",
                                  "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

struct Indexing {
  IndexingAttrs attrs;
  Values indices;
  /// The dimensions of the indexed array that a window spans.
  Dims spanned;
  /// The extents of the result or updates, with -1 where a window's go.
  Dims extents;
};

Indexing readIndexing(Instruction &op, const AttributeNames &names, const Shape &x, Value indices) {
  Shape all = op.builder.shapeOf(indices);
  int64_t vectorDim = op.integer("index_vector_dim", 0);
  op.require(isInteger(all.type), "indices cannot be {}", all);
  op.require(vectorDim >= 0 && vectorDim <= all.rank(), "index_vector_dim {} is outside {}", vectorDim, all);
  Dims batchDims = otherDims(all.rank(), {vectorDim}), batchExtents = pick(all.dims, batchDims);
  Dims collapsed = op.dimensions(names.collapsed, x.rank()), batching = op.dimensions(names.operandBatching, x.rank());
  Dims indicesBatching = op.dimensions(names.indicesBatching, all.rank());

  Indexing result;
  IndexingAttrs &attrs = result.attrs;
  result.spanned = otherDims(x.rank(), joined(collapsed, batching));
  int rank = int(batchDims.size() + result.spanned.size());
  op.require(rank <= kMaxRank, "has more dimensions than the limit of {}", kMaxRank);
  Dims window = op.dimensions(names.window, rank);
  op.require(window.size() == result.spanned.size() &&
                 window.size() + collapsed.size() + batching.size() == x.dims.size(),
             "{}, {} and {} must account for each dimension of {} once", names.window, names.collapsed,
             names.operandBatching, x);
  op.require(llvm::is_sorted(window), "{} must ascend", names.window);
  attrs.indexedDims = op.dimensions(names.indexed, x.rank());
  attrs.indexDims = otherDims(rank, window);
  attrs.windowDims.assign(x.rank(), -1);
  for (auto [dim, position] : llvm::zip_equal(result.spanned, window))
    attrs.windowDims[dim] = position;

  op.require(pick(x.dims, batching) == pick(all.dims, indicesBatching) &&
                 !llvm::is_contained(indicesBatching, vectorDim),
             "the batching dimensions of {} and {} do not match", x, all);
  for (auto [dim, indicesDim] : llvm::zip_equal(batching, indicesBatching)) {
    op.require(!llvm::is_contained(attrs.indexedDims, dim), "dimension {} is both batched and indexed", dim);
    attrs.windowDims[dim] = attrs.indexDims[indicesDim - (indicesDim > vectorDim)];
  }

  int64_t components = vectorDim < all.rank() ? all.dims[vectorDim] : 1;
  op.require(components == int64_t(attrs.indexedDims.size()), "{} needs {} values for indices of {}", names.indexed,
             components, all);
  for (int64_t i = 0; i < components; ++i)
    result.indices.push_back(op.builder.reshape(
        vectorDim < all.rank() ? op.builder.sliceDim(indices, vectorDim, i, i + 1) : indices, batchExtents));
  result.extents.assign(rank, -1);
  for (auto [position, extent] : llvm::zip_equal(attrs.indexDims, batchExtents))
    result.extents[position] = extent;
  if (components == 0)
    attrs.indexDims.clear();
  return result;
}

Values lowerGather(Instruction &op) {
  op.expectOperands(2);
  Shape x = op.shape(0);
  auto [attrs, indices, spanned, extents] = readIndexing(op, kGather, x, op.operand(1));
  Dims sizes = op.integers("slice_sizes", x.rank());
  for (int d = 0; d < x.rank(); ++d) {
    bool isSpanned = llvm::is_contained(spanned, d);
    op.require(sizes[d] >= 0 && sizes[d] <= (isSpanned ? x.dims[d] : 1), "slice_sizes {} do not fit {}", sizes, x);
    if (isSpanned)
      extents[attrs.windowDims[d]] = sizes[d];
  }
  if (llvm::is_contained(x.dims, 0))
    return {op.builder.splat({x.type, extents}, 0)};
  indices.insert(indices.begin(), op.operand(0));
  return op.builder.add(Op::Gather, indices, {Shape{x.type, extents}}, attrs);
}

Values lowerScatter(Instruction &op) {
  size_t count = op.operands.size() / 2;
  op.require(count > 0 && op.operands.size() % 2 == 1, "takes arrays, indices, and an update for each array");
  Shape x = op.shape(0), updates = op.shape(count + 1);
  auto [attrs, indices, spanned, extents] = readIndexing(op, kScatter, x, op.operand(count));
  attrs.unique = op.flag("unique_indices");
  for (int64_t dim : spanned)
    if (int64_t position = attrs.windowDims[dim]; position < updates.rank())
      extents[position] = std::min(updates.dims[position], x.dims[dim]);
  op.require(updates.dims == extents, "updates of {} do not suit {} and indices of {}", updates, x, op.shape(count));

  Values arrays(ArrayRef(op.operands).take_front(count)), news(ArrayRef(op.operands).take_back(count));
  Region combiner = readCombiner(op, count, {&arrays, &news});
  SmallVector<Shape, 2> shapes = shapesOf(op.builder.graph(), arrays);
  arrays.append(news);
  arrays.append(indices);
  return asDeclared(op, op.builder.add(Op::Scatter, arrays, shapes, attrs, {combiner}));
}

} // namespace

void addIndexingRules(Rules &rules) {
  rules["gather"] = lowerGather;
  rules["scatter"] = lowerScatter;
}

} // namespace snug::import
