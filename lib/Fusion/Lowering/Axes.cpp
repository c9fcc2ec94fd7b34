//===- Axes.cpp - Reshapes a kernel's loop nest ---------------------------===//

#include "Axes.h"

#include "snug/Fusion/Traits.h"
#include "snug/Kernel/ExprBuilder.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

constexpr size_t kLargestUnrolledKernel = 2400, kMostUnrolledReductions = 8;

/// What an old axis becomes in one copy of the body.
using Substitution = llvm::function_ref<ExprId(ExprBuilder &, int axis, int64_t copy)>;

void substitute(LoopKernel &kernel, ArrayRef<Slot> slots, std::vector<Axis> axes, int64_t copies,
                Substitution replace) {
  uint64_t parallel = 0;
  for (auto [number, axis] : llvm::enumerate(axes))
    parallel |= uint64_t(axis.kind != AxisKind::Reduced) << number;
  int64_t accumulators = 0;
  for (const Reduction &reduction : kernel.reductions)
    accumulators += int64_t(reduction.inputs.size());

  ExprBuilder exprs;
  LoopKernel result{.axes = std::move(axes)};
  std::vector<ExprId> mapped(kernel.exprs.size());
  for (int64_t copy = 0; copy < copies; ++copy) {
    for (auto [id, expr] : llvm::enumerate(kernel.exprs)) {
      SmallVector<ExprId, 6> operands;
      for (ExprId operand : expr.operands)
        operands.push_back(mapped[operand]);
      if (expr.kind == ExprKind::Axis) {
        mapped[id] = replace(exprs, int(expr.value), copy);
      } else if (expr.kind == ExprKind::Argument) {
        mapped[id] = exprs.argument(int(expr.value + copy * accumulators), expr.type, parallel);
      } else if (expr.kind == ExprKind::Load) {
        auto limit = expr.type == DType::S64 && expr.min == 0 ? std::optional(expr.max + 1) : std::nullopt;
        mapped[id] = exprs.load(int(expr.value), expr.type, slots[expr.value].elements, operands[0], limit);
      } else {
        mapped[id] = exprs.copy(expr, operands);
      }
    }
    LoopKernel roots{.reductions = kernel.reductions, .stores = kernel.stores};
    for (ExprId *root : rootsOf(roots))
      *root = mapped[*root];
    llvm::append_range(result.reductions, roots.reductions);
    llvm::append_range(result.stores, roots.stores);
  }
  result.exprs = extractExprs(exprs.all(), rootsOf(result));
  kernel = std::move(result);
}

/// An axis, and the extent of the inner part that a division takes off it.
std::optional<std::pair<int, int64_t>> findSplit(const LoopKernel &kernel) {
  for (const Expr &division : kernel.exprs) {
    if (division.kind != ExprKind::FloorDiv && division.kind != ExprKind::Mod)
      continue;
    for (auto [number, axis] : llvm::enumerate(kernel.axes)) {
      int64_t stride = std::abs(strideAlong(kernel.exprs, division.operands[0], int(number)).value_or(0));
      if (stride == 0 || division.value % stride != 0)
        continue;
      if (int64_t inner = division.value / stride; inner > 1 && inner < axis.extent && axis.extent % inner == 0)
        return std::pair(int(number), inner);
    }
  }
  return std::nullopt;
}

void split(LoopKernel &kernel, ArrayRef<Slot> slots, int number, int64_t inner) {
  std::vector<Axis> axes = kernel.axes;
  axes[number].extent /= inner;
  axes.insert(axes.begin() + number + 1, {inner, axes[number].kind});
  substitute(kernel, slots, axes, 1, [&](ExprBuilder &exprs, int axis, int64_t) {
    auto counter = [&](int a) { return exprs.axis(a, axes[a].extent); };
    return axis == number ? exprs.linear({{inner, counter(axis)}, {1, counter(axis + 1)}})
                          : counter(axis + (axis > number));
  });
}

/// Bit a is set if axis a cannot be merged with the next.
uint64_t findSeams(LoopKernel &kernel) {
  uint64_t seams = 0;
  auto usedAlone = [&](ExprId id) {
    if (kernel.exprs[id].kind == ExprKind::Axis)
      seams |= kernel.exprs[id].axes | kernel.exprs[id].axes >> 1;
  };
  for (ExprId *root : rootsOf(kernel))
    usedAlone(*root);
  for (const Expr &expr : kernel.exprs) {
    if (expr.kind != ExprKind::Linear) {
      llvm::for_each(expr.operands, usedAlone);
      continue;
    }
    SmallVector<int64_t, 8> strides(kernel.axes.size());
    for (auto [coefficient, operand] : llvm::zip_equal(expr.coefficients, expr.operands))
      if (kernel.exprs[operand].kind == ExprKind::Axis)
        strides[kernel.exprs[operand].value] = coefficient;
    for (size_t a = 0; a + 1 < strides.size(); ++a)
      seams |= uint64_t(strides[a] != strides[a + 1] * kernel.axes[a + 1].extent) << a;
  }
  return seams;
}

void merge(LoopKernel &kernel, ArrayRef<Slot> slots) {
  uint64_t seams = findSeams(kernel);
  std::vector<Axis> axes;
  // The innermost axis of each run stands for all of it.
  SmallVector<int, 8> mergedAs(kernel.axes.size(), -1);
  int64_t extent = 1;
  for (auto [a, axis] : llvm::enumerate(kernel.axes)) {
    extent *= axis.extent;
    if (a + 1 == kernel.axes.size() || (seams >> a & 1) || axis.kind != kernel.axes[a + 1].kind) {
      mergedAs[a] = int(axes.size());
      axes.push_back({std::exchange(extent, 1), axis.kind});
    }
  }
  if (axes.size() < kernel.axes.size())
    substitute(kernel, slots, axes, 1, [&](ExprBuilder &exprs, int axis, int64_t) {
      return mergedAs[axis] < 0 ? exprs.index(0) : exprs.axis(mergedAs[axis], axes[mergedAs[axis]].extent);
    });
}

bool isWorthUnrolling(const LoopKernel &kernel, int number) {
  auto extent = size_t(kernel.axes[number].extent);
  if (kernel.axes[number].kind != AxisKind::Parallel || extent > kUnrolledExtent ||
      kernel.exprs.size() * extent > kLargestUnrolledKernel ||
      kernel.reductions.size() * extent > kMostUnrolledReductions || kernel.stores.front().combiner ||
      kernel.stores.front().mask != kNoExpr)
    return false;
  uint64_t bit = uint64_t(1) << number, longAxes = 0;
  for (auto [a, axis] : llvm::enumerate(kernel.axes))
    longAxes |= uint64_t(axis.extent > kUnrolledExtent) << a;
  bool isInnermost = size_t(number) + 1 == kernel.axes.size() || kernel.axes[number + 1].kind == AxisKind::Reduced;
  return (isInnermost && longAxes) || llvm::any_of(kernel.exprs, [&](const Expr &expr) {
           bool testsIndex = expr.kind == ExprKind::Scalar && isComparison(expr.op) && expr.axes == bit &&
                             kernel.exprs[expr.operands[0]].type == DType::S64;
           bool isShared = expr.kind == ExprKind::Scalar && isFloat(expr.type) && !(expr.axes & bit) && longAxes &&
                           (expr.axes & longAxes) == longAxes;
           return testsIndex || isShared;
         });
}

} // namespace

void simplifyAxes(LoopKernel &kernel, ArrayRef<Slot> slots) {
  while (auto found = findSplit(kernel))
    split(kernel, slots, found->first, found->second);
  merge(kernel, slots);
}

void unrollShortAxes(LoopKernel &kernel, ArrayRef<Slot> slots) {
  constexpr int64_t kMostCopies = 9;
  int64_t copies = 1;
  for (int number = int(kernel.axes.size()); number-- > 0;) {
    int64_t extent = kernel.axes[number].extent;
    if (!isWorthUnrolling(kernel, number) || copies * extent > kMostCopies)
      continue;
    copies *= extent;
    std::vector<Axis> axes = kernel.axes;
    axes.erase(axes.begin() + number);
    substitute(kernel, slots, axes, extent, [&](ExprBuilder &exprs, int axis, int64_t copy) {
      int renumbered = axis - (axis > number);
      return axis == number ? exprs.index(copy) : exprs.axis(renumbered, axes[renumbered].extent);
    });
  }
  if (copies > 1)
    merge(kernel, slots);
}

} // namespace snug
