//===- ChainSize.cpp - What a chain asks of a processor -------------------===//

#include "snug/Fusion/ChainSize.h"

#include "snug/Graph/Chain.h"
#include "snug/Support/Arithmetic.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

namespace snug {
namespace {

/// What a value of the body differs along. One that is `Irregular` has no pattern that a tile could be bounded by.
enum Variation : uint8_t { Rows = 1, Columns = 2, Plane = Rows | Columns, Irregular = 4 };

/// An element that is read from memory, and the share of a top-k's insertions that falls on each.
constexpr int64_t kLoadCost = 6, kInsertionCost = 8;

int64_t wordsOf(const Node &node) { return ceilDiv(byteWidth(node.shape().type), 4); }

int64_t costOfNode(const Node &node) {
  return node.op == Op::Elementwise ? costOf(node.as<ScalarOp>(), node.shape().type) : 0;
}

class ChainSizer {
public:
  ChainSizer(const Node &chain, ArrayRef<Shape> operands)
      : chain(chain), attrs(chain.as<ChainAttrs>()), body(*chain.regions[0]), places(attrs), operands(operands) {}

  ChainSize run() {
    Dims plane = planeOf(chain), rows = rowLabelsOf(chain);
    ChainSize size{.rows = product(pick(plane, rows)), .columns = product(attrs.columnExtents)};
    size.batch = product(ArrayRef(chain.shape().dims).drop_back()) / size.rows;
    findVariations(rows);
    llvm::SmallSetVector<int64_t, 2> matrices;
    for (const ChainAttrs::Product &product : attrs.products)
      if (matrices.insert(product.rows))
        size.rowMatrices.push_back(matrixOf(product.rows));
    for (int64_t pass = 0; pass <= attrs.folds.back().pass; ++pass)
      size.passes.push_back(sizeOfPass(pass));
    return size;
  }

private:
  ChainSize::Matrix matrixOf(int64_t operand) const {
    return {operands[operand].dims[positionOf(attrs.labels[operand], ChainAttrs::kAcross)], operands[operand].type};
  }

  void findVariations(ArrayRef<int64_t> rows) {
    for (auto [id, node] : llvm::enumerate(body.nodes)) {
      int variation = 0;
      if (id < attrs.labels.size()) {
        for (int64_t label : attrs.labels[id])
          variation |= llvm::is_contained(rows, label) ? Rows : label >= chain.shape().rank() - 1 ? Columns : 0;
        variation |= variation == Plane ? Irregular : 0;
      } else if (node.op == Op::Parameter) {
        variation = Irregular | (int(id) < places.firstState[0] ? Plane : Rows);
      }
      for (Value operand : node.operands)
        variation |= variations[operand.node];
      variations.push_back(variation | (node.is(ScalarOp::Xor) || node.is(ScalarOp::Eq) ? Irregular : 0));
    }
  }

  ChainSize::Pass sizeOfPass(int64_t number) const {
    ChainSize::Pass pass;
    llvm::SmallSetVector<int64_t, 2> matrices;
    Values inputs;
    for (auto [fold, first, region] :
         llvm::zip_equal(attrs.folds, places.firstInput, llvm::drop_begin(chain.regions))) {
      if (fold.pass != number)
        continue;
      ArrayRef<Value> own = ArrayRef(body.results).slice(first, fold.inputs);
      llvm::append_range(inputs, own);
      if (fold.kind == FoldKind::Product) {
        matrices.insert(fold.weights);
        pass.sums.push_back({{fold.width, body.shapeOf(own[0]).type}, fold.precision == Precision::Tf32});
        continue;
      }
      for (Value input : own) {
        pass.rowWords += 2 * wordsOf(body[input]);
        pass.listWords += fold.kind == FoldKind::TopK ? wordsOf(body[input]) * roundUp(fold.width, 4) : 0;
      }
      for (const Node &node : region->nodes)
        pass.cost += costOfNode(node);
      pass.cost += fold.kind == FoldKind::TopK ? kInsertionCost : 0;
    }
    std::vector<bool> isNeeded = coneOf(body, inputs);
    for (auto [id, product] : llvm::enumerate(attrs.products))
      if (isNeeded[places.firstProduct + id]) {
        matrices.insert(product.columns);
        pass.products.push_back({matrixOf(product.columns), product.precision == Precision::Tf32});
      }
    for (int64_t operand : matrices)
      pass.matrices.push_back(matrixOf(operand));
    addMaps(pass, isNeeded);
    return pass;
  }

  void addMaps(ChainSize::Pass &pass, const std::vector<bool> &isNeeded) const {
    std::vector<bool> isCounted(body.size());
    for (NodeId id = 0; id < body.size(); ++id) {
      if (!isNeeded[id] || (variations[id] & Plane) != Plane)
        continue;
      const Node &node = body[id];
      pass.cost += id < places.firstProduct ? kLoadCost : costOfNode(node);
      pass.isMasked |= attrs.skipsZeros && node.is(ScalarOp::Select) && variations[node.operands[0].node] == Plane;
      for (Value operand : node.operands) {
        int variation = variations[operand.node] & Plane;
        if (variation != Plane && variation != 0 && !isCounted[operand.node])
          (variation == Rows ? pass.rowWords : pass.columnWords) += wordsOf(body[operand]);
        isCounted[operand.node] = true;
      }
    }
  }

  const Node &chain;
  const ChainAttrs &attrs;
  const Graph &body;
  ChainBody places;
  ArrayRef<Shape> operands;
  std::vector<int> variations;
};

} // namespace

ChainSize chainSizeOf(const Node &chain, ArrayRef<Shape> operands) { return ChainSizer(chain, operands).run(); }

double flopsOf(const ChainSize &size) {
  double each = 0;
  for (const ChainSize::Pass &pass : size.passes) {
    int64_t flops = pass.cost;
    for (const ChainSize::Product &product : llvm::concat<const ChainSize::Product>(pass.products, pass.sums))
      flops += 2 * product.extent;
    each += double(flops) * (pass.isMasked ? 0.5 : 1);
  }
  return each * double(size.batch) * double(size.rows) * double(size.columns);
}

} // namespace snug
