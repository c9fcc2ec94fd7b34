//===- Factors.cpp - How each operation can be cut into tiles -------------===//

#include "Factors.h"

#include "BatchedRegions.h"
#include "PartialSums.h"
#include "snug/Fusion/Traits.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace snug {
namespace {

class FactorLister {
public:
  FactorLister(const Graph &graph, const Node &node) : graph(graph), node(node) {}

  SmallVector<Factor, 4> run() {
    switch (node.op) {
    case Op::Elementwise:
    case Op::Barrier:
      addAligned([](int) { return true; });
      break;
    case Op::Concatenate:
    case Op::Reverse:
    case Op::UnclampedSlice:
    case Op::Sort:
      addAligned([&](int d) { return !llvm::is_contained(node.dims(), d); });
      break;
    case Op::Scan:
      addAligned([&](int d) { return d != node.as<ScanAttrs>().dim; });
      break;
    case Op::PlanarFft:
      addAligned([&](int d) { return d != node.as<PlanarFftAttrs>().dim; });
      break;
    case Op::DynamicSlice:
    case Op::DynamicUpdateSlice:
      addAligned([&](int d) {
        return operand(0).dims[d] == result().dims[d] &&
               (node.op == Op::DynamicSlice || operand(1).dims[d] == result().dims[d]);
      });
      break;
    case Op::Cholesky:
    case Op::TriangularSolve:
      addAligned([&](int d) { return d < result().rank() - 2; });
      if (node.op == Op::TriangularSolve) {
        int free = result().rank() - (node.as<TriangularSolveAttrs>().left ? 1 : 2);
        add(free).operands[1].dim = free;
      }
      break;
    case Op::Lapack:
      addAligned([&](int d) { return d < node.as<LapackAttrs>().batchRank; });
      break;
    case Op::Broadcast:
    case Op::Transpose:
      for (int d = 0; d < result().rank(); ++d)
        add(d).operands[0].dim = node.op == Op::Transpose ? int(node.dims()[d]) : int(positionOf(node.dims(), d));
      break;
    case Op::Slice:
    case Op::Pad:
    case Op::ReduceWindow:
      addShifted();
      break;
    case Op::Reshape:
      addReshape();
      break;
    case Op::Reduce:
      addReduce();
      break;
    case Op::Dot:
      addDot();
      break;
    case Op::Convolution:
      addConvolution();
      break;
    case Op::Gather:
    case Op::Scatter:
      addIndexing();
      break;
    // These are never tiled, but for control flow, whose factors are those of BatchedRegions.h.
    case Op::Parameter:
    case Op::Constant:
    case Op::Iota:
    case Op::Undefined:
    case Op::SelectAndScatter:
    case Op::Fft:
    case Op::While:
    case Op::For:
    case Op::Case:
    case Op::Call:
    case Op::Opaque:
      break;
    }
    for (Factor &factor : factors)
      factor.cutsPinnedSum = node.rounding != Rounding::Free && factor.kind == Factor::Kind::Reduced;
    return std::move(factors);
  }

private:
  const Shape &result() const { return node.shape(); }
  const Shape &operand(size_t number) const { return graph.shapeOf(node.operands[number]); }

  Factor &add(int resultDim) {
    Factor &factor = factors.emplace_back();
    factor.kind = resultDim == kWhole ? Factor::Kind::Reduced : Factor::Kind::Parallel;
    factor.resultDims.assign(node.resultCount(), resultDim);
    factor.operands.resize(node.operands.size());
    return factor;
  }

  void linkArrays(Factor &factor, Link link) {
    for (auto [number, each] : llvm::enumerate(factor.operands))
      if (operand(number).rank() > 0)
        each = link;
  }

  void addAligned(llvm::function_ref<bool(int)> isFactor) {
    for (int d = 0; d < result().rank(); ++d)
      if (isFactor(d))
        linkArrays(add(d), {d});
  }

  void addShifted() {
    for (int d = 0; d < result().rank(); ++d) {
      Link link{d};
      if (node.op == Op::Slice)
        link = {d, node.as<SliceAttrs>().strides[d], node.as<SliceAttrs>().starts[d]};
      else if (node.op == Op::ReduceWindow)
        link = {d, node.as<WindowAttrs>().strides[d], 0, reachOf(node.as<WindowAttrs>(), d)};
      else if (node.as<PadAttrs>().interior[d] == 0)
        link.offset = -node.as<PadAttrs>().low[d];
      else
        continue;
      // Far from the whole dimension, tiles of the two would have little to do with each other.
      int64_t extent = operand(0).dims[d], covered = result().dims[d] * link.scale;
      if (4 * std::abs(extent - covered) > extent)
        continue;
      Factor &factor = add(d);
      linkArrays(factor, link);
      factor.hasHalo = extent != result().dims[d] || link.offset != 0 || link.scale != 1;
    }
  }

  static int64_t reachOf(const WindowAttrs &window, size_t d) {
    return (window.sizes[d] - 1) * window.windowDilations[d] + 1;
  }

  /// Two dimensions share a factor if equally many elements lie outside each.
  void addReshape() {
    const Dims &from = operand(0).dims, &to = result().dims;
    int64_t outsideFrom = 1, outsideTo = 1;
    for (size_t f = 0, t = 0; f < from.size() && t < to.size();) {
      if (outsideFrom == outsideTo && std::gcd(from[f], to[t]) > 1) {
        Factor &factor = add(int(t));
        factor.operands[0].dim = int(f);
        factor.mostTiles = std::gcd(from[f], to[t]);
        factor.kind = from[f] == to[t] ? Factor::Kind::Parallel : Factor::Kind::Regrouped;
      }
      if (from[f] == 1 || (to[t] != 1 && outsideFrom <= outsideTo))
        outsideFrom *= from[f++];
      else
        outsideTo *= to[t++];
    }
  }

  void addReduce() {
    for (int d = 0, kept = 0; d < operand(0).rank(); ++d)
      linkArrays(add(llvm::is_contained(node.dims(), d) ? kWhole : kept++), {d});
  }

  void addDot() {
    const auto &labels = node.as<DotAttrs>();
    for (int label = 0;; ++label) {
      Link lhs{int(positionOf(labels.lhs, label))}, rhs{int(positionOf(labels.rhs, label))};
      if (label >= result().rank() && lhs.dim == kWhole)
        return;
      add(label < result().rank() ? label : kWhole).operands = {lhs, rhs};
    }
  }

  void addConvolution() {
    const auto &attrs = node.as<ConvolutionAttrs>();
    auto input = [&](size_t role) { return Link{int(attrs.input[role])}; };
    auto kernel = [&](size_t role) { return Link{int(attrs.kernel[role])}; };
    if (attrs.batchGroups == 1)
      add(int(attrs.output[0])).operands[0] = input(0);
    if (int64_t groups = attrs.batchGroups * attrs.featureGroups; groups > 1) {
      // Under `vmap`, the mapped dimension becomes these groups.
      Factor &factor = add(int(attrs.output[1]));
      factor.operands = {input(attrs.batchGroups > 1 ? 0 : 1), kernel(0)};
      factor.mostTiles = groups;
      if (result().dims[attrs.output[1]] > groups || operand(0).dims[factor.operands[0].dim] > groups)
        factor.kind = Factor::Kind::Regrouped;
    } else {
      add(int(attrs.output[1])).operands[1] = kernel(0);
      add(kWhole).operands = {input(1), kernel(1)};
    }
    const WindowAttrs &window = attrs.window;
    for (size_t w = 0; w < window.sizes.size(); ++w) {
      int dim = input(w + 2).dim;
      int64_t outputs = result().dims[attrs.output[w + 2]];
      // In the gradient of a kernel the window is the image, and the result is small.
      bool windowIsImage = window.sizes[w] > outputs;
      Factor &factor = add(windowIsImage ? kWhole : int(attrs.output[w + 2]));
      if (windowIsImage)
        factor.operands = {{dim, window.windowDilations[w], 0, (outputs - 1) * window.strides[w] + 1}, kernel(w + 2)};
      else
        factor.operands[0] = {dim, window.strides[w], 0, reachOf(window, w)};
      factor.hasHalo = operand(0).dims[dim] != std::max(outputs, window.sizes[w]);
    }
  }

  void addIndexing() {
    const auto &attrs = node.as<IndexingAttrs>();
    bool isGather = node.op == Op::Gather;
    int count = node.resultCount(), firstIndex = isGather ? 1 : 2 * count;
    const Shape &points = isGather ? result() : operand(count);
    for (int p = 0; p < points.rank(); ++p) {
      int d = int(positionOf(attrs.windowDims, p));
      if (d != kWhole && (llvm::is_contained(attrs.indexedDims, d) || operand(0).dims[d] != points.dims[p]))
        continue;
      for (auto [number, link] : llvm::enumerate(add(isGather ? p : d).operands))
        link.dim = int(number) < count ? d : int(number) < firstIndex ? p : int(positionOf(attrs.indexDims, p));
    }
  }

  const Graph &graph;
  const Node &node;
  SmallVector<Factor, 4> factors;
};

/// Each tile would count the start of a summed carry again.
std::optional<Factor> startingFromZero(const Graph &graph, const Node &loop, std::optional<Factor> factor) {
  for (int carry = 0; factor && carry < loop.resultCount(); ++carry)
    if (factor->isSummed(carry) && !addsNothing(graph, loop.operands[carry]))
      return std::nullopt;
  return factor;
}

} // namespace

std::optional<Factor> factorOfResult(const Graph &graph, Value value, int dim) {
  if (isControlFlow(graph[value].op))
    return startingFromZero(graph, graph[value], batchFactorOfResult(graph[value], value.result, dim));
  for (Factor &factor : FactorLister(graph, graph[value]).run())
    if (factor.resultDims[value.result] == dim)
      return std::move(factor);
  return std::nullopt;
}

std::optional<Factor> factorOfOperand(const Graph &graph, NodeId id, int operand, int dim) {
  if (isControlFlow(graph[id].op))
    return startingFromZero(graph, graph[id], batchFactorOfOperand(graph[id], operand, dim));
  for (Factor &factor : FactorLister(graph, graph[id]).run())
    if (factor.operands[operand].dim == dim)
      return std::move(factor);
  return std::nullopt;
}

int64_t extentOf(const Graph &graph, const Node &node, const Factor &factor) {
  for (auto [shape, dim] : llvm::zip_equal(node.shapes, factor.resultDims))
    if (dim != kWhole)
      return shape.dims[dim];
  for (size_t operand = node.operands.size(); operand-- > 0;)
    if (int dim = factor.operands[operand].dim; dim != kWhole)
      return graph.shapeOf(node.operands[operand]).dims[dim];
  return 0;
}

int64_t fractionOf(int64_t extent, int64_t part, int64_t whole) {
  return extent == whole ? part : int64_t(__int128(extent) * part / whole);
}

Values addTileOfNode(Builder &b, const Node &node, const Factor &factor, ArrayRef<Value> operands, int64_t extent) {
  Node tile = node;
  tile.operands.assign(operands.begin(), operands.end());
  int64_t whole = 0;
  for (auto [shape, dim] : llvm::zip_equal(tile.shapes, factor.resultDims))
    if (dim != kWhole) {
      whole = whole ? whole : shape.dims[dim];
      shape.dims[dim] = fractionOf(shape.dims[dim], extent, whole);
    }
  if (isControlFlow(node.op)) {
    tile.regions = resizeBatch(node, factor, extent, whole);
  } else if (node.op == Op::Slice) {
    SliceAttrs attrs = node.as<SliceAttrs>();
    attrs.starts[factor.resultDims[0]] = 0;
    tile.set(std::move(attrs));
  } else if (node.op == Op::Pad) {
    PadAttrs attrs = node.as<PadAttrs>();
    attrs.low[factor.resultDims[0]] = 0;
    tile.set(std::move(attrs));
  } else if (node.op == Op::Convolution) {
    ConvolutionAttrs attrs = node.as<ConvolutionAttrs>();
    for (auto [w, size] : llvm::enumerate(attrs.window.sizes))
      size = b.shapeOf(operands[1]).dims[attrs.kernel[w + 2]];
    if (factor.mostTiles > 0)
      (attrs.batchGroups > 1 ? attrs.batchGroups : attrs.featureGroups) =
          extent / (node.shape().dims[attrs.output[1]] / factor.mostTiles);
    tile.set(std::move(attrs));
  }
  return b.add(std::move(tile));
}

} // namespace snug
