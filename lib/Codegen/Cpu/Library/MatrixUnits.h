//===- MatrixUnits.h - Chooses the instructions that multiply a product ---===//

#pragma once

#include "snug/Codegen/Cpu/Isa.h"
#include "snug/Target/CpuLibrary.h"

namespace snug {

struct MatrixUnitChoice {
  cpu::Terms terms = cpu::Terms::OfSums;
  /// The runtime's description of the unit; empty for plain multiply-adds.
  std::string_view symbol;
  /// The `SnugExtension` that it needs, or 0.
  uint32_t extension = 0;

  bool takesUnsignedA(const Isa &isa) const;
};

/// Depends on the types of the factors and never on their sizes, so all tiles of a pinned product round alike.
MatrixUnitChoice chooseMatrixUnit(const ContractionKernel &product, const Isa &isa);

} // namespace snug
