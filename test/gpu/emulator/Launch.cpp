//===- Launch.cpp - Schedules the threads of a grid -----------------------===//
//
// A warp runs until all its lanes have exited or reached a barrier. Where lanes
// diverge, those earliest in the code run first, so they meet again at the first
// instruction they share. Lanes that spin for long let the others go on, as they
// do from Volta on.
//
//===----------------------------------------------------------------------===//

#include "Machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace ptx {

namespace {

constexpr uint32_t kNowhere = ~uint32_t(0);
/// Instructions in one turn of some lanes, while others are ready.
constexpr int kLongestTurn = 4096;

Mask lanesWhere(const Lanes &predicate) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    mask |= Mask(predicate[lane] & 1) << lane;
  return mask;
}

Mask lanesAt(const Warp &warp, Mask among, uint32_t pc) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    mask |= Mask(warp.pc[lane] == pc) << lane;
  return mask & among;
}

uint32_t earliestPc(const Warp &warp, Mask among) {
  uint32_t pc = kNowhere;
  forEachLane(among, [&](int lane) { pc = std::min(pc, warp.pc[lane]); });
  return pc;
}

void moveLanes(Warp &warp, Mask mask, uint32_t pc) {
  forEachLane(mask, [&](int lane) { warp.pc[lane] = pc; });
}

class Grid {
public:
  Grid(const Kernel &kernel, const LaunchShape &shape, const void *const *arguments, DeviceMemory &memory,
       Counters &counters)
      : kernel(kernel), shape(shape), threads(int(shape.block[0] * shape.block[1] * shape.block[2])),
        block{memory, counters} {
    for (const Variable &variable : kernel.variables) {
      std::deque<Region> &regions = block.variables.emplace_back();
      for (int copy = 0; copy < (variable.space == Space::Local ? threads : 1); ++copy)
        regions.emplace_back(variable.name, variable.space, variable.bytes ? variable.bytes : shape.dynamicSharedBytes);
    }
    for (size_t i = 0; i < kernel.parameterCount; ++i)
      block.variables[i][0].upload(0, arguments[i], kernel.variables[i].bytes, memory.tick());
    for (int first = 0; first < threads; first += kWarpSize)
      addWarp(first);
  }

  void run() {
    block.clock.launchStart = block.memory.tick();
    Dim3 index = {};
    try {
      for (index[2] = 0; index[2] < shape.grid[2]; ++index[2])
        for (index[1] = 0; index[1] < shape.grid[1]; ++index[1])
          for (index[0] = 0; index[0] < shape.grid[0]; ++index[0])
            runBlock(index);
    } catch (const Fault &fault) {
      throw Fault(fmt::format("{}, line {}, block ({}): {}", kernel.name, line, fmt::join(index, ","), fault.what()));
    }
  }

private:
  void addWarp(int first) {
    Lanes garbage;
    garbage.fill(kGarbage);
    Warp &warp = warps.emplace_back(Warp{block, first, std::vector(kernel.registerCount, garbage)});
    for (auto [bits, reg] : kernel.constants)
      warp[reg].fill(bits);
    uint32_t stride = 1;
    for (Reg axis = 0; axis < 3; stride *= shape.block[axis++]) {
      warp[kNtid + axis].fill(shape.block[axis]);
      warp[kNctaid + axis].fill(shape.grid[axis]);
      for (int lane = 0; lane < kWarpSize; ++lane)
        warp[kTid + axis][lane] = (first + lane) / stride % shape.block[axis];
    }
    warp[kWarpId].fill(first / kWarpSize);
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp[kLaneId][lane] = lane;
  }

  Mask lanesOf(const Warp &warp) const { return kAllLanes >> std::max(0, warp.firstThread + kWarpSize - threads); }

  void runBlock(const Dim3 &index) {
    block.clock.now = block.clock.blockStart = block.clock.blockBarrier = block.memory.tick();
    for (Warp &warp : warps) {
      warp.live = lanesOf(warp);
      warp.pc.fill(0);
      for (Reg axis = 0; axis < 3; ++axis)
        warp[kCtaid + axis].fill(index[axis]);
      for (auto &copies : warp.pendingCopies)
        copies.clear();
    }
    do
      for (Warp &warp : warps)
        runWarp(warp);
    while (passBarrier());
  }

  /// Returns false if every thread has exited instead.
  bool passBarrier() {
    auto waiting = std::ranges::find_if(warps, &Warp::atBarrier);
    if (waiting == warps.end())
      return false;
    uint32_t pc = earliestPc(*waiting, waiting->atBarrier);
    const Instruction &barrier = kernel.code[pc];
    line = barrier.line;
    uint64_t votes = 0;
    for (Warp &warp : warps) {
      if (Mask missing = lanesOf(warp) & ~lanesAt(warp, warp.atBarrier, pc))
        throw Fault(fmt::format("divergent barrier: thread {} does not reach it",
                                warp.firstThread + std::countr_zero(missing)));
      votes += std::popcount(lanesWhere(warp[barrier.vote]) & warp.live);
    }
    for (Warp &warp : warps) {
      if (barrier.action) {
        warp[barrier.operand].fill(votes);
        barrier.action(warp, warp.live);
      }
      warp.pc.fill(pc + 1);
      warp.atBarrier = 0;
    }
    block.clock.now = block.clock.blockBarrier = block.memory.tick();
    return true;
  }

  void runWarp(Warp &warp) {
    while (Mask ready = warp.live & ~warp.parked & ~warp.atBarrier) {
      uint32_t pc = earliestPc(warp, ready);
      Mask group = lanesAt(warp, ready, pc);
      Mask others = ready & ~group;
      uint32_t othersPc = earliestPc(warp, others);
      if (!runGroup(warp, group, pc, othersPc) && others)
        runGroup(warp, lanesAt(warp, others, othersPc), othersPc, kNowhere);
    }
    if (warp.parked) {
      line = kernel.code[earliestPc(warp, warp.parked)].line;
      throw Fault(fmt::format("divergent warp: thread {} waits for lanes that never come",
                              warp.firstThread + std::countr_zero(warp.parked)));
    }
  }

  /// Runs lanes that are together at `pc` until they split, wait, or are no longer before the others. Returns false
  /// if their turn ended first.
  bool runGroup(Warp &warp, Mask group, uint32_t pc, uint32_t othersPc) {
    for (int turn = 0; pc < othersPc && turn < kLongestTurn; ++turn) {
      const Instruction &instruction = kernel.code[pc];
      line = instruction.line;
      ++block.counters.warpInstructions;
      Mask active = group;
      if (instruction.isGuarded)
        active &= lanesWhere(warp[instruction.guard]) ^ (instruction.guardValue ? 0 : kAllLanes);
      if (!active) {
        ++pc;
      } else if (instruction.flow == Instruction::Next) {
        instruction.action(warp, active);
        ++pc;
      } else if (instruction.flow == Instruction::Branch && active == group) {
        pc = instruction.target;
      } else {
        moveLanes(warp, group & ~active, pc + 1);
        transfer(warp, active, pc);
        return true;
      }
    }
    moveLanes(warp, group, pc);
    return pc >= othersPc;
  }

  void transfer(Warp &warp, Mask active, uint32_t pc) {
    const Instruction &instruction = kernel.code[pc];
    switch (instruction.flow) {
    case Instruction::Return:
      return forEachLane(active, [&](int lane) { warp.pc[lane] = warp[instruction.operand][lane]; });
    case Instruction::Exit:
      warp.live &= ~active;
      // Lanes may have been waiting for these.
      warp.parked = 0;
      return;
    case Instruction::Barrier:
      warp.atBarrier |= active;
      return moveLanes(warp, active, pc);
    case Instruction::Collective:
      return meet(warp, active, pc);
    default:
      return moveLanes(warp, active, instruction.target);
    }
  }

  void meet(Warp &warp, Mask arriving, uint32_t pc) {
    const Instruction &instruction = kernel.code[pc];
    Mask present = arriving | lanesAt(warp, warp.parked, pc), complete = 0;
    forEachLane(present, [&](int lane) {
      auto members = Mask(warp[instruction.operand][lane]);
      if (!(members >> lane & 1))
        throw Fault(fmt::format("divergent warp: thread {} is not in its own mask", warp.firstThread + lane));
      complete |= Mask(!(members & warp.live & ~present)) << lane;
    });
    if (complete)
      instruction.action(warp, complete);
    moveLanes(warp, present & ~complete, pc);
    moveLanes(warp, complete, pc + 1);
    warp.parked = (warp.parked | present) & ~complete;
  }

  const Kernel &kernel;
  const LaunchShape &shape;
  int threads;
  Block block;
  std::vector<Warp> warps;
  int line = 0;
};

} // namespace

void launch(const Kernel &kernel, const LaunchShape &shape, const void *const *arguments, DeviceMemory &memory,
            Counters &counters) {
  ++counters.launches;
  Grid(kernel, shape, arguments, memory, counters).run();
}

} // namespace ptx
