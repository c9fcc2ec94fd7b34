//===- TensorCores.h - Fragments from shared memory, and their products ---===//
//
// The layouts are those of the PTX manual's section on `mma`. Of a fragment of sums,
// 16 rows by 8 columns, lane l holds columns 2 (l % 4) and the next, of row l / 4 and
// then of the eighth below it.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "PassBuilder.h"

namespace snug {

/// A matrix in shared memory.
struct Slab {
  Memory memory;
  int pitch = 0;
  /// Neighbouring terms of a sum are neighbours in memory.
  bool termsAreMinor = false;
};

class TensorCores {
public:
  static constexpr int kColumns = 8;

  TensorCores(PassBuilder &p, ProductUnit unit, DType rowType, DType columnType)
      : p(p), unit(unit), rowType(rowType), columnType(columnType) {}

  /// Of one fragment of a factor.
  int terms() const { return unit == ProductUnit::MmaBytes ? 32 : isHalf(unit) ? 16 : 8; }

  IrValues readRows(const Slab &slab, Index row, Index term) { return read(slab, row, term, 2, true); }
  /// Two registers for each of one or two fragments.
  IrValues readColumns(const Slab &slab, Index column, Index term, int count) {
    return read(slab, column, term, count, false);
  }
  /// `count` squares of 8 by 8 pairs of bytes. Each group of eight lanes names the lines of one.
  IrValues readSquares(const Memory &memory, Index element, int count, bool transposes);
  /// The bits of an F32, rounded to tf32.
  Ir rounded(Ir value);

  void multiply(ArrayRef<Ir> rows, ArrayRef<Ir> columns, llvm::MutableArrayRef<Ir> sums);

private:
  IrValues read(const Slab &slab, Index line, Index term, int eighths, bool isRows);
  void mma(std::string_view shape, ArrayRef<Ir> a, ArrayRef<Ir> b, llvm::MutableArrayRef<Ir> c);

  PassBuilder &p;
  ProductUnit unit;
  DType rowType, columnType;
};

} // namespace snug
