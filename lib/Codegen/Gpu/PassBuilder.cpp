//===- PassBuilder.cpp - The slots, shared memory and thread numbers of one pass -===//

#include "PassBuilder.h"

#include "snug/Support/Arithmetic.h"
#include "snug/Support/Error.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

namespace snug {

namespace {

bool needsWideIndices(const GpuPass &pass) {
  // Leaves room for counters that run past the end of a partial tile.
  constexpr int64_t kNarrowLimit = int64_t(1) << 30;
  int64_t largest = pass.grid * pass.block;
  for (const Slot &slot : pass.slots)
    largest = std::max(largest, slot.elements);
  if (const auto *loop = std::get_if<LoopPass>(&pass.body))
    largest =
        std::max({largest, pointsOf(loop->kernel.axes, loop->parallel), pointsOf(loop->kernel.axes, loop->serial)});
  if (const auto *contraction = std::get_if<ContractionPass>(&pass.body))
    largest = std::max(largest, pointsOf(contraction->kernel.axes, contraction->rows.terms));
  if (const auto *chain = std::get_if<ChainPass>(&pass.body))
    largest = std::max({largest, chain->kernel.size.rows, chain->kernel.size.columns});
  return largest > kNarrowLimit;
}

/// The elements that each instruction of a run moves.
int widthOf(const Memory &memory, int count) {
  return memory.aligned ? int(std::min<int64_t>(count & -count, kGpuVectorBytes / byteWidth(memory.type))) : 1;
}

} // namespace

PassBuilder::PassBuilder(llvm::IRBuilder<> &builder, const Target &target, const GpuPass &pass, ArrayRef<SlotUse> uses,
                         ArrayRef<Ir> parameters, Ir blockNumber)
    : DeviceBuilder(builder, target, needsWideIndices(pass)), pass(pass) {
  for (auto [slot, use, parameter] : llvm::zip(pass.slots, uses, parameters))
    slots.push_back({parameter, slot.type, startsAligned(slot), use, slot.elements});
  if (parameters.size() > slots.size())
    round = index(parameters.back());
  llvm::CallInst *number = b.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  number->addRangeRetAttr(llvm::ConstantRange(llvm::APInt(32, 0), llvm::APInt(32, pass.block)));
  thread = index(number);
  block = pass.grid == 1 ? zero() : index(blockNumber);
}

Memory PassBuilder::takeShared(DType type, int64_t elements) {
  llvm::Module &module = *b.GetInsertBlock()->getModule();
  constexpr const char *kName = "snug_shared";
  llvm::GlobalVariable *all = module.getNamedGlobal(kName);
  if (!all) {
    all = new llvm::GlobalVariable(module, llvm::ArrayType::get(b.getInt8Ty(), 0), false,
                                   llvm::GlobalValue::ExternalLinkage, nullptr, kName, nullptr,
                                   llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    all->setAlignment(llvm::Align(kGpuVectorBytes));
  }
  int64_t offset = roundUp(sharedUsed, kGpuVectorBytes);
  sharedUsed = offset + elements * byteWidth(type);
  SNUG_CHECK(sharedUsed <= pass.sharedBytes, "a pass takes more shared memory than its schedule says");
  return {b.CreateConstGEP1_64(b.getInt8Ty(), all, offset), type};
}

Ir PassBuilder::addressOf(const Memory &memory, Ir element) {
  return b.CreateInBoundsGEP(memoryTypeOf(memory.type), memory.base, element);
}

IrValues PassBuilder::loadRun(const Memory &memory, Ir element, int count) {
  if (memory.use == SlotUse::Counter)
    return IrValues(count, memory.base);
  int width = widthOf(memory, count);
  Ir first = addressOf(memory, element);
  IrValues values;
  for (int done = 0; done < count; done += width) {
    Ir address = b.CreateConstInBoundsGEP1_64(memoryTypeOf(memory.type), first, done);
    Ir loaded = b.CreateAlignedLoad(memoryTypeOf(memory.type, width > 1 ? width : 0), address,
                                    llvm::Align(width * byteWidth(memory.type)));
    for (int lane = 0; lane < width; ++lane)
      values.push_back(fromMemory(width > 1 ? b.CreateExtractElement(loaded, lane) : loaded, memory.type));
  }
  return values;
}

void PassBuilder::storeRun(const Memory &memory, Ir element, ArrayRef<Ir> values) {
  int width = widthOf(memory, int(values.size()));
  Ir first = addressOf(memory, element);
  for (size_t done = 0; done < values.size(); done += width) {
    Ir packed = width > 1 ? llvm::PoisonValue::get(memoryTypeOf(memory.type, width)) : nullptr;
    for (int lane = 0; lane < width; ++lane) {
      Ir value = toMemory(values[done + lane], memory.type);
      packed = width > 1 ? b.CreateInsertElement(packed, value, lane) : value;
    }
    b.CreateAlignedStore(packed, b.CreateConstInBoundsGEP1_64(memoryTypeOf(memory.type), first, done),
                         llvm::Align(width * byteWidth(memory.type)));
  }
}

IrValues PassBuilder::loadEach(ArrayRef<Memory> arrays, Ir element) {
  IrValues values;
  for (const Memory &array : arrays)
    values.push_back(load(array, element));
  return values;
}

void PassBuilder::storeEach(ArrayRef<Memory> arrays, Ir element, ArrayRef<Ir> values) {
  for (auto [array, value] : llvm::zip_equal(arrays, values))
    store(array, element, value);
}

} // namespace snug
