//===- GpuSchedule.cpp - How a kernel is laid over a GPU's threads --------===//

#include "GpuScheduler.h"

#include "snug/Support/Arithmetic.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

namespace snug {

BoundSlots BoundSlots::operator+(const BoundSlots &more) const {
  BoundSlots all = *this;
  llvm::append_range(all.slots, more.slots);
  llvm::append_range(all.bindings, more.bindings);
  return all;
}

BoundSlots BoundSlots::read() const {
  BoundSlots inputs = *this;
  for (Slot &slot : inputs.slots)
    slot.written = false;
  return inputs;
}

BoundSlots GpuScheduler::kernelSlots(size_t first, size_t count) const {
  BoundSlots bound;
  for (size_t slot = first; slot < first + count; ++slot) {
    bound.slots.push_back(kernel.slots[slot]);
    bound.bindings.push_back({.slot = int(slot)});
  }
  return bound;
}

BoundSlots GpuScheduler::reserve(DType type, int64_t elements) {
  int64_t offset = roundUp(result.workspaceBytes, kGpuVectorBytes);
  result.workspaceBytes = offset + elements * byteWidth(type);
  return {{Slot{type, elements, true}}, {GpuBinding{.offset = offset}}};
}

BoundSlots GpuScheduler::reserve(const BoundSlots &like, int64_t elements) {
  BoundSlots all;
  for (const Slot &slot : like.slots)
    all = all + reserve(slot.type, elements);
  return all;
}

GpuPass &GpuScheduler::add(decltype(GpuPass::body) body, const BoundSlots &slots, int64_t grid, int64_t sharedBytes) {
  return result.passes.emplace_back(
      GpuPass{std::move(body), slots.slots, slots.bindings, kernel.inPlace, grid, kGpuBlockSize, sharedBytes});
}

int64_t GpuScheduler::multiprocessors() const { return gpuModelOf(target).card.multiprocessors; }

GpuSchedule scheduleForGpu(const Kernel &kernel, const Target &target) {
  GpuScheduler scheduler(kernel, target);
  size_t half = kernel.slots.size() / 2;
  std::visit(
      [&]<typename Body>(const Body &body) {
        if constexpr (std::is_same_v<Body, LoopKernel>)
          scheduler.schedule(body, scheduler.kernelSlots());
        else if constexpr (std::is_same_v<Body, SortKernel> || std::is_same_v<Body, ScanKernel>)
          scheduler.schedule(body, scheduler.kernelSlots(0, half), scheduler.kernelSlots(half, half));
        else if constexpr (!std::is_same_v<Body, OpaqueKernel>)
          scheduler.schedule(body);
        if constexpr (std::is_same_v<Body, ContractionKernel>)
          scheduler.offerToVendor(body);
        scheduler.result.needsHost =
            std::is_same_v<Body, OpaqueKernel> || std::is_same_v<Body, LapackKernel> || scheduler.result.vendor;
      },
      kernel.body);
  if (int64_t &bytes = scheduler.result.workspaceBytes; bytes > 0)
    bytes = std::max(bytes, kAlignedBufferBytes);
  return std::move(scheduler.result);
}

int64_t gpuWorkspace(const Kernel &kernel, const Target &target) {
  const auto *loop = std::get_if<LoopKernel>(&kernel.body);
  return loop && loop->reductions.empty() ? 0 : scheduleForGpu(kernel, target).workspaceBytes;
}

namespace {
struct Describer {
  std::string operator()(const LoopPass &pass) const {
    if (pass.kernel.reductions.empty())
      return llvm::any_of(pass.kernel.stores, [](const Store &store) { return store.combiner; }) ? "scatter" : "map";
    return pass.sharers == 1 ? "thread reduce" : pass.adjacent ? "row reduce" : "column reduce";
  }
  std::string operator()(const TransposePass &) const { return "transpose"; }
  std::string operator()(const ContractionPass &pass) const {
    return fmt::format("contraction {}x{}{}", pass.rows.size, pass.columns.size,
                       pass.unit == ProductUnit::Fma ? "" : " mma");
  }
  std::string operator()(const ChainPass &pass) const {
    return fmt::format("chain {}x{}", pass.tiles.rows(), pass.tiles.columns);
  }
  std::string operator()(const SortPass &pass) const {
    return pass.kind == SortPass::Kind::Tiles ? "sort" : pass.kind == SortPass::Kind::Merge ? "merge" : "top k";
  }
  std::string operator()(const ScanPass &pass) const { return pass.totalsOnly ? "scan totals" : "scan"; }
  std::string operator()(const FftPass &) const { return "fft"; }
  std::string operator()(const SolvePass &) const { return "triangular solve"; }
  std::string operator()(const CholeskyPass &pass) const { return pass.divides ? "cholesky panel" : "cholesky"; }
};
} // namespace

std::string describe(const GpuPass &pass) { return std::visit(Describer{}, pass.body); }

} // namespace snug
