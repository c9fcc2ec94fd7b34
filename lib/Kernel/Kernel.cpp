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

SmallVector<ExprId *, 16> rootsOf(LoopKernel &kernel) {
  SmallVector<ExprId *, 16> roots;
  for (Reduction &reduction : kernel.reductions) {
    llvm::append_range(roots, llvm::make_pointer_range(reduction.inputs));
    llvm::append_range(roots, llvm::make_pointer_range(reduction.inits));
  }
  for (Store &store : kernel.stores) {
    llvm::append_range(roots, llvm::make_pointer_range(store.values));
    roots.push_back(&store.index);
    if (store.mask != kNoExpr)
      roots.push_back(&store.mask);
  }
  return roots;
}

} // namespace snug
