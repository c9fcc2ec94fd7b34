//===- BooleanConstants.cpp - Reads newer MLIR's large i1 constants -------===//
//
// A large constant is printed in hexadecimal. MLIR 22 packs eight i1 elements
// in a byte, and later versions, such as JAX's, give each element a byte.
//
//===----------------------------------------------------------------------===//

#include "Text.h"

#include <llvm/ADT/StringExtras.h>

using llvm::StringRef;

namespace snug::import {
namespace {

/// The number of elements if `type` starts with a tensor of i1, and otherwise 0.
uint64_t countBooleans(StringRef type) {
  if (!type.consume_front("tensor<"))
    return 0;
  uint64_t count = 1;
  for (uint64_t extent = 0; !type.consumeInteger(10, extent) && type.consume_front("x");)
    count *= extent;
  return type.starts_with("i1>") ? count : 0;
}

} // namespace

void packBooleanConstants(std::string &text) {
  constexpr std::string_view kOpening = "dense<\"0x";
  for (size_t start = text.find(kOpening); start != std::string::npos; start = text.find(kOpening, start)) {
    start += kOpening.size();
    auto [digits, rest] = StringRef(text).drop_front(start).split('"');
    uint64_t count = digits.size() / 2;
    if (count < 2 || !rest.consume_front(">") || countBooleans(rest.ltrim(" :")) != count)
      continue;
    std::string bytes, packed((count + 7) / 8, 0);
    if (!llvm::tryGetFromHex(digits, bytes))
      continue;
    for (uint64_t i = 0; i < count; ++i)
      packed[i / 8] = char(packed[i / 8] | (bytes[i] != 0) << i % 8);
    // Spaces keep everything else in its place.
    std::string replacement = llvm::toHex(packed) + '"';
    replacement.resize(digits.size() + 1, ' ');
    text.replace(start, replacement.size(), replacement);
  }
}

} // namespace snug::import
