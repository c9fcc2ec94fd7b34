//===- MatrixUnits.cpp - Chooses the instructions that multiply a product -===//

#include "MatrixUnits.h"

#include "snug/Codegen/Cpu/Abi.h"

namespace snug {
namespace {

using cpu::Terms;

/// For each kind of terms, the fastest first.
constexpr MatrixUnitChoice kUnits[] = {
    {Terms::BF16, "snug_unit_amx_bf16", SNUG_AMX_BF16},
    {Terms::BF16, "snug_unit_bf16", SNUG_DOT_BF16},
    {Terms::F16, "snug_unit_amx_f16", SNUG_AMX_F16},
    {Terms::Bytes, "snug_unit_amx_bytes", SNUG_AMX_BYTES},
    {Terms::Bytes, "snug_unit_bytes", SNUG_DOT_BYTES},
    {Terms::Shorts, "snug_unit_shorts"},
    {Terms::Words, "snug_unit_words"},
};

} // namespace

bool MatrixUnitChoice::takesUnsignedA(const Isa &isa) const { return isa.isX86() && extension == SNUG_DOT_BYTES; }

MatrixUnitChoice chooseMatrixUnit(const ContractionKernel &product, const Isa &isa) {
  for (Terms terms : possibleTerms(product))
    for (const MatrixUnitChoice &unit : kUnits)
      if (unit.terms == terms && (unit.extension & ~isa.extensions) == 0)
        return unit;
  return {};
}

} // namespace snug
