//===- Kernel.cpp - What a back end must compute, free of any target ------===//

#include "snug/Kernel/Kernel.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

size_t firstWrittenSlot(const Kernel &kernel) {
  return std::ranges::find(kernel.slots, true, &Slot::written) - kernel.slots.begin();
}

int64_t pointsOf(ArrayRef<Axis> axes, ArrayRef<int> list) {
  int64_t points = 1;
  for (int axis : list)
    points *= axes[axis].extent;
  return points;
}

uint64_t axesOfKind(const LoopKernel &loop, AxisKind kind) {
  uint64_t axes = 0;
  for (auto [number, axis] : llvm::enumerate(loop.axes))
    axes |= uint64_t(axis.kind == kind) << number;
  return axes;
}

uint64_t bitsOf(ArrayRef<int> list) {
  uint64_t bits = 0;
  for (int axis : list)
    bits |= uint64_t(1) << axis;
  return bits;
}

static void addRoots(llvm::MutableArrayRef<Reduction> reductions, llvm::MutableArrayRef<Store> stores,
                     SmallVector<ExprId *, 16> &roots) {
  for (Reduction &reduction : reductions) {
    llvm::append_range(roots, llvm::make_pointer_range(reduction.inputs));
    llvm::append_range(roots, llvm::make_pointer_range(reduction.inits));
  }
  for (Store &store : stores) {
    llvm::append_range(roots, llvm::make_pointer_range(store.values));
    roots.push_back(&store.index);
    if (store.mask != kNoExpr)
      roots.push_back(&store.mask);
  }
}

SmallVector<ExprId *, 16> rootsOf(LoopKernel &kernel) {
  SmallVector<ExprId *, 16> roots;
  addRoots(kernel.reductions, kernel.stores, roots);
  return roots;
}

SmallVector<ExprId *, 16> rootsOf(ChainKernel &kernel) {
  SmallVector<ExprId *, 16> roots;
  for (ChainKernel::Product &product : kernel.products)
    roots.append({&product.rows.value, &product.columns.value});
  for (ChainKernel::Pass &pass : kernel.passes) {
    for (ChainKernel::Fold &fold : pass.folds) {
      addRoots(fold.reduction, fold.stores, roots);
      if (fold.kind == FoldKind::Product)
        roots.push_back(&fold.weights.value);
    }
    for (ChainKernel::Skip &skip : pass.skips)
      roots.append({&skip.mask, &skip.rowVanishes, &skip.columnVanishes});
  }
  return roots;
}

std::vector<ExprId> neededBy(const ChainKernel &kernel, const ChainKernel::Pass &pass) {
  SmallVector<ExprId> inputs;
  for (const ChainKernel::Fold &fold : pass.folds)
    llvm::append_range(inputs, fold.reduction.inputs);
  return neededBy(kernel.exprs, inputs);
}

} // namespace snug
