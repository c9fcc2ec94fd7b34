//===- RepeatableScatters.cpp - Sums whose order cannot show in their bits -===//
//
// A GPU's atomics land in any order. Where a rewrite made a scatter from a sum, it
// either runs in order, or rounds its terms so that no addition can:
//
//   e = zeros.at[i].max(exponent(x))
//   zeros.at[i].add(x in whole units of 2^(e[i] + log2(terms) - 52))        in F64
//
// Each element has a unit of its own. What rounding leaves over is summed likewise,
// until the error is under that of the type (Demmel and Nguyen's pre-rounding).
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "snug/Graph/Term.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Transforms/Passes.h"

#include <bit>

namespace snug {
namespace {

using enum ScalarOp;

/// In order, each index waits for the one before. That is no loss if they are few, or if each has work for a whole GPU.
constexpr int64_t kMostIndicesInOrder = 64, kLeastWidthInOrder = 32768;
constexpr int64_t kFractionBits = 52, kExponentMask = 0x7ff, kBias = 1023;

Term powerOfTwo(Term biasedExponent) { return (biasedExponent.as(DType::S64) << kFractionBits).bitsAs(DType::F64); }

Value addExactly(Builder &b, const Node &node, int64_t terms) {
  IndexingAttrs attrs = node.as<IndexingAttrs>();
  attrs.repeatable = false;
  ArrayRef<Value> indices = ArrayRef(node.operands).drop_front(2);
  auto scatter = [&](Term updates, ScalarOp op) {
    Shape shape{updates.type(), node.shape().dims};
    Values operands{b.splat(shape, 0), updates};
    llvm::append_range(operands, indices);
    return Term(b, b.add(Op::Scatter, operands, {shape}, attrs, {combinerRegion(op, shape.type)})[0]);
  };
  Term given(b, node.operands[1]), rest = given.as(DType::F64);
  bool isNarrow =
      given.type() != DType::F64 || (b[given].is(Convert) && byteWidth(b.shapeOf(b[given].operands[0]).type) <= 4);
  Values table{scatter((rest.bitsAs(DType::S64) >> kFractionBits & kExponentMask).as(DType::S32), Max)};
  llvm::append_range(table, indices);
  attrs.unique = false;
  Term exponent(b, b.add(Op::Gather, table, {{DType::S32, b.shapeOf(given).dims}}, attrs)[0]);

  // The errors of the terms add up like a random walk.
  int64_t spread = std::bit_width(uint64_t(terms)), wanted = (isNarrow ? 24 : 53) + spread / 2;
  Term total = Term(b, node.operands[0]).as(DType::F64);
  for (int64_t level = ceilDiv(wanted, kFractionBits - spread); level > 0; --level) {
    exponent = exponent - double(kFractionBits - spread);
    Term whole = apply(RoundEven, rest * powerOfTwo(double(2 * kBias) - exponent)) * powerOfTwo(exponent);
    whole = select(exponent > 0, whole, rest);
    total = total + scatter(whole, Add);
    rest = select(apply(IsFinite, rest), rest - whole, rest.with(0));
  }
  return total.as(node.shape().type);
}

Values makeRepeatable(Builder &b, Node node) {
  const auto &attrs = node.as<IndexingAttrs>();
  if (!attrs.repeatable || attrs.unique || !isFloat(node.shape().type) || node.rounding != Rounding::Free)
    return {};
  int64_t indices = b.shapeOf(node.operands.back()).elements();
  if (indices > kMostIndicesInOrder && b.shapeOf(node.operands[1]).elements() / indices < kLeastWidthInOrder)
    return {addExactly(b, node, indices)};
  node.rounding = Rounding::InOrder;
  return b.add(std::move(node));
}

} // namespace

Graph makeScattersRepeatable(Graph graph) { return rewriteNodes(std::move(graph), Op::Scatter, makeRepeatable); }

} // namespace snug
