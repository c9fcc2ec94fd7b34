//===- GpuAccess.cpp - How the threads of a warp spread over memory -------===//

#include "GpuScheduler.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

namespace snug {

bool isAlignedRun(ArrayRef<Expr> exprs, ExprId index, int axis, int lanes) {
  const Expr &expr = exprs[index];
  if (expr.kind == ExprKind::Axis)
    return expr.value == axis;
  if (expr.kind != ExprKind::Linear || expr.value % lanes != 0)
    return false;
  int64_t stride = 0;
  for (auto [operand, coefficient] : llvm::zip_equal(expr.operands, expr.coefficients)) {
    const Expr &term = exprs[operand];
    if (term.kind == ExprKind::Axis && term.value == axis)
      stride += coefficient;
    else if (term.dependsOn(axis) || coefficient % lanes != 0)
      return false;
  }
  return stride == 1;
}

std::vector<int64_t> typicalStrides(ArrayRef<Expr> exprs, int axis) {
  // Beyond any cache line, and small enough to square.
  constexpr int64_t kAnywhere = 1 << 20;
  std::vector<int64_t> strides(exprs.size());
  for (auto [expr, stride] : llvm::zip_equal(exprs, strides)) {
    if (!expr.dependsOn(axis))
      continue;
    switch (expr.kind) {
    case ExprKind::Axis:
      stride = 1;
      break;
    case ExprKind::Linear:
      for (auto [operand, coefficient] : llvm::zip_equal(expr.operands, expr.coefficients))
        stride += strides[operand] * std::abs(std::clamp(coefficient, -kAnywhere, kAnywhere));
      break;
    case ExprKind::FloorDiv:
      stride = strides[expr.operands[0]] / expr.value;
      break;
    case ExprKind::Mod:
      stride = strides[expr.operands[0]] % expr.value;
      break;
    case ExprKind::Scalar:
      for (ExprId operand : expr.operands)
        stride = std::max(stride, strides[operand]);
      break;
    default:
      stride = kAnywhere;
    }
    stride = std::min(stride, kAnywhere);
  }
  return strides;
}

int64_t trafficPerThread(int64_t stride, DType type) {
  constexpr int64_t kSectorBytes = 32;
  return std::clamp<int64_t>(stride * byteWidth(type), 1, kSectorBytes);
}

FactorWork::FactorWork(ArrayRef<Expr> exprs, ExprId root) : exprs(exprs) {
  for (ExprId id : neededBy(exprs, root)) {
    const Expr &expr = exprs[id];
    cost += expr.kind == ExprKind::Scalar ? costOf(expr.op, expr.type) : 1;
    if (expr.kind == ExprKind::Load)
      loads.push_back(&expr);
  }
}

int64_t FactorWork::bytesAlong(int axis) const {
  std::vector<int64_t> strides = typicalStrides(exprs, axis);
  int64_t bytes = 0;
  for (const Expr *load : loads)
    bytes += trafficPerThread(strides[load->operands[0]], load->type);
  return bytes;
}

std::optional<CopiedLoad> asCopiedLoad(ArrayRef<Expr> exprs, ExprId value) {
  const Expr &expr = exprs[value];
  if (expr.kind == ExprKind::Load)
    return CopiedLoad{value};
  if (!expr.is(ScalarOp::Select) || exprs[expr.operands[1]].kind != ExprKind::Load)
    return std::nullopt;
  const Expr &fill = exprs[expr.operands[2]];
  if (fill.kind != ExprKind::Constant || fill.value != 0)
    return std::nullopt;
  return CopiedLoad{expr.operands[1], expr.operands[0]};
}

bool copiesAsIs(const FactorTile &tile, ArrayRef<Expr> exprs, ArrayRef<Slot> slots, const GpuModel &gpu) {
  std::optional<CopiedLoad> copied = asCopiedLoad(exprs, tile.value);
  if (!gpu.hasAmpereMma || !copied || tile.readsAlongDepth != tile.depthIsMinor)
    return false;
  const Expr &load = exprs[copied->load];
  int64_t width = byteWidth(load.type), elements = slots[load.value].elements;
  return tile.lanes * width >= 4 && elements * width >= kAlignedBufferBytes && elements % tile.lanes == 0 &&
         isAlignedRun(exprs, load.operands[0], tile.laneAxis(), tile.lanes) &&
         (copied->condition == kNoExpr || !exprs[copied->condition].dependsOn(tile.laneAxis()));
}

int dividingPowerOfTwo(int64_t extent, int64_t limit) {
  int power = 1;
  while (2 * power <= limit && extent % (2 * power) == 0)
    power *= 2;
  return power;
}

void moveToEnd(AxisList &list, int axis) {
  llvm::erase(list, axis);
  list.push_back(axis);
}

} // namespace snug
