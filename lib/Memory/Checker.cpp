//===- Checker.cpp - Proves that a program's buffers never collide --------===//
//
// Shares no code with bufferization or packing, and trusts only the steps.
//
//===----------------------------------------------------------------------===//

#include "snug/Memory/Bufferize.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <map>
#include <queue>

namespace snug {
namespace {

int64_t extentOf(const Buffer &buffer) { return buffer.bytes + (buffer.alignsUp ? kWorkspaceAlignment : 0); }

int endOf(const Step &step) {
  int end = step.time;
  for (const Block &block : step.blocks)
    if (!block.empty())
      end = std::max(end, endOf(block.back()));
  return end;
}

class Checker {
public:
  explicit Checker(const Program &program) : program(program) {}

  std::string run() {
    checkBlock(program.entry);
    for (const Block &function : program.functions)
      checkBlock(function);
    std::map<BufferId, std::vector<BufferId>> spaces, lent;
    for (auto [id, buffer] : llvm::enumerate(program.buffers))
      if (buffer.isTemporary() && buffer.bytes > 0)
        (buffer.storage == Storage::Borrowed ? lent[buffer.index] : spaces[buffer.frames]).push_back(BufferId(id));
    for (const Alias &alias : program.signature.aliases)
      firstTouched[alias.output] = 0;
    for (auto &[output, members] : lent) {
      for (BufferId id : members)
        require(!firstTouched.contains(output) || program.buffers[id].last < firstTouched[output], id,
                "borrows an output that is in use");
      checkOverlaps(members, program.signature.outputs[output].bytes());
    }
    for (auto &[frames, members] : spaces)
      checkOverlaps(members, frames == kNoBuffer ? program.footprint.tempBytes : frameBytes[frames]);
    return fault;
  }

private:
  void require(bool holds, BufferId id, std::string_view what) {
    if (!holds && fault.empty())
      fault = fmt::format("buffer {} ({}) {}", id, program.buffers[id].shape.str(), what);
  }

  void checkUse(BufferId id, int time) {
    const Buffer &buffer = program.buffers[id];
    if (buffer.storage == Storage::Output)
      firstTouched.try_emplace(buffer.index, loops.empty() ? time : loops.front().first);
    if (!buffer.isTemporary())
      return;
    require(buffer.first <= time && time <= buffer.last, id, "is used while it is not alive");
    // A function's parameters outlive any loop around a call only by chance, and have space of their own.
    for (auto [start, end] : loops)
      require(buffer.first > start || buffer.last >= end || buffer.purpose == Purpose::Port, id,
              "dies inside a loop that needs it again");
  }

  void checkLaunch(const Step &step) {
    for (auto [slot, id] : llvm::zip_equal(program.kernels[step.kernel].slots, step.buffers)) {
      const Buffer &buffer = program.buffers[id];
      require(slot.elements * byteWidth(slot.type) == buffer.bytes, id, "is not the size of its slot");
      require(!slot.written || (buffer.storage != Storage::Argument && buffer.storage != Storage::Constant), id,
              "is read-only, but written");
    }
  }

  void checkBlock(const Block &block) {
    for (const Step &step : block) {
      bool isLoop = step.kind == Step::Kind::For || step.kind == Step::Kind::While;
      if (isLoop)
        loops.emplace_back(step.time, endOf(step));
      if (step.kind == Step::Kind::Launch)
        checkLaunch(step);
      for (BufferId id : step.buffers)
        checkUse(id, step.time);
      if (step.workspace != kNoBuffer) {
        checkUse(step.workspace, step.time);
        frameBytes[step.workspace] = step.frameBytes;
      }
      for (const Block &inner : step.blocks)
        checkBlock(inner);
      if (isLoop)
        loops.pop_back();
    }
  }

  void checkOverlaps(std::vector<BufferId> &members, int64_t size) {
    llvm::stable_sort(members,
                      [&](BufferId a, BufferId b) { return program.buffers[a].first < program.buffers[b].first; });
    std::map<int64_t, int64_t> endByOffset;
    using Death = std::pair<int, int64_t>;
    std::priority_queue<Death, std::vector<Death>, std::greater<>> deaths;
    for (BufferId id : members) {
      const Buffer &buffer = program.buffers[id];
      for (; !deaths.empty() && deaths.top().first < buffer.first; deaths.pop())
        endByOffset.erase(deaths.top().second);
      int64_t end = buffer.offset + extentOf(buffer);
      require(buffer.offset >= 0 && end <= size, id, "lies outside the arena");
      auto above = endByOffset.lower_bound(end);
      require(above == endByOffset.begin() || std::prev(above)->second <= buffer.offset, id, "overlaps a live buffer");
      endByOffset[buffer.offset] = end;
      deaths.emplace(buffer.last, buffer.offset);
    }
  }

  const Program &program;
  std::string fault;
  std::vector<std::pair<int, int>> loops;
  std::map<BufferId, int64_t> frameBytes;
  /// For each output, the first time at which it matters.
  std::map<int, int> firstTouched;
};

} // namespace

std::string findMemoryFault(const Program &program) { return Checker(program).run(); }

} // namespace snug
