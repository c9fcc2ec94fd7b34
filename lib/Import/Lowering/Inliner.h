//===- Inliner.h - Inlines calls, unless that blows the module up ---------===//
//
// Every call is inlined if the result is not far larger than the module as it
// was written. Otherwise, as when each function calls the previous one twice,
// a large function with several callers stays a call. Time is linear in the
// size of the result, and a chain of calls costs no recursion.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "SourceTable.h"

namespace snug::import {

/// A node whose source is not in the user's program, but `ownFile`, takes the source of its call. Returns nothing if
/// regions would nest beyond the limit.
std::optional<Graph> inlineCalls(const Graph &entry, SourceTable &sources, const std::string &ownFile);

} // namespace snug::import
