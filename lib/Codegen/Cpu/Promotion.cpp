//===- Promotion.cpp - Finds the buffers that a loop can keep in registers -===//

#include "Promotion.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

constexpr int64_t kLargestPromotedBytes = 64;

struct Uses {
  bool isPinned = false, isWritten = false;
};

} // namespace

std::vector<PromotedBuffer> findPromotable(const Program &program, const Step &loop, bool hasNeighbours,
                                           llvm::function_ref<bool(const Step &)> isInlined) {
  llvm::MapVector<BufferId, Uses> uses;
  bool leavesFunction = false;
  int end = loop.time;
  forEachStep(loop, [&](const Step &step) {
    end = std::max(end, step.time);
    leavesFunction |= step.kind == Step::Kind::Call || step.workers > 1;
    const bool isLaunch = step.kind == Step::Kind::Launch;
    for (auto [slot, id] : llvm::enumerate(step.buffers)) {
      uses[id].isPinned |= isLaunch && !isInlined(step);
      uses[id].isWritten |= isLaunch ? program.kernels[step.kernel].slots[slot].written : step.kind == Step::Kind::For;
    }
  });

  std::vector<PromotedBuffer> promoted;
  for (const auto &[id, use] : uses) {
    const Buffer &buffer = program.buffers[id];
    if (leavesFunction || use.isPinned || buffer.bytes == 0 || buffer.bytes > kLargestPromotedBytes)
      continue;
    // Other workers write the other elements.
    if (hasNeighbours && use.isWritten && buffer.storage != Storage::Frame)
      continue;
    // A temporary that dies within the loop may share its memory with one that does not.
    const bool isTemporary = buffer.isTemporary();
    const bool isWithin = isTemporary && buffer.first > loop.time && buffer.last <= end;
    if (isWithin || !isTemporary || (buffer.first <= loop.time && buffer.last >= end))
      promoted.push_back({id, !isWithin, !isWithin && use.isWritten});
  }
  return promoted;
}

} // namespace snug
