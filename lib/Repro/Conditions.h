//===- Conditions.h - What must stay true of a module as it shrinks -------===//

#pragma once

#include "snug/Repro/Repro.h"

namespace snug::reduce {

struct Outcome {
  bool holds = false;
  /// If it holds, the comment and the lit directives that test it. Otherwise the notes that say why not.
  std::string text;
};

/// Each takes a module's HLO text.
Outcome testBufferOver(const std::string &hlo, const ReproOptions &options);
Outcome testCommand(const std::string &hlo, const ReproOptions &options);

} // namespace snug::reduce
