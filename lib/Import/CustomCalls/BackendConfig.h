//===- BackendConfig.h - The JSON that configures a library call ----------===//

#pragma once

#include "Lowering/Instruction.h"

#include <llvm/Support/JSON.h>

namespace snug::import {

/// XLA's versions nest a setting differently, so a path such as "input.batch_dim" may skip levels. As in any protocol
/// buffer, a setting that is absent is zero or empty, and an integer may be written as a string.
class BackendConfig {
public:
  explicit BackendConfig(const Instruction &op);

  /// A boolean is 0 or 1.
  double number(StringRef path, double otherwise = 0) const;
  int64_t integer(StringRef path) const;
  /// A lone value reads as a list of one.
  SmallVector<double> numbers(StringRef path) const;
  Dims integers(StringRef path) const;
  StringRef word(StringRef path) const;
  SmallVector<StringRef> words(StringRef path) const;

private:
  ArrayRef<llvm::json::Value> list(StringRef path) const;

  const Instruction &op;
  llvm::json::Value root = nullptr;
};

} // namespace snug::import
