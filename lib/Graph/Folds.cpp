//===- Folds.cpp - The sizes of reductions and products -------------------===//

#include "snug/Graph/Folds.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

ProductSize productSizeOf(const Graph &graph, const Node &node) {
  const Dims &result = node.shape().dims, &rhs = graph.shapeOf(node.operands[1]).dims;
  ProductSize size;
  if (node.op == Op::Convolution) {
    const auto &attrs = node.as<ConvolutionAttrs>();
    int64_t features = result[attrs.output[1]];
    size.batch = attrs.featureGroups * attrs.batchGroups;
    size.columns = features / size.batch;
    size.rows = product(result) / features;
    size.depth = product(rhs) / features;
    return size;
  }
  const auto &labels = node.as<DotAttrs>();
  for (auto [label, extent] : llvm::zip_equal(labels.rhs, rhs))
    (label >= int64_t(result.size())         ? size.depth
     : llvm::is_contained(labels.lhs, label) ? size.batch
                                             : size.columns) *= extent;
  size.rows = product(result) / (size.batch * size.columns);
  return size;
}

int64_t foldedCount(const Graph &graph, const Node &node) {
  if (node.op == Op::Reduce)
    return graph.shapeOf(node.operands[0]).elements() / node.shape().elements();
  return node.op == Op::ReduceWindow ? product(node.as<WindowAttrs>().sizes) : productSizeOf(graph, node).depth;
}

} // namespace snug
