//===- GpuBlasSchedule.cpp - Finds the products that cuBLASLt can make ----===//
//
// Both factors must be strided matrices in memory. The library leaves its sums in
// one of the kernel's results, adding another matrix if the kernel does. Any other
// maps of the sums then run over that result in place.
//
//===----------------------------------------------------------------------===//

#include "GpuScheduler.h"

#include "snug/Kernel/ExprBuilder.h"
#include "snug/Support/Arithmetic.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Sequence.h>

namespace snug {

namespace {

/// A smaller product takes little longer than the call, which also ends a CUDA graph.
constexpr int64_t kLeastProducts = int64_t(1) << 30, kLeastSide = 64;
/// With fewer terms, one more pass over the result costs what the library gains.
constexpr int64_t kLeastTermsBeforeMaps = 512;

class MatrixFinder {
public:
  MatrixFinder(const ContractionKernel &kernel, ExprId result) : kernel(kernel), exprs(kernel.exprs) {
    for (int axis = 0; axis < std::ssize(kernel.axes); ++axis)
      (kernel.axes[axis].kind == AxisKind::Reduced ? terms
       : !exprs[kernel.rhs].dependsOn(axis)        ? rows
       : !exprs[kernel.lhs].dependsOn(axis)        ? columns
                                                   : batch)
          .push_back(axis);
    isSwapped = strideOf(result, rows) != 1;
    if (isSwapped)
      std::swap(rows, columns);
  }

  /// Of `down` by `across`.
  std::optional<BlasCall::Matrix> find(int64_t slot, ExprId index, DType type, const AxisList &down,
                                       const AxisList &across) const {
    const Expr &sum = exprs[index];
    int64_t width = byteWidth(type), first = strideOf(index, down), second = strideOf(index, across);
    BlasCall::Matrix matrix{.start = {int(slot), sum.value * width},
                            .isTransposed = first != 1,
                            .pitch = first == 1 ? second : first,
                            .batchStride = batch.empty() ? 0 : strideOf(index, batch)};
    auto isAligned = [&](int64_t elements) { return elements * width % kGpuVectorBytes == 0; };
    for (auto [operand, coefficient] : llvm::zip(sum.operands, sum.coefficients)) {
      if (exprs[operand].kind == ExprKind::Axis)
        continue;
      if (exprs[operand].kind != ExprKind::Load || exprs[operand].axes != 0 || !isAligned(coefficient))
        return std::nullopt;
      matrix.shifts.emplace_back(exprs[operand].value, coefficient * width);
    }
    bool isMatrix = std::min(first, second) == 1 && matrix.batchStride >= 0 &&
                    matrix.pitch >= pointsOf(kernel.axes, matrix.isTransposed ? across : down);
    bool isUsable = isMatrix && isAligned(sum.value) && isAligned(matrix.pitch) && isAligned(matrix.batchStride);
    return isUsable ? std::optional(matrix) : std::nullopt;
  }

  std::optional<BlasCall::Matrix> findLoaded(ExprId value, const AxisList &down, const AxisList &across) const {
    const Expr &load = exprs[value];
    return load.kind == ExprKind::Load && !load.guarded ? find(load.value, load.operands[0], load.type, down, across)
                                                        : std::nullopt;
  }

  AxisList batch, rows, columns, terms;
  /// The library's rows are the result's contiguous side, which may be the right factor's.
  bool isSwapped = false;

private:
  /// Negative unless the axes count as one.
  int64_t strideOf(ExprId index, const AxisList &axes) const {
    int64_t least = strideAlong(exprs, index, axes.back()).value_or(0), next = least;
    for (int axis : llvm::reverse(axes)) {
      if (least <= 0 || strideAlong(exprs, index, axis) != next)
        return -1;
      next *= kernel.axes[axis].extent;
    }
    return least;
  }

  const ContractionKernel &kernel;
  ArrayRef<Expr> exprs;
};

/// The one expression that reads `id`, if nothing else does.
ExprId onlyReader(const ContractionKernel &kernel, ExprId id) {
  auto reads = [&](const Expr &expr) { return llvm::is_contained(expr.operands, id); };
  bool isStored = llvm::any_of(kernel.stores, [&](const Store &store) { return store.values[0] == id; });
  return isStored || llvm::count_if(kernel.exprs, reads) != 1
             ? kNoExpr
             : ExprId(llvm::find_if(kernel.exprs, reads) - kernel.exprs.begin());
}

/// The kernel's stores, with `made` read from slot `from` where the library left it.
LoopKernel mapsAfter(const ContractionKernel &kernel, ExprId made, const Store &home, int from) {
  LoopKernel maps{.axes = kernel.axes, .stores = kernel.stores};
  llvm::erase_if(maps.axes, [](const Axis &axis) { return axis.kind == AxisKind::Reduced; });
  // The index must come before the load, which must come before its readers.
  std::vector<ExprId> order = neededBy(kernel.exprs, home.index), places(kernel.exprs.size(), kNoExpr);
  llvm::append_range(order, llvm::seq(ExprId(kernel.exprs.size())));
  std::vector<Expr> exprs;
  for (ExprId id : order) {
    if (places[id] != kNoExpr)
      continue;
    Expr expr = kernel.exprs[id];
    if (id == made)
      expr = {.kind = ExprKind::Load, .type = expr.type, .value = from, .operands = {home.index}, .axes = expr.axes};
    for (ExprId &operand : expr.operands)
      operand = places[operand];
    places[id] = ExprId(exprs.size());
    exprs.push_back(std::move(expr));
  }
  for (ExprId *root : rootsOf(maps))
    *root = *root == kNoExpr ? kNoExpr : places[*root];
  maps.exprs = extractExprs(exprs, rootsOf(maps));
  return maps;
}

} // namespace

void GpuScheduler::offerToBlas(const ContractionKernel &contraction) {
  ArrayRef<Expr> exprs = contraction.exprs;
  const GpuModel &gpu = gpuModelOf(target);
  if (contraction.pinnedFactors ||
      pointsOf(contraction.axes, llvm::to_vector(llvm::seq(int(contraction.axes.size())))) < kLeastProducts)
    return;
  auto narrowed = [&](ExprId id) { return exprs[id].is(ScalarOp::Convert) ? exprs[id].operands[0] : id; };
  ExprId left = narrowed(contraction.lhs), right = narrowed(contraction.rhs);
  DType factors = exprs[left].type;
  bool isKnown = contraction.type == DType::S32 ? factors == DType::S8
                 : isHalf(factors)              ? contraction.type == DType::F32 && isHalf(unitFor(factors, false, gpu))
                                                : factors == contraction.type;
  const Expr *sum = llvm::find_if(exprs, [](const Expr &expr) { return expr.kind == ExprKind::Argument; });
  if (!isKnown || exprs[right].type != factors || sum == exprs.end())
    return;

  auto made = ExprId(sum - exprs.begin());
  ExprId reader = onlyReader(contraction, made);
  if (reader != kNoExpr && exprs[reader].is(ScalarOp::Convert) && exprs[reader].type == factors && isHalf(factors))
    made = reader;
  const Store *home = llvm::find_if(ArrayRef(contraction.stores), [&](const Store &store) {
    return kernel.slots[store.slots[0]].type == exprs[made].type;
  });
  if (home == ArrayRef(contraction.stores).end())
    return;
  MatrixFinder finder(contraction, home->index);
  if (finder.isSwapped)
    std::swap(left, right);
  BlasCall call{.factorType = factors,
                .resultType = exprs[made].type,
                .usesTf32 =
                    unitFor(factors, contraction.allowsTf32 && factors == DType::F32, gpu) == ProductUnit::MmaTf32,
                .batch = pointsOf(contraction.axes, finder.batch),
                .rows = pointsOf(contraction.axes, finder.rows),
                .columns = pointsOf(contraction.axes, finder.columns),
                .terms = pointsOf(contraction.axes, finder.terms),
                .replacedPasses = result.passes.size()};
  if (contraction.stores.size() == 1 && home->values[0] == reader && exprs[reader].is(ScalarOp::Add)) {
    ExprId other = exprs[reader].operands[exprs[reader].operands[0] == made];
    if (auto addend = finder.findLoaded(other, finder.rows, finder.columns); addend && !addend->isTransposed)
      std::tie(call.addend, made) = std::pair(addend, reader);
  }
  bool hasMaps = contraction.stores.size() > 1 || home->values[0] != made;
  auto first = finder.findLoaded(left, finder.rows, finder.terms);
  auto second = finder.findLoaded(right, finder.terms, finder.columns);
  auto third = finder.find(home->slots[0], home->index, call.resultType, finder.rows, finder.columns);
  if (!first || !second || !third || third->isTransposed ||
      std::min({call.rows, call.columns, call.terms}) < kLeastSide ||
      std::max({call.batch, call.rows, call.columns, call.terms}) > INT32_MAX ||
      (hasMaps && (kernel.inPlace || call.terms < kLeastTermsBeforeMaps)))
    return;
  // Its tensor cores take bytes only with their terms side by side.
  if (factors == DType::S8 && (!first->isTransposed || second->isTransposed))
    return;
  std::tie(call.left, call.right, call.result) = std::tie(*first, *second, *third);

  // What its manual recommends, unless that is much beside the factors.
  int64_t factorBytes = call.batch * (call.rows + call.columns) * call.terms * byteWidth(factors);
  int64_t bytes = std::min({(gpu.sm >= 90 ? 32 : 4) * kMiB, factorBytes / 4, kernel.spareBytes});
  result.workspaceBytes = std::max(result.workspaceBytes, bytes);
  call.workBytes = std::max<int64_t>(result.workspaceBytes - kLibraryWorkAlignment, 0);
  result.blas = call;
  if (!hasMaps)
    return;
  schedule(mapsAfter(contraction, made, *home, int(kernel.slots.size())),
           kernelSlots() + kernelSlots(home->slots[0], 1).read());
  result.passes.back().inPlace = true;
}

} // namespace snug
