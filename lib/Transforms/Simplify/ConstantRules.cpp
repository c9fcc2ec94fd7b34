//===- ConstantRules.cpp - Nodes whose results are known ------------------===//
//
// Folding never makes a constant larger than the ones it is made from, and its
// cost is bounded, so that compile time does not depend on array sizes.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "snug/Interpreter/Interpreter.h"

#include <cstring>

namespace snug {
namespace {

/// The interpreter takes about 50 ns an element.
constexpr int64_t kMostFoldedElements = 1024;

/// A constant with one value throughout is a broadcast.
Value foldSplat(Builder &s, const Tensor &tensor) {
  const Shape &shape = tensor.shape();
  int64_t width = byteWidth(shape.type);
  if (shape.rank() == 0 || std::memcmp(tensor.data(), tensor.data() + width, shape.bytes() - width) != 0)
    return {};
  return s.broadcast(s.constant(Tensor::fromBits(shape.type, tensor.bitsAt(0))), shape.dims, {});
}

bool isFoldable(Op op) {
  return op == Op::Elementwise || op == Op::Transpose || op == Op::Reshape || op == Op::Slice || op == Op::Reverse ||
         op == Op::Concatenate || op == Op::DynamicSlice || op == Op::Gather || op == Op::Reduce;
}

} // namespace

Values foldConstants(Builder &s, const Node &node) {
  if (node.op == Op::Constant) {
    Value splat = node.shape().elements() > 0 ? foldSplat(s, node.as<Tensor>()) : Value();
    return splat ? Values{splat} : Values();
  }
  if (!isFoldable(node.op) || (!node.regions.empty() && !isScalarMap(*node.regions[0])))
    return {};
  auto constantOf = [&](Value x) -> const Node & { return s[x].op == Op::Broadcast ? s[s[x].operands[0]] : s[x]; };
  int64_t given = 0;
  for (Value operand : node.operands) {
    if (constantOf(operand).op != Op::Constant || s.shapeOf(operand).elements() > kMostFoldedElements)
      return {};
    given += constantOf(operand).shape().elements();
  }
  if (node.shape().elements() > std::min(given, kMostFoldedElements))
    return {};
  std::vector<Tensor> operands;
  for (Value operand : node.operands) {
    const Tensor &tensor = constantOf(operand).as<Tensor>();
    operands.push_back(s[operand].op == Op::Broadcast ? interpretNode(s[operand], {tensor})[0] : tensor);
  }
  Values results;
  for (const Tensor &result : interpretNode(node, operands))
    results.push_back(s.constant(result));
  return results;
}

Values removeEmptyArrays(Simplifier &s, const Node &node) {
  auto isEmpty = [](const Shape &shape) { return shape.elements() == 0; };
  auto isEmptyValue = [&](Value value) { return isEmpty(s.shapeOf(value)); };
  if (node.op == Op::Undefined || node.op == Op::Opaque || isControlFlow(node.op) ||
      (llvm::none_of(node.shapes, isEmpty) && llvm::none_of(node.operands, isEmptyValue)))
    return {};
  Values kept = node.operands;
  llvm::erase_if(kept, isEmptyValue);
  if (node.op == Op::Barrier && !kept.empty()) {
    SmallVector<Shape> shapes(node.shapes);
    llvm::erase_if(shapes, isEmpty);
    kept = s.add(Op::Barrier, kept, shapes);
  }

  Values results;
  size_t next = 0;
  for (auto [r, shape] : llvm::enumerate(node.shapes)) {
    if (isEmpty(shape))
      results.push_back(s.undefined(shape));
    else if (node.op == Op::Barrier)
      results.push_back(kept[next++]);
    else if (node.op == Op::Concatenate)
      results.push_back(s.concatenate(kept, node.dim()));
    else if (node.op == Op::Pad || node.op == Op::Reduce || node.op == Op::ReduceWindow)
      results.push_back(s.broadcast(node.operands[node.resultCount() + r], shape.dims, {}));
    else if (node.op == Op::DynamicUpdateSlice || node.op == Op::Scatter)
      results.push_back(node.operands[r]);
    else
      results.push_back(s.splat(shape, 0));
  }
  return results;
}

} // namespace snug
