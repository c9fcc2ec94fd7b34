//===- Machine.h - Decoded kernels and the state they run in --------------===//
//
// An instruction is a closure over the numbers of its registers, applied to the
// active lanes of a warp. Immediates, addresses of variables and special
// registers are registers too. A register's bits above its width mean nothing,
// so whoever reads it truncates.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Memory.h"

#include <array>
#include <bit>
#include <deque>
#include <functional>
#include <map>

namespace ptx {

using Mask = uint32_t;
using Reg = uint32_t;
using Lanes = std::array<uint64_t, kWarpSize>;
using Dim3 = std::array<uint32_t, 3>;

constexpr Mask kAllLanes = ~Mask(0);
/// What undefined registers hold: a NaN as any float, and far out of bounds as any index.
constexpr uint64_t kGarbage = 0x7ffd7ffd7ffd7ffd;

/// The first registers of every kernel.
enum SpecialRegister : Reg {
  kTid = 0,
  kNtid = 3,
  kCtaid = 6,
  kNctaid = 9,
  kLaneId = 12,
  kWarpId,
  kCarry,
  kSink,
  kFirstFree
};

template <typename Body> void forEachLane(Mask mask, Body body) {
  for (; mask; mask &= mask - 1)
    body(std::countr_zero(mask));
}

struct Counters {
  uint64_t launches = 0, warpInstructions = 0;
  uint64_t globalBytesRead = 0, globalBytesWritten = 0;
  /// Distinct 32-byte sectors for each warp's access, summed: a 32nd of the bytes if all are coalesced.
  uint64_t globalSectors = 0;
  /// Turns of shared memory: those that any layout needs, and the others.
  uint64_t sharedPhases = 0, bankConflicts = 0;
};

/// A shared, local or parameter variable. Variable i lies at (i + 1) << kWindowOffsetBits.
struct Variable {
  std::string name;
  /// `Const` for a kernel's parameter, `Local` for a call's.
  Space space;
  /// 0 for dynamic shared memory.
  uint64_t bytes;
};

/// What the threads of the running block share.
struct Block {
  DeviceMemory &memory;
  Counters &counters;
  /// For each variable one region, or one for each thread if it is local.
  std::vector<std::deque<Region>> variables;
  /// Lacks the fields that differ between threads.
  Accessor clock;
};

/// A `cp.async`, which takes effect only when its thread waits for it.
struct PendingCopy {
  uint64_t destination, bytes;
  std::array<uint8_t, 16> data;
  /// How many groups the thread has committed since it was issued.
  uint64_t age;
};

struct Warp {
  Block &block;
  int firstThread = 0;
  std::vector<Lanes> registers;
  std::array<uint32_t, kWarpSize> pc = {};
  /// Lanes that have not exited; of those, the ones waiting for other lanes, and for the block.
  Mask live = 0, parked = 0, atBarrier = 0;
  Time lastBarrier = 0;
  std::array<std::vector<PendingCopy>, kWarpSize> pendingCopies;

  Lanes &operator[](Reg reg) { return registers[reg]; }
};

using Action = std::function<void(Warp &, Mask)>;

struct Instruction {
  enum Flow : uint8_t {
    Next,
    Branch,     ///< To `target`.
    Return,     ///< To the place that each lane holds in `operand`.
    Exit,       ///< Ends the lanes.
    Collective, ///< Waits for the lanes named in `operand`, then acts.
    Barrier,    ///< Waits for the block. Acts, if at all, once `operand` holds the count of `vote`.
  };
  Action action;
  Flow flow = Next;
  bool isGuarded = false, guardValue = true;
  Reg guard = 0, operand = 0, vote = 0;
  uint32_t target = 0;
  int line = 0;
};

/// An entry with its own copy of each function that it calls.
struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  Reg registerCount = kFirstFree;
  std::map<uint64_t, Reg> constants;
  /// The parameters come first.
  std::vector<Variable> variables;
  size_t parameterCount = 0;
  uint64_t maxThreads = 0, requiredThreads = 0;

  uint64_t staticSharedBytes() const;
};

struct Module {
  int sm = 0;
  std::map<std::string, Kernel> kernels;
  /// The addresses of `.global` and `.const` variables.
  std::map<std::string, uint64_t> globals;
};

/// Throws `Fault` unless it knows every instruction.
Module loadModule(std::string_view text, DeviceMemory &memory, Owner owner);

struct LaunchShape {
  Dim3 grid, block;
  uint64_t dynamicSharedBytes = 0;
};

/// Runs the blocks one after another. Throws `Fault`, naming the line and the thread.
void launch(const Kernel &kernel, const LaunchShape &shape, const void *const *arguments, DeviceMemory &memory,
            Counters &counters);

} // namespace ptx
