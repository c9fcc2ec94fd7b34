//===- Sort.cpp - Gives the runtime's sort its keys or its comparator -----===//

#include "Library.h"

#include "snug/Kernel/SortKey.h"
#include "snug/Support/Error.h"
#include "snug/Target/CpuLibrary.h"

namespace snug {
namespace {

/// One vector of a line, from element `offset` of a slot.
Ir loadAlongLine(KernelBuilder &k, int slot, Ir offset, int64_t stride, int lanes, Ir mask) {
  DType type = k.kernel.slots[slot].type;
  Ir address = k.elementAt(k.slot(slot), type, offset);
  if (stride == 1)
    return k.load(address, type, lanes, mask);
  llvm::Type *stored = k.scalars.memoryTypeOf(type, lanes);
  Ir addresses = k.elementAt(address, type, k.laneSteps(k.b.getInt64Ty(), lanes, stride));
  return k.scalars.fromMemory(k.b.CreateMaskedGather(stored, addresses, llvm::Align(byteWidth(type)), mask,
                                                     llvm::Constant::getNullValue(stored)),
                              type);
}

/// Most significant first.
IrValues wordsOf(KernelBuilder &k, ArrayRef<Ir> keys, int lanes) {
  IrValues words;
  for (Ir key : keys) {
    if (key->getType()->getScalarSizeInBits() == 64)
      words.push_back(k.b.CreateTrunc(k.b.CreateLShr(key, 32), k.scalars.typeOf(DType::U32, lanes)));
    words.push_back(k.b.CreateTrunc(key, k.scalars.typeOf(DType::U32, lanes)));
  }
  return words;
}

/// Defines a `KeyFunction` of the runtime. Loads of operands that no key reads are removed as dead code.
Ir keyFunction(KernelBuilder &k, const cpu::SortPlan &plan, const ScalarFunction &keys) {
  llvm::Type *index = k.b.getInt64Ty();
  int lanes = k.isa.vectorBytes() / 4;
  return k.helper(nullptr, {index, index, k.b.getPtrTy(), index}, [&](ArrayRef<Ir> parameters) {
    Ir first = parameters[0], count = parameters[1], destination = parameters[2], wordStride = parameters[3];
    forVectors(k, count, lanes, plan.length % lanes == 0, [&](Ir i, Ir mask) {
      IrValues elements;
      for (int operand = 0; operand < plan.operands; ++operand)
        elements.push_back(loadAlongLine(k, operand, k.plus(first, k.times(i, plan.inner)), plan.inner, lanes, mask));
      for (Ir word : wordsOf(k, k.scalars.call(keys, elements), lanes)) {
        Ir padded = mask ? k.b.CreateSelect(mask, word, llvm::Constant::getAllOnesValue(word->getType())) : word;
        k.store(padded, k.elementAt(destination, DType::U32, i), DType::U32);
        i = k.plus(i, wordStride);
      }
    });
    return nullptr;
  });
}

/// Defines a `Comparator` of the runtime.
Ir comparatorFunction(KernelBuilder &k, const cpu::SortPlan &plan, const ScalarFunction &comparator) {
  return k.helper(k.b.getInt32Ty(), {k.b.getInt64Ty(), k.b.getInt64Ty()}, [&](ArrayRef<Ir> offsets) {
    IrValues elements;
    for (int operand = 0; operand < plan.operands; ++operand)
      for (Ir offset : offsets)
        elements.push_back(loadAlongLine(k, operand, offset, 1, 0, nullptr));
    return k.b.CreateZExt(k.scalars.call(comparator, elements).front(), k.b.getInt32Ty());
  });
}

} // namespace

void emitSort(KernelBuilder &k) {
  cpu::SortPlan plan = planSort(k.kernel);
  if (plan.length > UINT32_MAX)
    throw Error(ExitCode::Unsupported, "",
                "cannot sort " + std::to_string(plan.length) + " elements along one dimension: the limit is 2^32 - 1");
  SmallVector<int64_t> widths;
  for (const Slot &slot : ArrayRef(k.kernel.slots).take_front(plan.operands))
    widths.push_back(byteWidth(slot.type));
  const ScalarFunction &comparator = std::get<SortKernel>(k.kernel.body).comparator;
  std::optional<ScalarFunction> keys = sortKeysOf(comparator);
  Ir none = llvm::ConstantPointerNull::get(k.b.getPtrTy());
  k.callRuntime("snug_sort", nullptr,
                {k.launch(), embedPlan(k, plan), embedWords(k, widths), keys ? keyFunction(k, plan, *keys) : none,
                 keys ? none : comparatorFunction(k, plan, comparator)});
}

} // namespace snug
