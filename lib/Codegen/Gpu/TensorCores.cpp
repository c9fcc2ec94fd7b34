//===- TensorCores.cpp - Fragments from shared memory, and their products -===//

#include "TensorCores.h"

#include <fmt/format.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace snug {

/// "{$2, $3}"
static std::string operandList(size_t first, size_t count) {
  std::string text = "{";
  for (size_t number = first; number < first + count; ++number)
    text += fmt::format("{}${}", number == first ? "" : ", ", number);
  return text + "}";
}

IrValues TensorCores::readSquares(const Memory &memory, Index element, int count, bool transposes) {
  llvm::Type *word = p.ir().getInt32Ty();
  return p.assembly(fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [${}];", count,
                                transposes ? ".trans" : "", operandList(0, count), count),
                    SmallVector<llvm::Type *, 4>(count, word),
                    {p.ir().CreatePtrToInt(p.addressOf(memory, element), word)});
}

Ir TensorCores::rounded(Ir value) {
  return p.ir().CreateIntrinsic(llvm::Intrinsic::nvvm_f2tf32_rna, {p.ir().CreateBitCast(value, p.ir().getFloatTy())});
}

/// A register for each piece of 8 lines by half the terms, in the order in which `mma` takes them: for rows all
/// `eighths` of the first half and then of the second, for columns both halves of each eighth.
IrValues TensorCores::read(const Slab &slab, Index line, Index term, int eighths, bool isRows) {
  auto place = [&](Index across, Index deep) {
    return slab.termsAreMinor ? across * slab.pitch + deep : deep * slab.pitch + across;
  };
  auto linesBefore = [&](auto piece) { return (isRows ? piece % eighths : piece / 2) * 8; };
  auto termsBefore = [&](auto piece) { return term + (isRows ? piece / eighths : piece % 2) * (terms() / 2); };
  if (isHalf(unit) || (unit != ProductUnit::MmaF64 && slab.termsAreMinor)) {
    Index piece = p.lane() / 8 % (2 * eighths);
    Index first = place(line + linesBefore(piece), termsBefore(piece));
    return readSquares(slab.memory, first + p.lane() % 8 * slab.pitch, 2 * eighths, !slab.termsAreMinor);
  }
  IrValues pieces;
  for (int piece = 0; piece < 2 * eighths; ++piece) {
    Ir value = p.load(slab.memory, place(line + p.lane() / 4 + linesBefore(piece), p.lane() % 4 + termsBefore(piece)));
    pieces.push_back(unit == ProductUnit::MmaTf32 ? p.ir().CreateBitCast(value, p.ir().getInt32Ty()) : value);
  }
  return pieces;
}

void TensorCores::multiply(ArrayRef<Ir> rows, ArrayRef<Ir> columns, llvm::MutableArrayRef<Ir> sums) {
  const GpuModel &gpu = gpuModelOf(p.target);
  bool isWide = unit == ProductUnit::MmaF64;
  if (isWide ? gpu.f64MmaRows == 8 : unit == ProductUnit::MmaBytes && !gpu.hasAmpereMma) {
    for (int piece = 0; piece < 4; ++piece)
      mma(fmt::format("m8n8k{}", terms() / 2), rows[piece], columns[piece / 2], sums.slice(piece % 2 * 2, 2));
  } else if (isWide || !gpu.hasAmpereMma) {
    for (int half = 0; half < 2; ++half)
      mma(fmt::format("m16n8k{}", terms() / 2), rows.slice(2 * half, 2), columns[half], sums);
  } else {
    mma(fmt::format("m16n8k{}", terms()), rows, columns, sums);
  }
}

void TensorCores::mma(std::string_view shape, ArrayRef<Ir> a, ArrayRef<Ir> b, llvm::MutableArrayRef<Ir> c) {
  std::string_view sum = unit == ProductUnit::MmaBytes ? "s32" : unit == ProductUnit::MmaF64 ? "f64" : "f32";
  auto factor = [&](DType type) { return unit == ProductUnit::MmaTf32 ? "tf32" : nameOf(type); };
  size_t afterA = c.size() + a.size(), afterB = afterA + b.size();
  std::string text =
      fmt::format("mma.sync.aligned.{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7};", shape, sum, factor(rowType),
                  factor(columnType), operandList(0, c.size()), operandList(c.size(), a.size()),
                  operandList(afterA, b.size()), operandList(afterB, c.size()));
  IrValues operands(a);
  llvm::append_range(operands, b);
  llvm::append_range(operands, c);
  llvm::copy(p.assembly(text, SmallVector<llvm::Type *, 4>(c.size(), c[0]->getType()), operands), c.begin());
}

} // namespace snug
