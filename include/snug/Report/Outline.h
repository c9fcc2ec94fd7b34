//===- Outline.h - What a report says to a person -------------------------===//

#pragma once

#include "snug/Report/Document.h"

#include "snug/Report/Report.h"

namespace snug::report {

/// Totals, the peak, bytes by source line, then advice. It fits a screen.
Document outline(const Report &report);

/// "snug's plan for cpu, 8 threads", "XLA's buffer assignment for gpu".
std::string provenance(const Report &report);

/// "total 3 MiB = arguments 1 MiB + ...".
std::string sumOfParts(const Report &report);

/// For a table: a long path keeps only its end.
std::string shortSource(const SourceLine &source);

} // namespace snug::report
