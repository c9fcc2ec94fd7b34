//===- MemoryOps.cpp - Loads, stores, atomics and asynchronous copies -----===//

#include "Decoder.h"
#include "Floats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace ptx {

namespace {

using Bits = uint64_t;
constexpr size_t kWidestAccess = 32;

bool isWindow(Space space) { return space == Space::Shared || space == Space::Local || space == Space::Param; }

std::pair<Region *, uint64_t> locate(Warp &warp, int lane, Space space, uint64_t address) {
  Block &block = warp.block;
  bool isGenericWindow = space == Space::Generic && address >> kGlobalOffsetBits == 1;
  if (!isWindow(space) && !isGenericWindow)
    return {&block.memory.regionAt(address), DeviceMemory::offsetOf(address)};
  uint64_t number = ((isGenericWindow ? address - kWindowBase : address) >> kWindowOffsetBits) - 1;
  if (number < block.variables.size()) {
    std::deque<Region> &copies = block.variables[number];
    Region &region = copies[copies[0].space == Space::Local ? warp.firstThread + lane : 0];
    if (isGenericWindow || (space == Space::Shared) == (region.space == Space::Shared))
      return {&region, address & ((uint64_t(1) << kWindowOffsetBits) - 1)};
  }
  throw Fault(fmt::format("out-of-bounds access: {:#x} is in no variable of its state space", address));
}

/// Calls `access(region, offset, accessor)`, and adds the thread to any fault.
template <typename F> void withRegion(Warp &warp, int lane, Space space, uint64_t address, bool strong, F access) {
  Accessor by = warp.block.clock;
  by.thread = warp.firstThread + lane;
  by.warpBarrier = warp.lastBarrier;
  by.strong = strong;
  try {
    auto [region, offset] = locate(warp, lane, space, address);
    access(*region, offset, by);
  } catch (const Fault &fault) {
    throw Fault(fmt::format("thread {}: {}", by.thread, fault.what()));
  }
}

void store(Warp &warp, int lane, Space space, uint64_t address, const void *from, uint64_t bytes, bool strong = false) {
  withRegion(warp, lane, space, address, strong, [&](Region &region, uint64_t offset, const Accessor &by) {
    region.write(offset, from, bytes, by);
    warp.block.counters.globalBytesWritten += region.space == Space::Global ? bytes : 0;
  });
}

/// What the loads, stores and atomics have in common.
struct Access {
  explicit Access(Decoder &decoder)
      : space(takeSpace(decoder)), type(decoder.takeType()), count(1 << (decoder.takeOneOf({"v2", "v4", "v8"}) + 1)),
        strong(decoder.takeOneOf({"volatile", "relaxed", "acquire", "release", "acq_rel"}) >= 0) {
    decoder.takeOneOf({"cta", "gpu", "sys"});
    // Hints to the caches.
    decoder.take("nc");
    decoder.takeOneOf({"weak", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
    decoder.takeOneOf({"L1::evict_first", "L1::evict_last", "L1::no_allocate"});
    decoder.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
    if (bytes() == 0 || bytes() > kWidestAccess)
      decoder.fail();
    decoder.requireSm(bytes() == kWidestAccess ? 100 : 0);
  }

  std::vector<Reg> regs(Decoder &decoder, size_t index) const {
    std::vector<Reg> list = decoder.regs(index, type);
    if (list.size() != count)
      decoder.fail("the wrong number of elements for");
    return list;
  }
  size_t bytes() const { return count * type.bytes(); }

  Space space;
  Type type;
  size_t count;
  bool strong;
};

/// With room to move a whole register at any element.
using Buffer = std::array<uint8_t, kWidestAccess + sizeof(Bits)>;

Bits elementAt(const Buffer &buffer, size_t index, Type type) {
  Bits bits;
  std::memcpy(&bits, &buffer[index * type.bytes()], sizeof(Bits));
  return type.extend(bits);
}

/// LLVM widens aligned loads over elements that it never uses. Those lie in the same page, so a GPU does not mind.
Action decodePartialLoad(Decoder &decoder, const Access &access, std::vector<uint64_t> used) {
  return [=, results = access.regs(decoder, 0), address = decoder.address(1)](Warp &warp, Mask mask) {
    countAccess(warp, mask, access.space, address, access.bytes());
    Buffer buffer = {};
    uint64_t bytes = access.type.bytes();
    forEachLane(mask, [&](int lane) {
      uint64_t start = address.of(warp, lane);
      if (start % access.bytes() != 0)
        throw Fault(fmt::format("thread {}: misaligned read: {} bytes", warp.firstThread + lane, access.bytes()));
      for (size_t i = 0; i < access.count; ++i)
        if (used[i] > 0) {
          load(warp, lane, access.space, start + i * bytes, buffer.data(), used[i], access.strong);
          warp[results[i]][lane] = elementAt(buffer, 0, access.type);
        }
    });
  };
}

Action decodeLoad(Decoder &decoder) {
  Access access(decoder);
  // LLVM starts its swap of a narrow element with a plain load of the whole word.
  access.strong |= decoder.isSwapAddress(1);
  std::vector<uint64_t> used = decoder.bytesRead(0, access.type);
  if (uint64_t bytes = std::accumulate(used.begin(), used.end(), uint64_t(0)); bytes > 0 && bytes < access.bytes())
    return decodePartialLoad(decoder, access, used);
  return [access, results = access.regs(decoder, 0), address = decoder.address(1)](Warp &warp, Mask mask) {
    countAccess(warp, mask, access.space, address, access.bytes());
    Buffer buffer = {};
    forEachLane(mask, [&](int lane) {
      load(warp, lane, access.space, address.of(warp, lane), buffer.data(), access.bytes(), access.strong);
      for (size_t i = 0; i < access.count; ++i)
        warp[results[i]][lane] = elementAt(buffer, i, access.type);
    });
  };
}

Action decodeStore(Decoder &decoder) {
  Access access(decoder);
  return [access, address = decoder.address(0), values = access.regs(decoder, 1)](Warp &warp, Mask mask) {
    countAccess(warp, mask, access.space, address, access.bytes());
    Buffer buffer;
    forEachLane(mask, [&](int lane) {
      for (size_t i = 0; i < access.count; ++i)
        std::memcpy(&buffer[i * access.type.bytes()], &warp[values[i]][lane], sizeof(Bits));
      store(warp, lane, access.space, address.of(warp, lane), buffer.data(), access.bytes(), access.strong);
    });
  };
}

enum class AtomicOp : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, CompareAndSwap, Increment };

Bits addFloats(Type type, Bits a, Bits b, bool flushes) {
  Bits result = 0;
  auto adjust = [&](double value) { return flushes ? flushSubnormal(type, value) : value; };
  for (int shift = 0; shift < type.bits * type.elements; shift += type.bits) {
    double sum = adjust(decodeFloatBits(type, a >> shift)) + adjust(decodeFloatBits(type, b >> shift));
    result |= encodeFloat(type, adjust(sum)) << shift;
  }
  return result;
}

Bits combine(AtomicOp op, const Access &access, Bits old, Bits b, Bits c) {
  Type type = access.type;
  bool isLess = type.isSigned() ? int64_t(old) < int64_t(b) : old < b;
  switch (op) {
  case AtomicOp::Add:
    // In global memory the f32 addition flushes subnormals.
    return type.isFloat() ? addFloats(type, old, b, type.bits == 32 && access.space != Space::Shared) : old + b;
  case AtomicOp::Min:
    return isLess ? old : b;
  case AtomicOp::Max:
    return isLess ? b : old;
  case AtomicOp::And:
    return old & b;
  case AtomicOp::Or:
    return old | b;
  case AtomicOp::Xor:
    return old ^ b;
  case AtomicOp::Exchange:
    return b;
  case AtomicOp::CompareAndSwap:
    return old == b ? c : old;
  case AtomicOp::Increment:
    return isLess ? old + 1 : 0;
  }
  return old;
}

Action decodeAtomic(Decoder &decoder) {
  Access access(decoder);
  int position = decoder.takeOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc"});
  auto op = AtomicOp(position);
  if (position < 0 || (access.type.isFloat() && op != AtomicOp::Add))
    decoder.fail();
  decoder.take("noftz");
  decoder.requireSm(access.count > 1 || access.type.kind == Type::BFloat ? 90 : 0);
  size_t first = decoder.opcode == "atom";
  std::vector<Reg> results = first ? access.regs(decoder, 0) : std::vector<Reg>(access.count, kSink);
  std::vector<Reg> values = access.regs(decoder, first + 1);
  Reg swapped = op == AtomicOp::CompareAndSwap ? decoder.reg(first + 2) : kSink;
  return [=, address = decoder.address(first)](Warp &warp, Mask mask) {
    countAccess(warp, mask, access.space, address, access.bytes());
    Buffer before = {}, after;
    forEachLane(mask, [&](int lane) {
      uint64_t place = address.of(warp, lane);
      load(warp, lane, access.space, place, before.data(), access.bytes(), true);
      for (size_t i = 0; i < access.count; ++i) {
        Bits old = elementAt(before, i, access.type);
        Bits result = combine(op, access, old, access.type.extend(warp[values[i]][lane]), warp[swapped][lane]);
        std::memcpy(&after[i * access.type.bytes()], &result, sizeof(Bits));
        warp[results[i]][lane] = old;
      }
      store(warp, lane, access.space, place, after.data(), access.bytes(), true);
    });
  };
}

Action decodeAddressConversion(Decoder &decoder) {
  uint64_t base = isWindow(takeSpace(decoder)) ? kWindowBase : 0;
  uint64_t shift = decoder.take("to") ? -base : base;
  return decoder.lanewise(1, decoder.takeType(), [=](Bits a, Bits, Bits, Bits) { return a + shift; });
}

Action completeCopies(uint64_t youngestAge) {
  return [=](Warp &warp, Mask mask) {
    forEachLane(mask, [&](int lane) {
      std::erase_if(warp.pendingCopies[lane], [&](const PendingCopy &copy) {
        if (copy.age >= youngestAge)
          store(warp, lane, Space::Shared, copy.destination, copy.data.data(), copy.bytes);
        return copy.age >= youngestAge;
      });
    });
  };
}

Action decodeAsyncCopy(Decoder &decoder) {
  decoder.requireSm(80);
  if (decoder.take("wait_all"))
    return completeCopies(0);
  if (decoder.take("wait_group"))
    return completeCopies(decoder.immediate(0) + 1);
  if (decoder.take("commit_group"))
    return [](Warp &warp, Mask mask) {
      forEachLane(mask, [&](int lane) {
        for (PendingCopy &copy : warp.pendingCopies[lane])
          ++copy.age;
      });
    };
  decoder.takeOneOf({"ca", "cg"});
  decoder.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  uint64_t bytes = decoder.immediate(2);
  if (!decoder.take("global") || takeSpace(decoder) != Space::Shared || bytes > sizeof(PendingCopy::data))
    decoder.fail();
  Reg sourceBytes = decoder.operandCount() > 3 ? decoder.reg(3) : decoder.constant(bytes);
  return [=, to = decoder.address(0), from = decoder.address(1)](Warp &warp, Mask mask) {
    countAccess(warp, mask, Space::Global, from, bytes);
    countAccess(warp, mask, Space::Shared, to, bytes);
    forEachLane(mask, [&](int lane) {
      PendingCopy copy{.destination = to.of(warp, lane), .bytes = bytes};
      uint64_t wanted = std::min<uint64_t>(uint32_t(warp[sourceBytes][lane]), bytes);
      // What is not read is filled with zeros.
      for (uint64_t done = 0, step = wanted & -wanted; done < wanted; done += step)
        load(warp, lane, Space::Global, from.of(warp, lane) + done, &copy.data[done], step);
      warp.pendingCopies[lane].push_back(copy);
    });
  };
}

} // namespace

Space takeSpace(Decoder &decoder) {
  constexpr Space kSpaces[] = {Space::Generic, Space::Global, Space::Const, Space::Shared,
                               Space::Shared,  Space::Local,  Space::Param};
  if (decoder.take("param::entry") || decoder.take("param::func"))
    return Space::Param;
  return kSpaces[decoder.takeOneOf({"global", "const", "shared", "shared::cta", "local", "param"}) + 1];
}

void load(Warp &warp, int lane, Space space, uint64_t address, void *to, uint64_t bytes, bool strong) {
  withRegion(warp, lane, space, address, strong, [&](Region &region, uint64_t offset, const Accessor &by) {
    region.read(offset, to, bytes, by);
    warp.block.counters.globalBytesRead += region.space == Space::Global ? bytes : 0;
  });
}

Action decodeMemory(Decoder &decoder) {
  std::string_view opcode = decoder.opcode;
  if (opcode == "ld" || opcode == "ldu")
    return decodeLoad(decoder);
  if (opcode == "st")
    return decodeStore(decoder);
  if (opcode == "atom" || opcode == "red")
    return decodeAtomic(decoder);
  if (opcode == "cvta")
    return decodeAddressConversion(decoder);
  if (opcode == "cp" && decoder.take("async"))
    return decodeAsyncCopy(decoder);
  if (opcode != "membar" && opcode != "fence")
    return nullptr;
  // Accesses already take effect in order.
  decoder.takeOneOf({"sc", "acq_rel", "acquire", "release"});
  decoder.takeOneOf({"cta", "gl", "gpu", "sys"});
  return [](Warp &, Mask) {};
}

} // namespace ptx
