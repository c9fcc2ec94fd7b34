//===- Text.h - A module's text, and errors that point into it ------------===//

#pragma once

#include "snug/Import/Strip.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace snug::import {

class Input;

enum class Format : uint8_t { Hlo, StableHlo };

/// The module alone, on the lines that it had in its file.
struct Text {
  std::string fileName;
  Format format = Format::Hlo;
  std::string content;

  /// "file:line:column: severity: message", then that line and a caret. Both count from 1; line 0 is the whole file.
  std::string diagnose(int64_t line, int64_t column, std::string_view message,
                       std::string_view severity = "error") const;
  /// Throws BadInput.
  [[noreturn]] void failAt(const char *position, std::string_view message) const;
};

/// Reads all of `input`, dropping metadata and whatever surrounds the module.
Text readText(Input &input, KeepMetadata keep);

/// Rewrites StableHLO's hexadecimal i1 constants in the one form that MLIR's parser takes.
void packBooleanConstants(std::string &text);

/// Shortens text from a module and escapes its control characters, so that it is safe in a message.
std::string excerpt(std::string_view text);

} // namespace snug::import
