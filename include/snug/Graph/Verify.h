//===- Verify.h - Checks that a graph is well formed ----------------------===//

#pragma once

#include "snug/Graph/Graph.h"

namespace snug {

/// What a graph promises beyond Ops.def.
enum class Form : uint8_t {
  Imported,
  /// No complex type, no compound operation, and only F32 or F64 in transforms, solves and factors. Only parameters,
  /// `Undefined`, control flow and `Opaque` have empty results.
  Prepared,
  /// As Prepared, and no window has padding or a base dilation.
  Explicit,
};

/// The first thing wrong with the graph or its regions, as "%7 (for), region 0, %3 (dot): ..."; empty if nothing is.
std::string findGraphFault(const Graph &graph, Form form);

/// Throws an InternalError that blames `maker`, such as "the planner".
void verifyGraph(const Graph &graph, Form form, std::string_view maker);

} // namespace snug
