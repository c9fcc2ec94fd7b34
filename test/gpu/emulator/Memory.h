//===- Memory.h - Device memory that checks every access ------------------===//
//
// Each allocation and variable is a `Region`, far from all others in the address
// space, so an access that strays from one never lands in the next. Beside its
// bytes a region records who last wrote and read them, and when. That finds
// reads of what was never written, and races, whatever order the threads ran in.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Syntax.h"

#include <cstdlib>
#include <map>
#include <memory>

namespace ptx {

constexpr int kWarpSize = 32;

/// Advances at each launch, block and barrier. 0 is "never".
using Time = uint32_t;

/// A thread, and the moments up to which all that other threads did is visible to it.
struct Accessor {
  uint16_t thread = 0;
  Time now = 0, launchStart = 0, blockStart = 0, blockBarrier = 0, warpBarrier = 0;
  /// Atomic, volatile and relaxed accesses are meant to race.
  bool strong = false;
};

class Region {
public:
  Region(std::string name, Space space, uint64_t size);

  const std::string name;
  const Space space;
  const uint64_t size;

  /// Accesses by a thread, which must be aligned to their size.
  void read(uint64_t offset, void *to, uint64_t bytes, const Accessor &by);
  void write(uint64_t offset, const void *from, uint64_t bytes, const Accessor &by);

  /// Accesses between launches.
  void download(uint64_t offset, void *to, uint64_t bytes);
  void upload(uint64_t offset, const void *from, uint64_t bytes, Time now);
  /// What was never written stays so in the copy.
  void copyFrom(Region &source, uint64_t sourceOffset, uint64_t offset, uint64_t bytes, Time now);

private:
  struct Cell {
    Time writeTime, readTime;
    uint16_t writer, reader;
  };
  struct Free {
    void operator()(void *pointer) const { std::free(pointer); }
  };
  struct Cells {
    Cell *first, *last;
    Cell *begin() const { return first; }
    Cell *end() const { return last; }
  };

  void checkBounds(const char *verb, uint64_t offset, uint64_t bytes) const;
  Cells cellsAt(uint64_t offset, uint64_t bytes);
  void refine(int shift);
  Time validSince(const Accessor &by) const;
  bool isUnordered(Time time, uint16_t thread, const Accessor &by) const;
  [[noreturn]] void fail(std::string_view what, uint64_t offset, uint64_t bytes) const;

  std::unique_ptr<uint8_t[], Free> data;
  /// Null for a region too large to record.
  std::unique_ptr<Cell[], Free> cells;
  /// A cell covers 2^cellShift bytes: a word, until a narrower access comes.
  int cellShift = 2;
};

/// An address is a region's number above an offset of this many bits.
constexpr int kGlobalOffsetBits = 40;
/// Shared, local and parameter addresses must fit 32 bits.
constexpr int kWindowOffsetBits = 20;
/// Where they lie among generic addresses.
constexpr uint64_t kWindowBase = uint64_t(1) << kGlobalOffsetBits;

struct Owner {
  int device = 0;
  uint64_t context = 0;
};

/// Global memory. Its addresses mean nothing to the host, which crashes if it follows one.
class DeviceMemory {
public:
  uint64_t allocate(std::string name, uint64_t bytes, Owner owner);
  void release(uint64_t address);
  void releaseAllOf(uint64_t context);
  bool isAllocated(uint64_t address) const;
  Owner ownerOf(uint64_t address) const;
  Region &regionAt(uint64_t address);
  static uint64_t offsetOf(uint64_t address) { return address & (kWindowBase - 1); }

  uint64_t &usedBytes(int device) { return used[device]; }
  uint64_t allocationCount() const;
  Time tick() { return ++clock; }

  /// While this lasts, only one context's memory can be reached, as by a kernel.
  struct Confinement {
    Confinement(DeviceMemory &memory, uint64_t context) : memory(memory) { memory.confinedTo = context; }
    ~Confinement() { memory.confinedTo = 0; }
    DeviceMemory &memory;
  };

  /// What kernels have set for a graph's conditional nodes, by handle.
  std::map<uint64_t, uint32_t> conditions;

private:
  struct Allocation {
    std::unique_ptr<Region> region;
    Owner owner;
  };
  std::vector<Allocation> allocations;
  std::map<int, uint64_t> used;
  uint64_t confinedTo = 0;
  Time clock = 0;
};

} // namespace ptx
