//===- GpuScheduler.h - What the schedulers of each kind of GPU kernel share -===//

#pragma once

#include "snug/Target/GpuSchedule.h"

namespace snug {

/// Slots of a pass, with what they are bound to.
struct BoundSlots {
  std::vector<Slot> slots;
  std::vector<GpuBinding> bindings;

  BoundSlots operator+(const BoundSlots &more) const;
  /// The same arrays, as inputs.
  BoundSlots read() const;
};

struct PlainSum;

/// Gathers the passes and the workspace of one kernel.
class GpuScheduler {
public:
  GpuScheduler(const Kernel &kernel, const Target &target) : kernel(kernel), target(target) {}

  void schedule(const LoopKernel &loop, const BoundSlots &slots);
  void schedule(const ContractionKernel &contraction);
  /// Follows `schedule`.
  void offerToVendor(const ContractionKernel &contraction);
  void schedule(const ChainKernel &chain);
  void schedule(const SortKernel &sort, const BoundSlots &inputs, const BoundSlots &outputs);
  void schedule(const ScanKernel &scan, const BoundSlots &inputs, const BoundSlots &outputs);
  void schedule(const FftKernel &fft);
  void schedule(const TriangularSolveKernel &solve);
  void schedule(const CholeskyKernel &cholesky);
  void schedule(const LapackKernel &lapack);

  BoundSlots kernelSlots(size_t first, size_t count) const;
  BoundSlots kernelSlots() const { return kernelSlots(0, kernel.slots.size()); }

  GpuSchedule result;

private:
  BoundSlots reserve(DType type, int64_t elements);
  /// Workspace arrays with the types of `like`.
  BoundSlots reserve(const BoundSlots &like, int64_t elements);
  GpuPass &add(decltype(GpuPass::body) body, const BoundSlots &slots, int64_t grid, int64_t sharedBytes = 0);

  /// Adds the pass that folds partial results, laid out as [splits, order] in the last of `slots`, and runs the stores
  /// of `whole` that wait for its reductions.
  void finishSplit(const LoopKernel &whole, const AxisList &order, int64_t splits, const BoundSlots &slots);

  /// Adds the passes that take a Jacobi SVD's vectors from the workspace to the kernel's results.
  void finishJacobiSvd(const LapackKernel &lapack, const BoundSlots &left, const BoundSlots &right);

  /// See Vendor/Vendor.h.
  void offerProduct(const ContractionKernel &contraction, PlainSum sum);
  void offerConvolution(const ContractionKernel &contraction, PlainSum sum);
  /// Gives the library its workspace.
  void accept(VendorCall call, int64_t factorBytes);
  bool canMapInPlace(int64_t terms) const;
  void mapInPlace(const ContractionKernel &contraction, const PlainSum &sum);

  int64_t multiprocessors() const;
  /// Enough to hide the latency of memory on every multiprocessor.
  int64_t threadsToFill() const { return multiprocessors() * 1024; }

  const Kernel &kernel;
  const Target &target;
};

/// For each expression, about how far it moves with a step of `axis`, looking through clamps and wrap-arounds. One that
/// may land anywhere has a very large stride.
std::vector<int64_t> typicalStrides(ArrayRef<Expr> exprs, int axis);

/// The bytes of traffic for each thread of a warp whose threads touch elements `stride` apart.
int64_t trafficPerThread(int64_t stride, DType type);

/// The loads and arithmetic that make a factor.
struct FactorWork {
  FactorWork(ArrayRef<Expr> exprs, ExprId root);
  int64_t bytesAlong(int axis) const;

  ArrayRef<Expr> exprs;
  SmallVector<const Expr *, 2> loads;
  int64_t cost = 0;
};

/// Whether `cp.async` can bring the tile's runs as they are.
bool copiesAsIs(const FactorTile &tile, ArrayRef<Expr> exprs, ArrayRef<Slot> slots, const GpuModel &gpu);

/// The index into an array that has the axes of `order` as its dimensions.
ExprId appendDenseIndex(std::vector<Expr> &exprs, ArrayRef<Axis> axes, const AxisList &order);

/// The largest power of two up to `limit` that divides `extent`.
int dividingPowerOfTwo(int64_t extent, int64_t limit);

void moveToEnd(AxisList &list, int axis);

} // namespace snug
