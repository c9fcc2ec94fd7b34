//===- Semantics.h - LLVM's description of each float ---------------------===//

#pragma once

#include "snug/Graph/DType.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/APFloat.h>

namespace snug {

inline const llvm::fltSemantics &semanticsOf(DType type) {
#define SNUG_FLOAT(name, text, bits, numpy, lapack, fraction, tolerance, semantics, Mlir)                              \
  if (type == DType::name)                                                                                             \
    return llvm::APFloat::semantics();
#include "snug/Graph/DTypes.def"
  SNUG_UNREACHABLE("not a float");
}

} // namespace snug
