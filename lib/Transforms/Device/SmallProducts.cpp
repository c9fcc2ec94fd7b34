//===- SmallProducts.cpp - Multiplies small floats as halves --------------===//
//
//   dot(f32(x: f8), f32(w: f8))    =>    dot(f16(x), f16(w)) -> f32
//
// Halves hold those values exactly, and every GPU's tensor cores sum them in F32.
// The cores' own f8 instructions keep fewer bits of a sum.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

bool fitsHalves(DType type) { return isSmall(type) && isFloat(type) && type != DType::F8E8M0FNU; }

/// The type that the elements had before they were widened.
DType originalType(const Builder &b, Value x) {
  while (isView(b[x].op))
    x = b[x].operands[0];
  bool widens = b[x].is(ScalarOp::Convert) && b.shapeOf(x).type == DType::F32;
  return b.shapeOf(widens ? b[x].operands[0] : x).type;
}

Values multiplyAsHalves(Builder &b, Node node) {
  DType small = originalType(b, node.operands[0]), other = originalType(b, node.operands[1]);
  if (!fitsHalves(small))
    std::swap(small, other);
  DType result = std::exchange(node.shapes[0].type, DType::F32);
  if (!fitsHalves(small) || !(fitsHalves(other) || other == DType::F16 || other == DType::BF16) || result == DType::F64)
    return {};
  for (Value &operand : node.operands)
    operand = b.convert(operand, other == DType::BF16 ? other : DType::F16);
  return {b.convert(b.add(std::move(node))[0], result)};
}

} // namespace

Graph multiplySmallFloatsAsHalves(Graph graph) {
  return rewriteNodes(std::move(graph), {Op::Dot, Op::Convolution}, multiplyAsHalves);
}

} // namespace snug
