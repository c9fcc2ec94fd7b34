//===- RepeatRules.cpp - Indices that only repeat each element ------------===//
//
//   x[[0, 0, 1, 1, 2, 2]]               =>  x broadcast along a new dimension, and reshaped
//   y.at[[0, 0, 1, 1, 2, 2]].add(g)     =>  y + g reshaped, and summed along that dimension
//
// That is how `jax.image.resize` upsamples, and a halo passes only the second spelling.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "snug/Interpreter/Interpreter.h"

#include <map>

namespace snug {
namespace {

/// The indices are evaluated, all of them, so these bound the work.
constexpr int64_t kLongestLine = 32768;
constexpr size_t kMostNodes = 32;

/// Nothing if `x` depends on more than constants.
std::optional<Tensor> evaluated(Simplifier &s, Value x) {
  std::map<NodeId, Tensor> cone;
  for (Values pending{x}; !pending.empty();) {
    Value value = pending.pop_back_val();
    const Node &node = s[value];
    if (!(node.op == Op::Elementwise || node.op == Op::Constant || node.op == Op::Iota || isView(node.op)) ||
        node.shape().elements() > kLongestLine || cone.size() > kMostNodes)
      return std::nullopt;
    if (cone.try_emplace(value.node).second)
      llvm::append_range(pending, node.operands);
  }
  for (auto &[id, tensor] : cone) {
    std::vector<Tensor> operands;
    for (Value operand : s[{id, 0}].operands)
      operands.push_back(cone.at(operand.node));
    tensor = interpretNode(s[{id, 0}], operands)[0];
  }
  return cone.at(x.node);
}

/// The points, with the indexed dimension split into an element and its repeats.
struct Repeats {
  Dims extents;
  /// Where each of the array's dimensions is among those, and where the repeats are.
  Dims dims;
  int64_t repeatDim = 0;
};

std::optional<Repeats> repeatsOf(Simplifier &s, const Node &node, const Dims &points) {
  const auto &attrs = node.as<IndexingAttrs>();
  const Dims &array = s.shapeOf(node.operands[0]).dims;
  if (attrs.indexedDims.size() != 1 || attrs.indexDims.size() != 1 || points.size() != array.size())
    return std::nullopt;
  int64_t indexed = attrs.indexedDims[0], along = attrs.indexDims[0], times = points[along] / array[indexed];
  if (times < 2 || points[along] % array[indexed] != 0)
    return std::nullopt;
  Repeats repeats{points, {}, along + 1};
  for (auto [d, p] : llvm::enumerate(attrs.windowDims)) {
    if (int64_t(d) == indexed ? p >= 0 : p < 0 || p == along || points[p] != array[d])
      return std::nullopt;
    repeats.dims.push_back(p < 0 ? along : p + (p > along));
  }
  std::optional<Tensor> indices = evaluated(s, node.operands.back());
  for (int64_t i = 0; i < points[along]; ++i)
    if (!indices || indices->integerAt(i) != i / times)
      return std::nullopt;
  repeats.extents[along] = array[indexed];
  repeats.extents.insert(repeats.extents.begin() + repeats.repeatDim, times);
  return repeats;
}

} // namespace

Value gatherAsRepeat(Simplifier &s, const Node &node) {
  std::optional<Repeats> repeats = repeatsOf(s, node, node.shape().dims);
  return repeats ? s.reshape(s.broadcast(node.operands[0], repeats->extents, repeats->dims), node.shape().dims)
                 : Value();
}

Value scatterAsSum(Simplifier &s, const Node &node) {
  if (simpleCombiner(*node.regions[0]) != ScalarOp::Add || !s.allows(Freedom::Reorder) ||
      node.shape().type == DType::Pred)
    return {};
  std::optional<Repeats> repeats = repeatsOf(s, node, s.shapeOf(node.operands[1]).dims);
  if (!repeats)
    return {};
  Value sums = s.reduce(s.reshape(node.operands[1], repeats->extents), {repeats->repeatDim}, ScalarOp::Add);
  for (int64_t &d : repeats->dims)
    d -= d > repeats->repeatDim;
  return s.apply(ScalarOp::Add, {node.operands[0], s.transpose(sums, repeats->dims)});
}

} // namespace snug
