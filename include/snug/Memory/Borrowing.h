//===- Borrowing.h - Places temporaries in outputs that are not written yet -===//
//
// Bufferization lends outputs this way, and the planner foresees it with the same code.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Memory/Packer.h"

namespace snug {

/// A smaller output is not worth lending, and may be kept in registers.
constexpr int64_t kLeastLentBytes = int64_t(64) << 10;

struct Vacancy {
  int64_t bytes = 0;
  /// The first time at which the output itself is touched.
  int end = 0;
  /// All that is known of its address.
  int64_t alignment = 1;
};

struct Borrower {
  Interval interval;
  /// What it needs of a vacancy's address. `interval.alignment` only rounds its offset.
  int64_t alignment = 1;
};

struct Loan {
  /// -1 for a borrower that stays in the arena.
  int vacancy = -1;
  int64_t offset = 0;
};

/// First fit, the largest borrowers first, each in the vacancy that ends soonest. Its steps are bounded by a multiple
/// of the borrowers.
std::vector<Loan> borrow(llvm::ArrayRef<Borrower> borrowers, llvm::ArrayRef<Vacancy> vacancies);

} // namespace snug
