//===- ElementEmitter.h - The expression for one element of a value -------===//
//
// Views become index arithmetic, and results are memoised on (value, index), so
// a value with many users is computed once. An index may lie outside its array
// where a pad or a concatenation will discard the element; loads are guarded.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"
#include "snug/Kernel/ExprBuilder.h"
#include "snug/Kernel/Kernel.h"

#include <functional>

namespace snug {

using Index = SmallVector<ExprId, 5>;
using Exprs = SmallVector<ExprId, 2>;

/// Thrown for a node of a combiner or comparator that no expression can stand for.
struct NotScalar : std::exception {
  explicit NotScalar(const Node &node) : op(node.op), source(node.source) {}
  Op op;
  SourceId source;
};

class ElementEmitter {
public:
  /// Gives the element of a value that is not to be computed here, or `kNoExpr`.
  using Source = std::function<ExprId(Value, ArrayRef<ExprId>)>;

  ElementEmitter(const Graph &graph, ExprBuilder &exprs, Source source)
      : graph(graph), exprs(exprs), source(std::move(source)) {}

  ExprId element(Value value, ArrayRef<ExprId> index);

  ExprId flatten(ArrayRef<ExprId> index, ArrayRef<int64_t> dims);
  /// The same row-major position in another shape.
  Index reshape(ArrayRef<ExprId> index, ArrayRef<int64_t> from, ArrayRef<int64_t> to);
  /// The start of a dynamic slice or update in each dimension, clamped.
  Index clampedStarts(ArrayRef<Value> starts, const Shape &whole, const Shape &part);
  /// The element of `whole` that a point of a gather or scatter names, clamped, and whether no clamping was needed.
  std::pair<Index, ExprId> indexed(const IndexingAttrs &attrs, ArrayRef<Value> indices, const Shape &whole,
                                   const Shape &points, ArrayRef<ExprId> point);

  /// For a Reduce, ReduceWindow, Dot or Convolution: the extents that it folds over, the type that it sums in, and what
  /// it takes in for one element of its result at one place among those extents. A product gives its two factors.
  Dims foldedExtents(const Node &node) const;
  DType accumulatorType(const Node &node, int result) const;
  Index reducedIndex(const Node &reduce, ArrayRef<ExprId> index, ArrayRef<ExprId> place) const;
  Exprs foldInputs(const Node &node, ArrayRef<ExprId> index, ArrayRef<ExprId> place);
  /// The result of a fold with a simple combiner, given the fold of its inputs alone.
  ExprId finishSimpleFold(const Node &node, ExprId folded);

private:
  ExprId view(const Node &node, ArrayRef<ExprId> index);
  ExprId compute(const Node &node, int result, ArrayRef<ExprId> index);
  ExprId pad(const Node &node, ArrayRef<ExprId> index);
  ExprId concatenate(const Node &node, ArrayRef<ExprId> index);
  ExprId update(const Node &node, ArrayRef<ExprId> index);
  ExprId shortFold(const Node &node, int result, ArrayRef<ExprId> index);
  ExprId branch(const Node &node, int result, ArrayRef<ExprId> index);
  ExprId choose(ExprId condition, llvm::function_ref<ExprId()> then, llvm::function_ref<ExprId()> otherwise);
  std::pair<Index, Index> convolutionIndices(const Node &node, ArrayRef<ExprId> index, ArrayRef<ExprId> place);

  const Graph &graph;
  ExprBuilder &exprs;
  Source source;
  llvm::DenseMap<Value, SmallVector<std::pair<Index, ExprId>, 1>> known;
  /// One for each region of a Case or Call.
  llvm::DenseMap<const Region *, std::unique_ptr<ElementEmitter>> inner;
};

/// Add for a product; for a Reduce or ReduceWindow, what `simpleCombiner` says.
std::optional<ScalarOp> simpleFoldOf(const Node &node);

ScalarFunction scalarFunctionOf(const Graph &region);
Combiner combinerOf(const Graph &region);

} // namespace snug
