//===- JsonWriter.h - Writes JSON objects with their members in order -----===//
//
// A list of objects has one on each line, so that saved reports compare well
// under version control and with line tools.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Report/Report.h"

#include <llvm/ADT/ArrayRef.h>

namespace snug::report {

class JsonObject {
public:
  /// `json` is a value that is already encoded.
  JsonObject &raw(std::string_view name, std::string json);
  JsonObject &text(std::string_view name, std::string_view value);
  JsonObject &integer(std::string_view name, int64_t value) { return raw(name, std::to_string(value)); }
  JsonObject &boolean(std::string_view name, bool value) { return raw(name, value ? "true" : "false"); }
  JsonObject &number(std::string_view name, double value);
  JsonObject &source(const SourceLine &value);
  /// Only for a member of the outermost object.
  JsonObject &list(std::string_view name, llvm::ArrayRef<std::string> encodedItems);

  std::string oneLine() const;
  /// A member on each line, and a final newline.
  std::string document() const;

private:
  std::vector<std::string> members;
};

/// Also escapes `<`, so that the result is safe inside an HTML script element.
std::string quoteJson(std::string_view text);

/// The six totals.
JsonObject &addTotals(JsonObject &object, const Report &report);
std::string encodeBuffer(const ReportBuffer &buffer);

} // namespace snug::report
