//===- ChainKernels.cpp - Forms the kernel of a chain ---------------------===//

#include "ChainSkips.h"
#include "SlotTable.h"

#include "snug/Fusion/ChainSize.h"
#include "snug/Graph/Chain.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

class ChainFormer {
public:
  ChainFormer(const Graph &graph, const GraphTraits &traits, const Grouping &grouping, NodeId id, RegionContext context)
      : graph(graph), id(id), node(graph[id]), attrs(node.as<ChainAttrs>()), body(*node.regions[0]), places(attrs),
        slots(graph, traits, grouping, context),
        emitter(graph, exprs,
                [this](Value value, ArrayRef<ExprId> at) { return slots.load(value, at, emitter, exprs); }),
        bodyEmitter(body, exprs, [this](Value value, ArrayRef<ExprId>) { return parameterOf(value.node); }) {}

  Operation run() {
    Dims rows = rowLabelsOf(node);
    for (auto [label, extent] : llvm::enumerate(planeOf(node))) {
      bool isColumn = int(label) + 1 >= node.shape().rank();
      (isColumn ? chain.columns : llvm::is_contained(rows, label) ? chain.rows : chain.batch).push_back(int(label));
      chain.axes.push_back({extent, isColumn ? AxisKind::Reduced : AxisKind::Parallel});
    }
    for (const ChainAttrs::Product &product : attrs.products) {
      chain.products.push_back(
          {matrixOf(product.rows), matrixOf(product.columns), product.precision == Precision::Tf32});
      addAccumulator(outerAxes() | bitsOf(chain.columns));
    }
    chain.passes.resize(attrs.folds.back().pass + 1);
    for (size_t number = 0; number < attrs.folds.size(); ++number)
      addFold(number);
    for (auto [result, number] : llvm::enumerate(attrs.resultFolds))
      addStore(int(result), chain.passes[attrs.folds[number].pass].folds[placeInPass(number)]);
    if (attrs.skipsZeros)
      findSkips(chain, exprs);
    chain.size = chainSizeOf(node, shapesOf(graph, node.operands));
    chain.exprs = extractExprs(exprs.all(), rootsOf(chain));

    Operation operation{.node = id, .kernel = Kernel()};
    slots.keepLoads(chain.exprs, operation);
    for (ChainKernel::Pass &pass : chain.passes)
      for (ChainKernel::Fold &fold : pass.folds)
        slots.keepStores(fold.stores, operation);
    operation.kernel->body = std::move(chain);
    return operation;
  }

private:
  uint64_t outerAxes() const { return bitsOf(chain.batch) | bitsOf(chain.rows); }
  ExprId counterOf(int axis) { return exprs.axis(axis, chain.axes[axis].extent); }

  /// Matrices of one extent share an axis, so that a factor of two products is one expression.
  int axisAcross(int64_t extent) {
    auto [entry, isNew] = acrossAxes.try_emplace(extent, int(chain.axes.size()));
    if (isNew)
      chain.axes.push_back({extent, AxisKind::Parallel});
    return entry->second;
  }

  ExprId elementOf(int64_t operand) {
    Index at;
    for (auto [label, extent] : llvm::zip_equal(attrs.labels[operand], graph.shapeOf(node.operands[operand]).dims))
      at.push_back(counterOf(label == ChainAttrs::kAcross ? axisAcross(extent) : int(label)));
    return emitter.element(node.operands[operand], at);
  }

  ChainKernel::Matrix matrixOf(int64_t operand) {
    const Shape &shape = graph.shapeOf(node.operands[operand]);
    return {elementOf(operand), axisAcross(shape.dims[positionOf(attrs.labels[operand], ChainAttrs::kAcross)])};
  }

  void addAccumulator(uint64_t axes) {
    int number = int(accumulators.size());
    accumulators.push_back(exprs.argument(number, body[places.firstProduct + number].shape().type, axes));
  }

  ExprId parameterOf(NodeId number) {
    return number >= body.parameterCount   ? kNoExpr
           : number >= places.firstProduct ? accumulators[number - places.firstProduct]
                                           : elementOf(number);
  }

  ExprId resultOfBody(int64_t number) { return bodyEmitter.element(body.results[number], {}); }

  int placeInPass(int64_t number) const {
    return int(llvm::count_if(ArrayRef(attrs.folds).take_front(number),
                              [&](const ChainAttrs::Fold &fold) { return fold.pass == attrs.folds[number].pass; }));
  }

  void addFold(size_t number) {
    const ChainAttrs::Fold &given = attrs.folds[number];
    ChainKernel::Fold fold{.kind = given.kind,
                           .reduction = {.combiner = combinerOf(*node.regions[number + 1])},
                           .firstState = int(accumulators.size()),
                           .follows = given.follows < 0 ? -1 : placeInPass(given.follows),
                           .weights = {.axis = axisAcross(given.width)},
                           .allowsTf32 = given.precision == Precision::Tf32};
    if (given.kind == FoldKind::Product)
      fold.weights = matrixOf(given.weights);
    bool isWide = given.kind == FoldKind::Product || given.kind == FoldKind::TopK;
    for (int64_t input = 0; input < given.inputs; ++input) {
      fold.reduction.inputs.push_back(resultOfBody(places.firstInput[number] + input));
      if (given.kind == FoldKind::Reduce)
        fold.reduction.inits.push_back(resultOfBody(places.firstInput[number] + given.inputs + input));
      addAccumulator(outerAxes() | (isWide ? bitsOf(fold.weights.axis) : 0));
    }
    if (given.kind == FoldKind::RunningMax)
      addAccumulator(outerAxes());
    chain.passes[given.pass].folds.push_back(std::move(fold));
  }

  void addStore(int result, ChainKernel::Fold &fold) {
    Index at;
    for (int axis = 0; axis + 1 < node.shape().rank(); ++axis)
      at.push_back(counterOf(axis));
    at.push_back(counterOf(fold.weights.axis));
    fold.stores.push_back({.slots = {slots.slotOf({id, result}, true)},
                           .values = {resultOfBody(places.firstResult + result)},
                           .index = emitter.flatten(at, node.shapes[result].dims)});
  }

  const Graph &graph;
  NodeId id;
  const Node &node;
  const ChainAttrs &attrs;
  const Graph &body;
  ChainBody places;

  SlotTable slots;
  ExprBuilder exprs;
  ElementEmitter emitter, bodyEmitter;
  ChainKernel chain;
  SmallVector<ExprId> accumulators;
  llvm::SmallDenseMap<int64_t, int> acrossAxes;
};

} // namespace

Operation formChainKernel(const Graph &graph, const GraphTraits &traits, const Grouping &grouping, int group,
                          RegionContext context) {
  return ChainFormer(graph, traits, grouping, grouping.groups[group].root, context).run();
}

} // namespace snug
