//===- Chain.cpp - Runs a chain as plain operations on its whole plane ----===//

#include "snug/Graph/Chain.h"

#include "Operations.h"
#include "snug/Graph/Builder.h"
#include "snug/Interpreter/Interpreter.h"

#include <llvm/ADT/STLExtras.h>

namespace snug::reference {
namespace {

class ChainExpander {
public:
  ChainExpander(const Node &node, ArrayRef<Tensor> operands)
      : node(node), attrs(node.as<ChainAttrs>()), body(*node.regions[0]), places(attrs), plane(planeOf(node)),
        outerRank(node.shape().rank() - 1) {
    for (auto [operand, labels] : llvm::zip_equal(operands, attrs.labels))
      arrays.push_back({b.parameter(operand.shape()), labels});
    for (const ChainAttrs::Product &product : attrs.products)
      addProduct(product);
    for (size_t number = 0; number < attrs.folds.size(); ++number)
      addFold(number);
  }

  Graph finish() {
    Values results;
    for (auto [number, shape] : llvm::enumerate(node.shapes))
      results.push_back(evaluate(places.firstResult + int(number), shape.dims));
    return b.finish(results);
  }

private:
  struct Array {
    Value value;
    Dims labels;
  };

  /// A result of the body over the plane, or over a result's extents.
  Value evaluate(int result, const Dims &extents) {
    std::vector<bool> isNeeded = coneOf(body, body.results[result]);
    ValueMap map(body);
    for (NodeId id = 0; id < body.size(); ++id) {
      Node each = body[id];
      if (!isNeeded[id])
        continue;
      if (each.op == Op::Parameter) {
        map[id] = {b.broadcast(arrays[id].value, extents, relabelled(arrays[id].labels, outerRank))};
      } else if (each.op == Op::Constant) {
        map[id] = {b.broadcast(b.clone(each, {})[0], extents, {})};
      } else {
        each.shapes[0].dims = extents;
        map[id] = b.clone(each, map(each.operands));
      }
    }
    return map(body.results[result]);
  }

  static Dims relabelled(Dims labels, int64_t across) {
    llvm::replace(labels, ChainAttrs::kAcross, across);
    return labels;
  }

  void addProduct(const ChainAttrs::Product &product) {
    const Array &rows = arrays[product.rows], &columns = arrays[product.columns];
    auto rank = int64_t(plane.size());
    // Each label must be in a factor.
    int64_t terms = b.shapeOf(rows.value).dims[positionOf(rows.labels, ChainAttrs::kAcross)];
    Value whole = b.broadcast(rows.value, joined(plane, {terms}), relabelled(rows.labels, rank));
    Value sums =
        b.dot(whole, columns.value, {sequence(rank + 1), relabelled(columns.labels, rank)}, int(rank), DType::F32);
    arrays.push_back({sums, sequence(rank)});
  }

  void addFold(size_t number) {
    const ChainAttrs::Fold &fold = attrs.folds[number];
    const Region &region = node.regions[number + 1];
    Values inputs, inits;
    for (int input = places.firstInput[number], end = input + int(fold.inputs); input < end; ++input) {
      inputs.push_back(evaluate(input, plane));
      if (fold.kind == FoldKind::Reduce)
        inits.push_back(evaluate(input + int(fold.inputs), {}));
    }
    Dims outer = sequence(outerRank), columns = otherDims(std::ssize(plane), outer);
    Dims wide = joined(outer, {ChainAttrs::kAcross});
    if (fold.kind == FoldKind::Reduce) {
      for (Value total : b.reduce(inputs, inits, columns, region))
        arrays.push_back({total, outer});
    } else if (fold.kind == FoldKind::RunningMax) {
      Value maximum = b.reduce(inputs[0], columns, ScalarOp::Max);
      Value shift =
          b.apply(ScalarOp::Select, {b.apply(ScalarOp::IsFinite, {maximum}), maximum, b.scalar(DType::F32, 0)});
      arrays.append({{maximum, outer}, {shift, outer}});
    } else if (fold.kind == FoldKind::Product) {
      auto afterWidth = [&](int64_t label) { return label < 0 ? outerRank : label + (label >= outerRank); };
      const Array &weights = arrays[fold.weights];
      Dims labels = joined(sequence(std::ssize(plane)), {ChainAttrs::kAcross});
      Value whole = b.broadcast(b.convert(weights.value, b.shapeOf(inputs[0]).type), joined(plane, {fold.width}),
                                relabelled(weights.labels, std::ssize(plane)));
      Dims own(llvm::map_range(labels, afterWidth));
      arrays.push_back(
          {b.dot(inputs[0], whole, {Dims(ArrayRef(own).drop_back()), own}, outerRank + 1, DType::F32), wide});
    } else {
      SmallVector<Shape> shapes;
      for (Value input : inputs)
        shapes.push_back({b.shapeOf(input).type, joined(pick(plane, outer), {fold.width})});
      for (Value kept : b.add(Op::Sort, inputs, shapes, Dims{outerRank}, {region}))
        arrays.push_back({kept, wide});
    }
  }

  const Node &node;
  const ChainAttrs &attrs;
  const Graph &body;
  ChainBody places;
  Dims plane;
  int outerRank;
  Builder b;
  /// For each parameter of the body.
  SmallVector<Array> arrays;
};

} // namespace

Tensors chain(const Node &node, ArrayRef<Tensor> operands) {
  return interpret(ChainExpander(node, operands).finish(), operands);
}

} // namespace snug::reference
