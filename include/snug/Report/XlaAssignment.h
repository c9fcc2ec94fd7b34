//===- XlaAssignment.h - XLA's buffer assignment, as it is written --------===//

#pragma once

#include "snug/Report/Report.h"

#include <llvm/ADT/StringMap.h>

namespace snug::report {

struct XlaValue {
  /// "while.3{1}" has the instruction "while.3".
  llvm::StringRef name, instruction, shape;
  int64_t bytes = 0, offset = 0;
  int64_t id = 0;
  /// It stands for whichever value reaches a loop's or branch's boundary.
  bool isPhi = false;
  /// The instructions that hold it, and those that read it.
  std::vector<llvm::StringRef> positions, uses;
};

struct XlaAllocation {
  int64_t bytes = 0;
  std::optional<int64_t> parameter;
  bool isOutput = false, isConstant = false, isTemp = false;
  std::vector<XlaValue> values;
};

struct LiveRange {
  int64_t first = 0, last = 0;
};

/// Refers to the texts that it was read from.
struct XlaAssignment {
  std::vector<XlaAllocation> allocations;
  /// The text of each instruction that defines a value.
  std::vector<llvm::StringRef> definitions;
  /// Older versions list these, by value and shape index: "dot.4{}".
  llvm::StringMap<LiveRange> liveRanges;
  int64_t steps = 0;
};

bool looksLikeXlaAssignment(llvm::StringRef start);

/// Newer versions put the values' uses in a second file, `valuesText`. Throws BadInput, naming `fileName`.
XlaAssignment parseXlaAssignment(llvm::StringRef text, llvm::StringRef valuesText, const std::string &fileName);

/// Fills in all but the name, the target and the advice. Either of the last two texts may be empty.
Report reportXlaAssignment(const std::string &fileName, llvm::StringRef text, llvm::StringRef valuesText,
                           llvm::StringRef optimisedModule);

} // namespace snug::report
