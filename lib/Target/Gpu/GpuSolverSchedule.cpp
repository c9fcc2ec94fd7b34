//===- GpuSolverSchedule.cpp - Lays out the arrays and workspace of a call to cuSOLVER -===//

#include "GpuScheduler.h"

#include "snug/Kernel/ExprBuilder.h"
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
  default:
    SNUG_UNREACHABLE("not one of cuSOLVER's routines");
  }
}

/// cuSOLVER's own limit for its batched methods. An SVD that asks for QR iteration gets that.
bool suitsJacobi(const LapackKernel &lapack) {
  constexpr int64_t kLargestExtent = 32;
  Routine routine = lapack.attrs.routine;
  return (routine == Routine::Syevd || routine == Routine::Gesdd) && lapack.batch > 1 && lapack.rows <= kLargestExtent;
}

int64_t mostJacobiElements(const LapackKernel &lapack, int64_t members) {
  return 4096 + (lapack.attrs.findsSingularValues() ? 0 : members * (lapack.rows * (lapack.rows + 2) + 1100));
}

/// Copies slot 0 to the dense slot 1, reading `strides` apart along each of `extents`. The last of those has the parts
/// of a number.
LoopKernel copyKernel(const BoundSlots &slots, ArrayRef<int64_t> extents, ArrayRef<int64_t> strides, bool conjugates) {
  ExprBuilder exprs;
  LoopKernel loop;
  ExprId from = exprs.index(0), to = from, position = from;
  for (auto [extent, stride] : llvm::zip_equal(extents, strides)) {
    position = extent > 1 ? exprs.axis(int(loop.axes.size()), extent) : exprs.index(0);
    if (extent > 1)
      loop.axes.push_back({extent});
    from = exprs.linear({{1, from}, {stride, position}});
    to = exprs.linear({{extent, to}, {1, position}});
  }
  ExprId value = exprs.load(0, slots.slots[0].type, slots.slots[0].elements, from);
  if (conjugates)
    value = exprs.apply(ScalarOp::Select, {exprs.inRange(position, 0, 1), value, exprs.apply(ScalarOp::Neg, {value})});
  loop.stores.push_back({{1}, {value}, to});
  loop.exprs = extractExprs(exprs.all(), rootsOf(loop));
  return loop;
}

} // namespace

void GpuScheduler::finishJacobiSvd(const LapackKernel &lapack, const BoundSlots &left, const BoundSlots &right) {
  int64_t m = lapack.rows, n = lapack.columns, parts = isComplex(lapack.attrs.type) ? 2 : 1;
  BoundSlots u = left.read() + kernelSlots(2, 1), vt = right.read() + kernelSlots(3, 1);
  schedule(copyKernel(u, {lapack.batch, u.slots[1].elements / lapack.batch}, {m * m * parts, 1}, false), u);
  schedule(copyKernel(vt, {lapack.batch, n, n, parts}, {n * n * parts, parts, n * parts, 1}, parts == 2), vt);
}

void GpuScheduler::schedule(const LapackKernel &lapack) {
  const LapackAttrs &attrs = lapack.attrs;
  // Such a program can only be reported.
  if (!attrs.isInCusolver())
    return;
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
  constexpr int64_t kMostMembersPerCall = 1024;
  bool isJacobi = suitsJacobi(lapack);
  call.membersPerCall = isJacobi ? std::min(lapack.batch, kMostMembersPerCall) : 1;
  if (attrs.findsSingularValues()) {
    SNUG_CHECK(lapack.rows >= lapack.columns, "cuSOLVER's SVD takes no wide matrix");
    call.matrix = scratch(call.membersPerCall * call.source.stride);
    call.line = inPlace(1);
    if (isJacobi) {
      // The method may work in these even where it returns no vectors.
      auto squares = [&](int64_t side, SolverCall::Strided &array) {
        int64_t bytes = side * side * byteWidth(attrs.type);
        int64_t members = attrs.mode == 'N' ? call.membersPerCall : lapack.batch;
        BoundSlots slots = reserve(realType(attrs.type), members * bytes / byteWidth(realType(attrs.type)));
        array = {slots.bindings[0], attrs.mode == 'N' ? 0 : bytes};
        return slots;
      };
      BoundSlots left = squares(lapack.rows, call.left), right = squares(lapack.columns, call.right);
      if (attrs.mode != 'N')
        finishJacobiSvd(lapack, left, right);
    } else {
      call.left = attrs.mode == 'N' ? call.matrix : aligned(2);
      call.right = attrs.mode == 'N' ? call.matrix : aligned(3);
    }
  } else {
    bool readsLine = attrs.routine == Routine::Orgqr;
    call.left = call.right = call.matrix = aligned(readsLine ? 2 : 1);
    call.line = aligned(readsLine ? 1 : 2);
  }
  bool returnsInfo = attrs.routine != Routine::Geqrf && attrs.routine != Routine::Orgqr;
  call.info = returnsInfo ? inPlace(int(kernel.slots.size()) - 1) : scratch(sizeof(int32_t));
  call.workElements = isJacobi ? mostJacobiElements(lapack, call.membersPerCall)
                               : std::min<int64_t>(mostWorkElements(lapack), INT32_MAX);
  call.work = scratch(call.workElements * byteWidth(attrs.type) + kLibraryWorkAlignment);
  result.solver = std::move(call);
}

} // namespace snug
