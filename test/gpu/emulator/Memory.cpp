//===- Memory.cpp - Device memory that checks every access ----------------===//

#include "Memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

namespace ptx {

namespace {
/// The record takes up to twelve times the bytes it describes, so larger regions get only their bounds checked.
constexpr uint64_t kLargestRecordedRegion = uint64_t(256) << 20;
/// Allocations are numbered from here, which makes their addresses non-canonical on the host.
constexpr uint64_t kFirstAllocation = uint64_t(1) << 20;
constexpr uint64_t kWordBytes = 4;

// Flags on a thread's number in a cell.
constexpr uint16_t kThreadMask = 0x3ff;
constexpr uint16_t kSeveralLanes = 0x400;
constexpr uint16_t kSeveralWarps = 0x800;
constexpr uint16_t kStrong = 0x1000;

uint64_t numberOf(uint64_t address) { return (address >> kGlobalOffsetBits) - kFirstAllocation; }
uint64_t wholeWords(uint64_t bytes) { return (bytes + kWordBytes - 1) / kWordBytes * kWordBytes; }
bool inSameWarp(uint16_t a, uint16_t b) { return (a & kThreadMask) / kWarpSize == (b & kThreadMask) / kWarpSize; }

template <typename T> T *allocateZeroed(uint64_t count) {
  if (void *memory = std::calloc(count + 1, sizeof(T)))
    return static_cast<T *>(memory);
  throw std::bad_alloc();
}
} // namespace

Region::Region(std::string name, Space space, uint64_t size)
    : name(std::move(name)), space(space), size(size), data(allocateZeroed<uint8_t>(wholeWords(size))) {
  if (size <= kLargestRecordedRegion)
    cells.reset(allocateZeroed<Cell>(wholeWords(size) >> cellShift));
}

void Region::fail(std::string_view what, uint64_t offset, uint64_t bytes) const {
  throw Fault(fmt::format("{}: {} bytes at offset {} of {}, which has {}", what, bytes, offset, name, size));
}

void Region::checkBounds(const char *verb, uint64_t offset, uint64_t bytes) const {
  if (offset > size || bytes > size - offset)
    fail(fmt::format("out-of-bounds {}", verb), offset, bytes);
}

void Region::refine(int shift) {
  uint64_t count = wholeWords(size) >> shift;
  std::unique_ptr<Cell[], Free> finer(allocateZeroed<Cell>(count));
  for (uint64_t i = 0; i < count; ++i)
    if (const Cell &coarse = cells[i >> (cellShift - shift)]; coarse.writeTime)
      finer[i] = coarse;
  cells = std::move(finer);
  cellShift = shift;
}

Region::Cells Region::cellsAt(uint64_t offset, uint64_t bytes) {
  if (!cells)
    return {};
  if (int shift = std::countr_zero(offset | bytes); shift < cellShift)
    refine(shift);
  return {&cells[offset >> cellShift], &cells[(offset + bytes) >> cellShift]};
}

Time Region::validSince(const Accessor &by) const {
  return space == Space::Shared || space == Space::Local ? by.blockStart : 1;
}

bool Region::isUnordered(Time time, uint16_t thread, const Accessor &by) const {
  if (time < by.blockStart)
    return space == Space::Global && time >= by.launchStart;
  if (space == Space::Local || time < by.blockBarrier || (thread & ~kStrong) == by.thread)
    return false;
  return (thread & kSeveralWarps) || !inSameWarp(thread, by.thread) || time >= by.warpBarrier;
}

void Region::read(uint64_t offset, void *to, uint64_t bytes, const Accessor &by) {
  checkBounds("read", offset, bytes);
  if (offset & (bytes - 1))
    fail("misaligned read", offset, bytes);
  std::memcpy(to, &data[offset], bytes);
  bool someWritten = !cells, allWritten = true;
  for (Cell &cell : cellsAt(offset, bytes)) {
    bool written = cell.writeTime >= validSince(by);
    someWritten |= written;
    allWritten &= written;
    if (by.strong)
      continue;
    // A compare-and-swap loop starts with a plain load of what others are swapping.
    if (!(cell.writer & kStrong) && isUnordered(cell.writeTime, cell.writer, by))
      fail("race: read of what another thread writes", offset, bytes);
    if (!isUnordered(cell.readTime, cell.reader, by)) {
      cell.reader = by.thread;
      cell.readTime = by.now;
    } else if (cell.readTime >= by.blockStart) {
      cell.reader |= inSameWarp(cell.reader, by.thread) ? kSeveralLanes : kSeveralWarps;
      cell.readTime = by.now;
    }
  }
  if (!(by.strong ? someWritten : allWritten))
    fail("uninitialised read", offset, bytes);
}

void Region::write(uint64_t offset, const void *from, uint64_t bytes, const Accessor &by) {
  checkBounds("write", offset, bytes);
  if (offset & (bytes - 1))
    fail("misaligned write", offset, bytes);
  if (space == Space::Const)
    fail("write to read-only memory", offset, bytes);
  // Threads may all write one value, as they do a flag.
  bool changes = std::memcmp(&data[offset], from, bytes) != 0;
  for (Cell &cell : cellsAt(offset, bytes)) {
    if (changes && !(by.strong && (cell.writer & kStrong)) && isUnordered(cell.writeTime, cell.writer, by))
      fail("race: write of what another thread writes", offset, bytes);
    if (changes && !by.strong && isUnordered(cell.readTime, cell.reader, by))
      fail("race: write of what another thread reads", offset, bytes);
    cell.writer = by.thread | (by.strong ? kStrong : 0);
    cell.writeTime = by.now;
  }
  std::memcpy(&data[offset], from, bytes);
}

void Region::download(uint64_t offset, void *to, uint64_t bytes) {
  checkBounds("copy", offset, bytes);
  for (const Cell &cell : cellsAt(offset, bytes))
    if (!cell.writeTime)
      fail("uninitialised copy to the host", uint64_t(&cell - cells.get()) << cellShift, uint64_t(1) << cellShift);
  std::memcpy(to, &data[offset], bytes);
}

void Region::upload(uint64_t offset, const void *from, uint64_t bytes, Time now) {
  checkBounds("copy", offset, bytes);
  for (Cell &cell : cellsAt(offset, bytes))
    cell.writeTime = now;
  std::memcpy(&data[offset], from, bytes);
}

void Region::copyFrom(Region &source, uint64_t sourceOffset, uint64_t offset, uint64_t bytes, Time now) {
  source.checkBounds("copy", sourceOffset, bytes);
  checkBounds("copy", offset, bytes);
  if (&source == this && sourceOffset != offset && sourceOffset < offset + bytes && offset < sourceOffset + bytes)
    fail("overlapping copy", offset, bytes);
  source.cellsAt(sourceOffset, bytes);
  if (cells && source.cellShift < cellShift)
    refine(source.cellShift);
  for (Cell &cell : cellsAt(offset, bytes)) {
    uint64_t from = (uint64_t(&cell - cells.get()) << cellShift) - offset + sourceOffset;
    cell.writeTime = !source.cells || source.cells[from >> source.cellShift].writeTime ? now : 0;
  }
  std::memmove(&data[offset], &source.data[sourceOffset], bytes);
}

uint64_t DeviceMemory::allocate(std::string name, uint64_t bytes, Owner owner) {
  allocations.push_back({std::make_unique<Region>(std::move(name), Space::Global, bytes), owner});
  used[owner.device] += bytes;
  return (kFirstAllocation + allocations.size() - 1) << kGlobalOffsetBits;
}

void DeviceMemory::release(uint64_t address) {
  if (offsetOf(address) != 0 || !isAllocated(address))
    throw Fault(fmt::format("{:#x} is not the start of an allocation", address));
  Allocation &allocation = allocations[numberOf(address)];
  used[allocation.owner.device] -= allocation.region->size;
  allocation.region.reset();
}

void DeviceMemory::releaseAllOf(uint64_t context) {
  for (uint64_t number = 0; number < allocations.size(); ++number)
    if (allocations[number].region && allocations[number].owner.context == context)
      release((kFirstAllocation + number) << kGlobalOffsetBits);
}

bool DeviceMemory::isAllocated(uint64_t address) const {
  return numberOf(address) < allocations.size() && allocations[numberOf(address)].region;
}

Owner DeviceMemory::ownerOf(uint64_t address) const { return allocations[numberOf(address)].owner; }

uint64_t DeviceMemory::allocationCount() const {
  return std::ranges::count_if(allocations, [](const Allocation &allocation) { return bool(allocation.region); });
}

Region &DeviceMemory::regionAt(uint64_t address) {
  if (!isAllocated(address))
    throw Fault(fmt::format("out-of-bounds access: {:#x} is in no allocation", address));
  const Allocation &allocation = allocations[numberOf(address)];
  if (confinedTo && allocation.owner.context != confinedTo)
    throw Fault(fmt::format("{:#x} belongs to another context", address));
  return *allocation.region;
}

} // namespace ptx
