//===- LapackNames.h - LAPACK's names for its routines --------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// In the order of `LapackAttrs::Routine`, without the letter for the type.
inline constexpr const char *kRealLapackNames[] = {"getrf", "geqrf", "orgqr", "syevd", "gesdd", "gesvd",
                                                   "geev",  "gees",  "gehrd", "sytrd", "geqp3", "ormqr"};
inline constexpr const char *kComplexLapackNames[] = {"getrf", "geqrf", "ungqr", "heevd", "gesdd", "gesvd",
                                                      "geev",  "gees",  "gehrd", "hetrd", "geqp3", "unmqr"};
static_assert(std::size(kRealLapackNames) == size_t(LapackAttrs::Routine::Ormqr) + 1 &&
              std::size(kComplexLapackNames) == std::size(kRealLapackNames));

} // namespace snug
