//===- Alignment.cpp - Which dimensions run straight through a node -------===//

#include "Alignment.h"

#include "Rewriting.h"

namespace snug {
namespace {

/// Whether a node that keeps its rank treats positions along `d` alike and apart.
bool leavesAlone(const Node &node, const Shape &operand, int64_t d) {
  if (operand.dims[d] != node.shape().dims[d])
    return false;
  switch (node.op) {
  case Op::Pad:
    return node.as<PadAttrs>().low[d] == 0 && node.as<PadAttrs>().interior[d] == 0;
  case Op::Concatenate:
  case Op::Reverse:
  case Op::Sort:
    return !llvm::is_contained(node.dims(), d);
  case Op::Scan:
    return node.as<ScanAttrs>().dim != d;
  case Op::PlanarFft:
    return node.as<PlanarFftAttrs>().dim != d;
  case Op::ReduceWindow: {
    const auto &window = node.as<WindowAttrs>();
    return window.sizes[d] == 1 && window.strides[d] == 1 && window.low[d] == 0 && window.high[d] == 0 &&
           window.baseDilations[d] == 1;
  }
  default:
    return true;
  }
}

void alignGather(const Graph &graph, const Node &node, Alignment &alignment) {
  const auto &attrs = node.as<IndexingAttrs>();
  const Dims &extents = graph.shapeOf(node.operands[0]).dims;
  alignment.operands.assign(node.operands.size(), attrs.indexDims);
  alignment.operands[0] = attrs.windowDims;
  for (auto [d, p] : llvm::enumerate(attrs.windowDims))
    if (p >= 0 && (llvm::is_contained(attrs.indexedDims, int64_t(d)) || extents[d] != node.shape().dims[p]))
      alignment.isFree[p] = false;
}

void alignScatter(const Graph &graph, const Node &node, Alignment &alignment) {
  const auto &attrs = node.as<IndexingAttrs>();
  int count = node.resultCount();
  const Dims &points = graph.shapeOf(node.operands[count]).dims;
  Dims ofPoints(points.size(), -1);
  for (auto [d, p] : llvm::enumerate(attrs.windowDims)) {
    alignment.isFree[d] =
        p >= 0 && !llvm::is_contained(attrs.indexedDims, int64_t(d)) && points[p] == node.shape().dims[d];
    if (p >= 0)
      ofPoints[p] = int64_t(d);
  }
  for (auto [k, dims] : llvm::enumerate(alignment.operands))
    dims = int(k) < count       ? sequence(node.shape().rank())
           : int(k) < 2 * count ? ofPoints
                                : pick(ofPoints, attrs.indexDims);
}

} // namespace

SmallVector<ReshapeGroup, 4> reshapeGroups(const Dims &from, const Dims &to) {
  SmallVector<ReshapeGroup, 4> groups;
  int64_t taken = 1, given = 1;
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    bool takes = j == to.size() || (i < from.size() && taken <= given);
    int64_t d = int64_t(takes ? i++ : j++), extent = takes ? from[d] : to[d];
    if (extent == 1)
      continue;
    if (taken == given)
      groups.emplace_back();
    (takes ? groups.back().from : groups.back().to).push_back(d);
    (takes ? taken : given) *= extent;
  }
  return groups;
}

std::optional<Alignment> alignmentOf(const Graph &graph, const Node &node) {
  if (node.operands.empty() || node.shapes.empty())
    return std::nullopt;
  int rank = node.shape().rank();
  const Shape &first = graph.shapeOf(node.operands[0]);
  Alignment alignment;
  alignment.isFree.assign(rank, true);
  for (Value operand : node.operands)
    alignment.operands.emplace_back(graph.shapeOf(operand).rank(), -1);

  switch (node.op) {
  case Op::Elementwise:
  case Op::Slice:
  case Op::DynamicSlice:
  case Op::Pad:
  case Op::Concatenate:
  case Op::Reverse:
  case Op::Sort:
  case Op::Scan:
  case Op::PlanarFft:
  case Op::ReduceWindow:
    for (int d = 0; d < rank; ++d)
      alignment.isFree[d] = leavesAlone(node, first, d);
    for (Dims &dims : alignment.operands)
      dims = sequence(int64_t(dims.size()));
    break;
  case Op::Broadcast:
    alignment.operands[0] = node.dims();
    break;
  case Op::Transpose:
    for (int d = 0; d < rank; ++d)
      alignment.operands[0][node.dims()[d]] = d;
    break;
  case Op::Reshape:
    alignment.isFree.assign(rank, false);
    for (const ReshapeGroup &group : reshapeGroups(first.dims, node.shape().dims))
      if (group.from.size() == 1 && group.to.size() == 1) {
        alignment.operands[0][group.from[0]] = group.to[0];
        alignment.isFree[group.to[0]] = true;
      }
    break;
  case Op::Reduce:
    for (Dims &dims : alignment.operands)
      for (int64_t d = 0, kept = 0; d < int64_t(dims.size()); ++d)
        dims[d] = llvm::is_contained(node.dims(), d) ? -1 : kept++;
    break;
  case Op::Dot:
    alignment.operands = {node.as<DotAttrs>().lhs, node.as<DotAttrs>().rhs};
    break;
  case Op::Convolution: {
    const auto &attrs = node.as<ConvolutionAttrs>();
    alignment.isFree.assign(rank, false);
    alignment.isFree[attrs.output[0]] = attrs.batchGroups == 1;
    alignment.operands[0][attrs.input[0]] = attrs.output[0];
    break;
  }
  case Op::Gather:
    alignGather(graph, node, alignment);
    break;
  case Op::Scatter:
    alignScatter(graph, node, alignment);
    break;
  case Op::Parameter:
  case Op::Constant:
  case Op::Iota:
  case Op::Undefined:
  case Op::UnclampedSlice:
  case Op::DynamicUpdateSlice:
  case Op::SelectAndScatter:
  case Op::Fft:
  case Op::TriangularSolve:
  case Op::Cholesky:
  case Op::Lapack:
  case Op::Barrier:
  case Op::While:
  case Op::For:
  case Op::Case:
  case Op::Call:
  case Op::Opaque:
    return std::nullopt;
  }
  for (Dims &dims : alignment.operands)
    for (int64_t &d : dims)
      if (d < 0 || d >= rank || !alignment.isFree[d])
        d = -1;
  return alignment;
}

} // namespace snug
