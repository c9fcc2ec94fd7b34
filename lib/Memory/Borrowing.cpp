//===- Borrowing.cpp - Places temporaries in outputs that are not written yet -===//

#include "snug/Memory/Borrowing.h"

#include "snug/Support/Arithmetic.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace snug {
namespace {

constexpr int64_t kSteps = 200'000, kStepsPerBorrower = 32;
/// A borrower this many times smaller than the largest changes nothing that matters.
constexpr int64_t kLeastShare = 4096;

} // namespace

std::vector<Loan> borrow(llvm::ArrayRef<Borrower> borrowers, llvm::ArrayRef<Vacancy> vacancies) {
  std::vector<Loan> loans(borrowers.size());
  std::vector<int> largestFirst(borrowers.size()), soonestFirst(vacancies.size());
  std::iota(largestFirst.begin(), largestFirst.end(), 0);
  std::iota(soonestFirst.begin(), soonestFirst.end(), 0);
  std::ranges::stable_sort(largestFirst, std::greater(), [&](int number) {
    const Interval &interval = borrowers[number].interval;
    return std::pair(interval.bytes, interval.last - interval.first);
  });
  auto endOf = [&](int number) { return vacancies[number].end; };
  std::ranges::stable_sort(soonestFirst, {}, endOf);

  std::vector<std::multimap<int64_t, const Interval *>> tenants(vacancies.size());
  int64_t steps = kSteps + kStepsPerBorrower * int64_t(borrowers.size());
  for (int number : largestFirst) {
    const auto &[wanted, alignment] = borrowers[number];
    if (wanted.bytes <= borrowers[largestFirst.front()].interval.bytes / kLeastShare)
      break;
    for (auto host = std::ranges::upper_bound(soonestFirst, wanted.last, {}, endOf);
         host != soonestFirst.end() && steps-- > 0; ++host) {
      int64_t offset = 0, room = alignment <= vacancies[*host].alignment ? vacancies[*host].bytes - wanted.bytes : -1;
      for (auto at = tenants[*host].begin();
           at != tenants[*host].end() && offset <= room && at->first < offset + wanted.bytes; ++at, --steps)
        if (at->second->first <= wanted.last && wanted.first <= at->second->last)
          offset = std::max(offset, roundUp(at->first + at->second->bytes, wanted.alignment));
      if (offset <= room) {
        tenants[*host].emplace(offset, &wanted);
        loans[number] = {*host, offset};
        break;
      }
    }
  }
  return loans;
}

} // namespace snug
