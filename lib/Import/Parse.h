//===- Parse.h - Parsers from either format to the dialect ----------------===//

#pragma once

#include "Text/Text.h"

namespace mlir {
class Block;
class MLIRContext;
} // namespace mlir

namespace snug::import {

/// Both append to `top`, and throw BadInput. An operation's location is its source position where the text gives one,
/// and else its own place in the text.
void parseHlo(const Text &text, mlir::MLIRContext &context, mlir::Block &top);
void parseStableHlo(const Text &text, mlir::MLIRContext &context, mlir::Block &top);

} // namespace snug::import
