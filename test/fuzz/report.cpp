//===- report.cpp - Fuzzes the reading of saved reports -------------------===//
//
// Whatever is accepted must print, compare with the report before it, and save as
// a report that opens and then saves the same.
//
//===----------------------------------------------------------------------===//

#include "snug/Report/Diff.h"
#include "snug/Support/Error.h"

using namespace snug;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static Report previous;
  Report current;
  try {
    current = parseReportJson({reinterpret_cast<const char *>(data), size}, "report.json");
  } catch (const Error &) {
    return 0;
  }
  writeReport(current, ReportFormat::Text);
  report::writeDiff({previous, current, "old", "new", report::GrowthLimit::parse("10%"), {}}, ReportFormat::Markdown,
                    false);
  std::string saved = writeReportJson(current);
  SNUG_CHECK(writeReportJson(parseReportJson(saved, "saved.json")) == saved,
             "a saved report changes when it is opened");
  previous = std::move(current);
  return 0;
}
