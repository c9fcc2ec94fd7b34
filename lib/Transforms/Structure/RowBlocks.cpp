//===- RowBlocks.cpp - Multiplies ragged products block by block ----------===//
//
// Each group's rows are padded to whole blocks, so that a block meets one matrix and
// the product is an ordinary batched one. For groups of 3, 1 and 4 rows, in blocks of 2:
//
//   rows    0 1 | 2 . | 3 . | 4 5 | 6 7 | . . | . .
//   group    0     0     1     2     2
//
// The maps between two products are done in that layout too, so one loop over blocks
// serves a whole expert and its gradient. There are enough blocks for groups that do not
// overlap. Where that is not proved it is tested at run time, beside the dense product.
//
//===----------------------------------------------------------------------===//

#include "RaggedProduct.h"
#include "snug/Graph/DimMap.h"
#include "snug/Graph/Term.h"
#include "snug/Transforms/Passes.h"

#include <bit>

namespace snug {
namespace {

using enum ScalarOp;

/// The padding is at most one block for each group, so this keeps it under a quarter.
constexpr int64_t kLeastBlocksPerGroup = 4;
constexpr int64_t kShortestBlock = 8, kLongestBlock = 512, kMostGroups = 2048;
/// Blocks must spare this factor of the dense work.
constexpr int64_t kLeastGain = 2;
constexpr int kMostMapsPassed = 64;

struct BlockSize {
  BlockSize(int64_t rows, int64_t groups)
      : length(std::clamp(int64_t(std::bit_floor(uint64_t(rows / groups / kLeastBlocksPerGroup))), kShortestBlock,
                          kLongestBlock)),
        count(rows / length + groups) {}

  int64_t length, count;
};

IndexingAttrs indexingAlong(int rank, int64_t dim) {
  IndexingAttrs attrs{{dim}, sequence(rank), {dim}};
  attrs.windowDims[dim] = -1;
  return attrs;
}

/// `x[indices]` along one dimension.
Value take(Builder &b, Value x, int64_t dim, Value indices) {
  Shape shape = b.shapeOf(x);
  shape.dims[dim] = b.shapeOf(indices).dims[0];
  return b.add(Op::Gather, {x, indices}, {shape}, indexingAlong(shape.rank(), dim))[0];
}

class Layout {
public:
  Layout(Builder &b, Value starts, Value ends, int64_t rowCount)
      : b(b), groupCount(b.shapeOf(starts).dims[0]), size(rowCount, groupCount) {
    Term first = clamped(starts, rowCount), end = apply(Max, first, clamped(ends, rowCount));
    Term blocks = (end - first + double(size.length - 1)) / double(size.length);
    Term after{
        b, b.add(Op::Scan, {blocks}, {{DType::S64, {groupCount}}}, ScanAttrs{}, {combinerRegion(Add, DType::S64)})[0]};
    Shape pairs{DType::S64, {size.count, groupCount}}, cells{DType::S64, {size.count, size.length}};
    Term isPast = Term(b, b.broadcast(after, pairs.dims, {1})) <= Term(b, b.iota(pairs, 0));
    groups = clamped(b.reduce(isPast.as(DType::S64), {1}, Add), groupCount - 1);
    auto ofBlock = [&](Value table) { return Term(b, b.broadcast(take(b, table, 0, groups), cells.dims, {0})); };
    Term row = ofBlock(first - (after - blocks) * double(size.length)) +
               Term(b, b.iota(cells, 0)) * double(size.length) + Term(b, b.iota(cells, 1));
    isRow = row < ofBlock(end);
    rows = b.reshape(select(Term(b, isRow), row, row.with(double(rowCount))), {cells.elements()});
  }

  /// The padding holds junk.
  Value gather(Value x, int64_t dim) { return take(b, x, dim, rows); }
  /// A row that is in no group is zero.
  Value scatter(Value blocked, const Shape &shape, int64_t dim) { return addAt(blocked, shape, dim, rows); }

  /// Takes the factors that have rows in blocks, and gives the product's rows in blocks, if it has rows.
  Value multiply(const Node &dot, const RaggedProduct &product, Value factor, Value other) {
    Shape shape = dot.shape();
    Dims result = sequence(shape.rank());
    Precision precision = dot.as<DotAttrs>().precision;
    Labelled left = split(product, {factor, product.factor.labels}), right{other, product.other.labels};
    if (product.sumsRows) {
      Shape wide{isHalf(shape.type) ? DType::F32 : shape.type, shape.dims};
      Value sums =
          dotOf(b, masked(product, left), masked(product, split(product, right)), result, wide.type, precision);
      return b.convert(addAt(sums, wide, product.groupLabel, groups), shape.type);
    }
    right.value = take(b, other, positionOf(right.labels, product.groupLabel), groups);
    result.insert(result.begin() + product.rowLabel, product.groupLabel);
    shape.dims[product.rowLabel] = paddedRows();
    return b.reshape(dotOf(b, left, right, result, shape.type, precision), shape.dims);
  }

  int64_t paddedRows() const { return size.count * size.length; }

  /// By the old graph's value and its dimension of rows.
  std::map<std::pair<Value, int64_t>, Value> known;

private:
  Term clamped(Value x, int64_t greatest) {
    Term wide = Term(b, x).as(DType::S64);
    return apply(Min, apply(Max, wide, wide.with(0)), wide.with(double(greatest)));
  }

  Value addAt(Value updates, const Shape &shape, int64_t dim, Value indices) {
    IndexingAttrs attrs = indexingAlong(shape.rank(), dim);
    (indices == rows ? attrs.unique : attrs.repeatable) = true;
    return b.add(Op::Scatter, {b.splat(shape, 0), updates, indices}, {shape}, attrs,
                 {combinerRegion(Add, shape.type)})[0];
  }

  /// The groups' label now counts blocks, and the rows' label the rows of one block.
  Labelled split(const RaggedProduct &product, Labelled x) {
    int64_t dim = positionOf(x.labels, product.rowLabel);
    Dims extents = b.shapeOf(x.value).dims;
    extents[dim] = size.length;
    extents.insert(extents.begin() + dim, size.count);
    x.labels.insert(x.labels.begin() + dim, product.groupLabel);
    return {b.reshape(x.value, extents), x.labels};
  }

  Labelled masked(const RaggedProduct &product, const Labelled &x) {
    int64_t dim = positionOf(x.labels, product.groupLabel);
    Shape shape = b.shapeOf(x.value);
    return {b.apply(Select, {b.broadcast(isRow, shape.dims, {dim, dim + 1}), x.value, b.scalar(shape.type, 0)}),
            x.labels};
  }

  Builder &b;
  int64_t groupCount;
  BlockSize size;
  /// For each block; for each of its rows; and the same flattened, with padding one past the last row.
  Value groups, isRow, rows;
};

/// The product as written, from its unmasked factors, its starts and its ends.
Value denseProduct(Builder &b, const Node &dot, const RaggedProduct &product, ArrayRef<Value> arguments) {
  Shape pairs{b.shapeOf(arguments[2]).type, {b.shapeOf(arguments[2]).dims[0], product.rows}};
  Term row{b, b.iota(pairs, 1)};
  Term mask = (Term(b, b.broadcast(arguments[2], pairs.dims, {0})) <= row) &
              (row < Term(b, b.broadcast(arguments[3], pairs.dims, {0})));
  auto spread = [&](Value x, const Dims &labels) {
    Shape shape = b.shapeOf(x);
    shape.dims.push_back(pairs.dims[0]);
    Value chosen = b.broadcast(mask, shape.dims, {shape.rank() - 1, positionOf(labels, product.rowLabel)});
    return Labelled{
        b.apply(Select, {chosen, b.broadcast(x, shape.dims, sequence(shape.rank() - 1)), b.scalar(shape.type, 0)}),
        joined(labels, {product.groupLabel})};
  };
  Labelled other =
      product.sumsRows ? spread(arguments[1], product.other.labels) : Labelled{arguments[1], product.other.labels};
  return dotOf(b, spread(arguments[0], product.factor.labels), other, sequence(dot.shape().rank()), dot.shape().type,
               dot.as<DotAttrs>().precision);
}

Value blockedProduct(Builder &b, const Node &dot, const RaggedProduct &product, ArrayRef<Value> arguments) {
  Layout layout(b, arguments[2], arguments[3], product.rows);
  auto inBlocks = [&](Value x, const Labelled &side) {
    return layout.gather(x, positionOf(side.labels, product.rowLabel));
  };
  Value factor = inBlocks(arguments[0], product.factor);
  Value made =
      layout.multiply(dot, product, factor, product.sumsRows ? inBlocks(arguments[1], product.other) : arguments[1]);
  return product.sumsRows ? made : layout.scatter(made, dot.shape(), product.rowLabel);
}

class Regrouper {
public:
  explicit Regrouper(const Graph &graph) : graph(graph), map(graph), followsProduct(graph.size()) {}

  Graph run() {
    std::vector<Range> ranges(graph.size());
    auto rangeOf = [&](Value x) {
      return graph[x].resultCount() == 1 ? ranges[x.node] : Range::of(graph.shapeOf(x).type);
    };
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      b.source = node.source;
      if (node.resultCount() == 1 && hasRange(node.shape().type))
        ranges[id] = inferRange(graph, node, rangeOf);
      std::optional<RaggedProduct> product = worthwhileProduct(graph, node);
      followsProduct[id] =
          product ||
          (isMap(node.op) && llvm::any_of(node.operands, [&](Value x) { return bool(followsProduct[x.node]); }));
      if (!product)
        map[id] = b.clone(node, map(node.operands));
      else if (followEachOther(graph, product->starts, product->ends, rangeOf))
        map[id] = {multiplyInBlocks(id, *product)};
      else
        map[id] = {multiplyIfApart(node, *product)};
    }
    return b.finish(map(graph.results));
  }

  static std::optional<RaggedProduct> worthwhileProduct(const Graph &graph, const Node &node) {
    std::optional<RaggedProduct> product = asRaggedProduct(graph, node);
    int64_t groups = product ? graph.shapeOf(product->starts).dims[0] : 0;
    if (groups < 2 || groups > kMostGroups || node.shape().type == DType::Pred)
      return std::nullopt;
    BlockSize size(product->rows, groups);
    return size.count * size.length <= groups * (product->rows / kLeastGain) ? product : std::nullopt;
  }

private:
  Value inBlocks(Layout &layout, Value x, int64_t dim, int depth = 0) {
    if (auto found = layout.known.find({x, dim}); found != layout.known.end())
      return found->second;
    Node node = graph[x];
    bool passes = node.op == Op::Elementwise || node.op == Op::Transpose
                      ? followsProduct[x.node]
                      : node.op == Op::Broadcast ||
                            (node.op == Op::Gather && !llvm::is_contained(node.as<IndexingAttrs>().windowDims, dim));
    if (!passes || depth > kMostMapsPassed)
      return layout.known[{x, dim}] = layout.gather(map(x), dim);
    for (const IterationDim &along : dimMapOf(graph, graph[x]))
      if (along.resultDim == dim)
        for (auto [operand, link] : llvm::zip_equal(node.operands, along.operands))
          operand = link.dim == kWhole ? map(operand) : inBlocks(layout, operand, link.dim, depth + 1);
    node.shapes[0].dims[dim] = layout.paddedRows();
    return layout.known[{x, dim}] = b.add(std::move(node))[0];
  }

  Value multiplyInBlocks(NodeId id, const RaggedProduct &product) {
    Layout &layout = layouts
                         .try_emplace({product.starts, product.ends, product.rows}, b, map(product.starts),
                                      map(product.ends), product.rows)
                         .first->second;
    auto rowsOf = [&](const Labelled &x) { return inBlocks(layout, x.value, positionOf(x.labels, product.rowLabel)); };
    Value factor = rowsOf(product.factor);
    Value made = layout.multiply(graph[id], product, factor,
                                 product.sumsRows ? rowsOf(product.other) : map(product.other.value));
    if (product.sumsRows)
      return made;
    layout.known[{{id, 0}, product.rowLabel}] = made;
    return layout.scatter(made, graph[id].shape(), product.rowLabel);
  }

  Value multiplyIfApart(const Node &dot, const RaggedProduct &product) {
    Values arguments = map({product.factor.value, product.other.value, product.starts, product.ends});
    Term starts{b, arguments[2]}, ends{b, arguments[3]};
    int64_t groups = b.shapeOf(starts).dims[0];
    Term follows = Term(b, b.sliceDim(ends, 0, 0, groups - 1)) <= Term(b, b.sliceDim(starts, 0, 1, groups));
    Term areApart = Term(b, b.reduce(starts <= ends, {0}, And)) & Term(b, b.reduce(follows, {0}, And));
    SmallVector<Region> branches;
    for (auto multiply : {denseProduct, blockedProduct}) {
      Builder branch;
      branch.source = dot.source;
      Values parameters;
      for (Value argument : arguments)
        parameters.push_back(branch.parameter(b.shapeOf(argument)));
      branches.push_back(branch.finishRegion(multiply(branch, dot, product, parameters)));
    }
    arguments.insert(arguments.begin(), areApart.as(DType::S32));
    return b.add(Op::Case, arguments, dot.shapes, {}, branches)[0];
  }

  const Graph &graph;
  Builder b;
  ValueMap map;
  /// Marks the ragged products, and the maps of them.
  std::vector<bool> followsProduct;
  std::map<std::tuple<Value, Value, int64_t>, Layout> layouts;
};

} // namespace

Graph multiplyByGroups(Graph graph, const TransformOptions &options) {
  if (options.strictMath)
    return graph;
  bool changed = false;
  graph = rewriteGraphs(std::move(graph), [&](Graph old) {
    if (llvm::none_of(old.nodes, [&](const Node &node) { return Regrouper::worthwhileProduct(old, node).has_value(); }))
      return old;
    changed = true;
    return Regrouper(old).run();
  });
  return changed ? simplify(std::move(graph)) : graph;
}

} // namespace snug
