//===- Skim.h - Reads what it can of one line of HLO ----------------------===//
//
// For reports, which name XLA's instructions even where snug could not import them.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Module.h"

namespace snug {

struct SkimmedInstruction {
  std::string name, opcode;
  bool isRoot = false;
  std::vector<std::string> operands;
  /// The computations that it runs, in their order.
  std::vector<std::string> callees;
  /// Of a custom call.
  std::string target;
  SourcePosition source;
};

/// Stops where the line is cut short or unreadable. Nothing if it has not even a name.
std::optional<SkimmedInstruction> skimInstruction(std::string_view line);

} // namespace snug
