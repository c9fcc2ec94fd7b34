//===- Repro.h - The body of `snug repro`: shrinks a module into a lit test -===//

#pragma once

#include "snug/Planner/Planner.h"

#include <functional>

namespace snug {

struct Repro {
  /// HLO text with its RUN lines.
  std::string test;
  /// One line for standard error.
  std::string summary;
};

/// Exactly one of `bufferOver` and `check` is given.
struct ReproOptions {
  /// Holds while snug's plan has an intermediate larger than this.
  std::optional<int64_t> bufferOver;
  /// Holds while this shell command exits with 0. The candidate's path replaces each `{}`, or else is appended.
  std::string check;
  /// A `check` that runs longer does not hold.
  unsigned checkSeconds = 120;
  PlanOptions plan;
  Budget budget;
  /// Where the test will lie. The test names the files that `check` mentions relative to itself.
  std::string testPath;
  /// If set, is given each smaller test as it is found, so that an interrupted run leaves its best.
  std::function<void(const Repro &)> onProgress;
};

/// Throws BadInput if the options are wrong, and ComparisonFailed if the condition does not hold to begin with.
Repro makeRepro(const Module &module, const ReproOptions &options);

} // namespace snug
