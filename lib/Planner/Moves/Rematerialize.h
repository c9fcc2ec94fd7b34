//===- Rematerialize.h - Drops values at the peak, and makes them again later -===//
//
//   a = f(x); b = g(a); c = h(b)         a = f(x); b = g(a); c = h(b)
//   ... peak ...                    =>   ... peak ...
//   use(c); use(b); use(a)               use(c); b = g(a); use(b); use(a)
//
// Values are dropped in order of time added over memory relieved. A value is
// charged for its dropped neighbours too, which spaces the kept ones evenly
// along a chain. A value that nothing reads before the peak just moves.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Cost/Draft.h"

namespace snug {

struct Rewrite {
  Graph graph;
  Move move;
};

/// The rewrite that drops enough to meet the target, and a few that drop less.
std::vector<Rewrite> rematerializeAcrossPeak(const Draft &draft, int64_t targetBytes);

} // namespace snug
