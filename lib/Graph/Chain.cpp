//===- Chain.cpp - Products, maps and folds over a plane that is never stored -===//

#include "snug/Graph/Chain.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

ChainBody::ChainBody(const ChainAttrs &attrs)
    : firstProduct(int(attrs.labels.size())), parameters(firstProduct + int(attrs.products.size())) {
  for (const ChainAttrs::Fold &fold : attrs.folds) {
    firstState.push_back(parameters);
    firstInput.push_back(firstResult);
    parameters += int(fold.inputs) + (fold.kind == FoldKind::RunningMax);
    firstResult += int(fold.inputs) * (fold.kind == FoldKind::Reduce ? 2 : 1);
  }
}

Dims planeOf(const Node &chain) {
  return joined(ArrayRef(chain.shape().dims).drop_back(), chain.as<ChainAttrs>().columnExtents);
}

Dims rowLabelsOf(const Node &chain) {
  const auto &attrs = chain.as<ChainAttrs>();
  Dims shared;
  for (const ChainAttrs::Product &product : attrs.products)
    llvm::append_range(shared, attrs.labels[product.columns]);
  for (const ChainAttrs::Fold &fold : attrs.folds)
    if (fold.kind == FoldKind::Product)
      llvm::append_range(shared, attrs.labels[fold.weights]);
  return otherDims(chain.shape().rank() - 1, shared);
}

} // namespace snug
