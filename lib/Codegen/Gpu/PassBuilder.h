//===- PassBuilder.h - The slots, shared memory and thread numbers of one pass -===//

#pragma once

#include "DeviceBuilder.h"
#include "LaunchPlan.h"

namespace snug {

/// An array in global or shared memory.
struct Memory {
  Ir base = nullptr;
  DType type = DType::F32;
  /// Whether it starts at a multiple of the widest access.
  bool aligned = true;
  SlotUse use = SlotUse::Written;
  /// Of a slot; 0 for shared memory.
  int64_t elements = 0;
};

inline bool startsAligned(const Slot &slot) { return slot.elements * byteWidth(slot.type) >= kAlignedBufferBytes; }

class PassBuilder : public DeviceBuilder {
public:
  /// `parameters` has one value for each slot, then the round if there are several.
  PassBuilder(llvm::IRBuilder<> &builder, const Target &target, const GpuPass &pass, ArrayRef<SlotUse> uses,
              ArrayRef<Ir> parameters, Ir blockNumber);

  /// Takes the next `elements` of shared memory.
  Memory takeShared(DType type, int64_t elements);
  /// Lets later arrays lie over those that were taken after `sharedInUse` gave `mark`.
  void releaseShared(int64_t mark = 0) { sharedUsed = mark; }
  int64_t sharedInUse() const { return sharedUsed; }

  Ir addressOf(const Memory &memory, Ir element);
  /// `element` must be a multiple of the largest power of two that divides `count`.
  IrValues loadRun(const Memory &memory, Ir element, int count);
  void storeRun(const Memory &memory, Ir element, ArrayRef<Ir> values);
  Ir load(const Memory &memory, Ir element) { return loadRun(memory, element, 1)[0]; }
  void store(const Memory &memory, Ir element, Ir value) { storeRun(memory, element, {value}); }
  /// The same element of several arrays.
  IrValues loadEach(ArrayRef<Memory> arrays, Ir element);
  void storeEach(ArrayRef<Memory> arrays, Ir element, ArrayRef<Ir> values);

  Index zero() const { return index(int64_t(0)); }
  Index lane() const { return thread % kWarpSize; }
  Index warp() const { return thread / kWarpSize; }
  Index globalThread() const { return block * pass.block + thread; }
  /// Whether `number` is below `limit`, given that it is below `bound`.
  Ir isBelow(Index number, int64_t limit, int64_t bound) { return bound <= limit ? b.getTrue() : number < limit; }

  const GpuPass &pass;
  std::vector<Memory> slots;
  Index thread, block, round;

private:
  int64_t sharedUsed = 0;
};

void emitPass(PassBuilder &p, const LoopPass &pass);
void emitPass(PassBuilder &p, const TransposePass &pass);
void emitPass(PassBuilder &p, const ContractionPass &pass);
void emitPass(PassBuilder &p, const ChainPass &pass);
void emitPass(PassBuilder &p, const SortPass &pass);
void emitPass(PassBuilder &p, const ScanPass &pass);
void emitPass(PassBuilder &p, const FftPass &pass);
void emitPass(PassBuilder &p, const SolvePass &pass);
void emitPass(PassBuilder &p, const CholeskyPass &pass);

} // namespace snug
