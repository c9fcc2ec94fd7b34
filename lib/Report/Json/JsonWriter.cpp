//===- JsonWriter.cpp - Writes a report as JSON ---------------------------===//

#include "JsonWriter.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include <cmath>

namespace snug::report {

std::string quoteJson(std::string_view text) {
  const llvm::json::Value value = validUtf8(text);
  return llvm::join(llvm::split(llvm::formatv("{0}", value).str(), '<'), "\\u003c");
}

JsonObject &JsonObject::raw(std::string_view name, std::string json) {
  members.push_back(quoteJson(name) + ": " + std::move(json));
  return *this;
}

JsonObject &JsonObject::text(std::string_view name, std::string_view value) { return raw(name, quoteJson(value)); }

JsonObject &JsonObject::number(std::string_view name, double value) {
  return raw(name, std::isfinite(value) ? fmt::format("{:.6g}", value) : "null");
}

JsonObject &JsonObject::source(const SourceLine &value) {
  return raw("source",
             value.known() ? JsonObject().text("file", value.file).integer("line", value.line).oneLine() : "null");
}

JsonObject &JsonObject::list(std::string_view name, llvm::ArrayRef<std::string> encodedItems) {
  return raw(name, encodedItems.empty() ? "[]" : "[\n    " + llvm::join(encodedItems, ",\n    ") + "\n  ]");
}

std::string JsonObject::oneLine() const { return "{" + llvm::join(members, ", ") + "}"; }

std::string JsonObject::document() const { return "{\n  " + llvm::join(members, ",\n  ") + "\n}\n"; }

JsonObject &addTotals(JsonObject &object, const Report &report) {
  object.integer("argument_bytes", report.argumentBytes).integer("output_bytes", report.outputBytes);
  object.integer("alias_bytes", report.aliasBytes).integer("constant_bytes", report.constantBytes);
  return object.integer("temp_bytes", report.tempBytes).integer("total_bytes", report.totalBytes());
}

std::string encodeBuffer(const ReportBuffer &buffer) {
  JsonObject object;
  object.text("name", buffer.name).text("kind", nameOf(buffer.kind)).text("shape", buffer.shape);
  object.integer("bytes", buffer.bytes).integer("offset", buffer.offset);
  object.integer("first", buffer.first).integer("last", buffer.last).boolean("at_peak", buffer.atPeak);
  if (buffer.parent >= 0)
    object.integer("parent", buffer.parent).integer("copies", buffer.copies);
  return object.text("origin", buffer.origin).source(buffer.source).text("reason", buffer.reason).oneLine();
}

namespace {

std::string encodeEstimate(const std::optional<Estimate> &estimate) {
  if (!estimate)
    return "null";
  JsonObject object;
  object.number("seconds", estimate->seconds).number("flops", estimate->flops);
  object.number("relative_seconds", estimate->relativeSeconds).number("relative_flops", estimate->relativeFlops);
  return object.oneLine();
}

std::string encodeAlternative(const Alternative &other) {
  JsonObject object;
  object.text("name", other.name).integer("temp_bytes", other.tempBytes).integer("total_bytes", other.totalBytes);
  return object.raw("estimate", encodeEstimate(other.estimate)).oneLine();
}

std::string encodeMove(const ReportMove &move) {
  return JsonObject().source(move.source).text("description", move.description).oneLine();
}

std::string encodeKernel(const ReportKernel &kernel) {
  JsonObject object;
  object.text("name", kernel.name).text("kind", kernel.kind).source(kernel.source);
  for (const auto &[name, value] : kernel.figures)
    object.integer(name, value);
  return object.oneLine();
}

template <typename Item, typename Encode> std::vector<std::string> each(const std::vector<Item> &items, Encode encode) {
  std::vector<std::string> encoded;
  for (const Item &item : items)
    encoded.push_back(encode(item));
  return encoded;
}

} // namespace
} // namespace snug::report

std::string snug::writeReportJson(const Report &report, const std::vector<std::pair<std::string, std::string>> &extra) {
  using namespace snug::report;
  JsonObject object;
  object.integer("format_version", kReportFormatVersion).text("name", report.name);
  object.text("compiler", report.compiler).text("target", report.target).integer("threads", report.threads);
  addTotals(object, report);
  object.integer("live_bytes", report.liveBytes).integer("peak_step", report.peakStep).integer("steps", report.steps);
  object.raw("estimate", encodeEstimate(report.estimate));
  for (const auto &[name, json] : extra)
    object.raw(name, json);
  if (!report.snugError.empty())
    object.text("snug_error", report.snugError);
  if (report.snugPlan)
    object.raw("snug", encodeAlternative(*report.snugPlan));
  if (!report.sweep.empty())
    object.list("sweep", each(report.sweep, encodeAlternative));
  if (!report.modules.empty())
    object.list("modules", each(report.modules, encodeAlternative));
  object.list("buffers", each(report.buffers, encodeBuffer)).list("moves", each(report.moves, encodeMove));
  object.list("kernels", each(report.kernels, encodeKernel));
  object.list("advice", each(report.advice, quoteJson)).list("not_counted", each(report.notCounted, quoteJson));
  return object.document();
}
