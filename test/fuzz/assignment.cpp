//===- assignment.cpp - Fuzzes the reading of XLA's dumps -----------------===//
//
// An input is an assignment, its values file and its optimised module, with NUL
// bytes between them. Whatever is accepted must save as a report that opens.
//
//===----------------------------------------------------------------------===//

#include "snug/Report/XlaAssignment.h"
#include "snug/Support/Error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto [assignment, rest] = llvm::StringRef(reinterpret_cast<const char *>(data), size).split('\0');
  auto [values, module] = rest.split('\0');
  snug::Report report;
  try {
    report = snug::report::reportXlaAssignment("assignment.txt", assignment, values, module);
  } catch (const snug::Error &) {
    return 0;
  }
  snug::writeReport(report, snug::ReportFormat::Text);
  snug::parseReportJson(snug::writeReportJson(report), "saved.json");
  return 0;
}
