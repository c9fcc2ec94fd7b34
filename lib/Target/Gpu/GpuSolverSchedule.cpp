//===- GpuSolverSchedule.cpp - Lays out the arrays and workspace of a call to cuSOLVER -===//

#include "GpuScheduler.h"

#include "snug/Support/Error.h"

#include <algorithm>

namespace snug {

namespace {

using Routine = LapackAttrs::Routine;

/// A plan may not ask the library, so these bound what its `_bufferSize` functions answer in releases 11.7 to 12.4.
/// A test compares them with the release that is installed, and each call checks again.
int64_t mostWorkElements(const LapackKernel &lapack) {
  constexpr int64_t kK = 1024;
  int64_t m = lapack.rows, n = lapack.columns, least = std::min(m, n);
  switch (lapack.attrs.routine) {
  case Routine::Getrf:
    // Only its unblocked algorithm, which takes c128 and no other type, works on a copy.
    return 16 * kK + 64 * (m + n) + m * n / (lapack.attrs.type == DType::C128 ? 1 : 256);
  case Routine::Geqrf:
    return kK * (n + kK);
  case Routine::Orgqr:
    return 48 * kK + m * std::min<int64_t>(least, 128) + 288 * n;
  case Routine::Syevd:
    return 96 * kK + 4 * n * n + kK * n;
  case Routine::Gesdd:
  case Routine::Gesvd:
    // A tall matrix is first reduced by QR.
    return 96 * kK + 3 * n * n + kK * n + 288 * m + (m > n ? 3 * m * n + kK * (n + kK) : 0);
  }
  SNUG_UNREACHABLE("every routine has a case");
}

} // namespace

void GpuScheduler::schedule(const LapackKernel &lapack) {
  const LapackAttrs &attrs = lapack.attrs;
  SolverCall call{lapack};
  auto bytesOf = [&](int slot) { return kernel.slots[slot].elements * byteWidth(kernel.slots[slot].type); };
  auto scratch = [&](int64_t bytes) { return SolverCall::Strided{reserve(DType::U8, bytes).bindings[0]}; };
  auto inPlace = [&](int slot) {
    return SolverCall::Strided{{slot}, bytesOf(slot) / std::max<int64_t>(lapack.batch, 1)};
  };
  auto aligned = [&](int slot) {
    SolverCall::Strided array = inPlace(slot);
    if (!isComplex(attrs.type) || bytesOf(slot) >= kAlignedBufferBytes)
      return array;
    array.start = scratch(bytesOf(slot)).start;
    if (kernel.slots[slot].written)
      call.after.push_back({{slot}, array.start, bytesOf(slot)});
    else
      call.before.push_back({array.start, {slot}, bytesOf(slot)});
    return array;
  };

  call.source = inPlace(0);
  if (attrs.findsSingularValues()) {
    SNUG_CHECK(lapack.rows >= lapack.columns, "cuSOLVER's SVD takes no wide matrix");
    call.matrix = scratch(call.source.stride);
    call.line = inPlace(1);
    call.left = attrs.mode == 'N' ? call.matrix : aligned(2);
    call.right = attrs.mode == 'N' ? call.matrix : aligned(3);
  } else {
    bool readsLine = attrs.routine == Routine::Orgqr;
    call.left = call.right = call.matrix = aligned(readsLine ? 2 : 1);
    call.line = aligned(readsLine ? 1 : 2);
  }
  bool returnsInfo = attrs.routine != Routine::Geqrf && attrs.routine != Routine::Orgqr;
  call.info = returnsInfo ? inPlace(int(kernel.slots.size()) - 1) : scratch(sizeof(int32_t));
  call.workElements = std::min<int64_t>(mostWorkElements(lapack), INT32_MAX);
  call.work = scratch(call.workElements * byteWidth(attrs.type) + kSolverWorkAlignment);
  result.solver = std::move(call);
}

} // namespace snug
