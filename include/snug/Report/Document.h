//===- Document.h - Headings, lines and tables, free of any format --------===//
//
// Reports and diffs say their piece once, as a `Document`. Each renderer escapes
// every string, so that a name from a module is never read as markup.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace snug::report {

enum class Tone { Plain, Bad, Good, Quiet };

struct Line {
  std::string text;
  Tone tone = Tone::Plain;
};

struct Column {
  std::string title;
  bool numeric = false;
};

/// Rendered in the order of its members. Any of them may be empty.
struct Section {
  std::string heading;
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
  std::vector<Line> lines;
};

/// The first section's heading is the title.
using Document = std::vector<Section>;

std::string renderText(const Document &document, bool colour);
std::string renderMarkdown(const Document &document);
std::string renderHtml(const Section &section, bool isTitle);

std::string escapeHtml(std::string_view text);

} // namespace snug::report
