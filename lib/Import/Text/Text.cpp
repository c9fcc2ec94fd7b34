//===- Text.cpp - A module's text, and errors that point into it ----------===//

#include "Text.h"

#include "snug/Support/Error.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>

#include <algorithm>

namespace snug::import {
namespace {

/// How much of a long line is shown on each side of the caret.
constexpr size_t kContextBytes = 100;

/// The start of the character that holds this byte, which is at most three bytes back.
size_t characterStart(std::string_view text, size_t byte) {
  for (int back = 0; back < 3 && byte > 0 && byte < text.size() && (text[byte] & 0xC0) == 0x80; ++back)
    --byte;
  return byte;
}

} // namespace

std::string excerpt(std::string_view text) {
  std::string kept(text.substr(0, characterStart(text, 2 * kContextBytes)));
  std::ranges::replace_if(kept, [](char c) { return c == '\t' || c == '\r'; }, ' ');
  return printable(kept) + (kept.size() < text.size() ? "..." : "");
}

Diagnostic Text::diagnose(int64_t line, int64_t column, std::string_view message) const {
  if (line < 1)
    return snug::diagnose(fileName, std::string(message));
  std::string_view rest = content;
  for (int64_t skipped = 1; skipped < line && !rest.empty(); ++skipped)
    rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
  rest = rest.substr(0, rest.find('\n'));
  size_t caret = std::clamp<int64_t>(column - 1, 0, int64_t(rest.size()));
  size_t hidden = caret > kContextBytes ? characterStart(rest, caret - kContextBytes) : 0;
  std::string_view dots = hidden ? "..." : "";
  size_t indent = dots.size() + displayWidth(excerpt(rest.substr(hidden, caret - hidden)));
  Diagnostic diagnostic = snug::diagnose(fmt::format("{}:{}:{}", fileName, line, caret + 1), std::string(message));
  diagnostic.front().excerpt = fmt::format("{}{}\n{:>{}}", dots, excerpt(rest.substr(hidden)), '^', indent + 1);
  return diagnostic;
}

void Text::failAt(const char *position, std::string_view message) const {
  std::string_view before(content.data(), position);
  int64_t line = 1 + std::count(before.begin(), before.end(), '\n');
  throw Error(ExitCode::BadInput, diagnose(line, int64_t(before.size() - before.rfind('\n')), message));
}

llvm::StringRef pathInLibrary(llvm::StringRef file) {
  for (llvm::StringRef folder : {"site-packages", "dist-packages"})
    if (llvm::StringRef rest = file.rsplit(folder).second; rest.starts_with("/") || rest.starts_with("\\"))
      return rest.ltrim("/\\");
  return {};
}

} // namespace snug::import
