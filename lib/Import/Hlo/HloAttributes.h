//===- HloAttributes.h - Reads HLO's attributes as StableHLO's ------------===//

#pragma once

#include "HloLexer.h"

#include <mlir/IR/OperationSupport.h>

namespace snug::import {

/// Reads the value after `name=` in an instruction, and adds what StableHLO would say. Skips what has no effect on
/// values.
void parseHloAttribute(HloLexer &lexer, llvm::StringRef opcode, llvm::StringRef name, mlir::OperationState &state);

/// Reads `{1,0:T(8,128)}` if it comes next, and returns the order of dimensions unless that is row-major.
Dims parseHloLayout(HloLexer &lexer, int rank);

mlir::Type parseHloShape(HloLexer &lexer, mlir::MLIRContext *context, int depth = 0);

/// Whether a shape comes next, rather than a name.
bool startsHloShape(HloLexer &lexer);

} // namespace snug::import
