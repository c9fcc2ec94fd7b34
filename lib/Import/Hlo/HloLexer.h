//===- HloLexer.h - Reads HLO's tokens on demand --------------------------===//
//
// What a token is depends on where it stands (`3x3`, `01bf_io->bf01`), so the
// parser asks for the kind it expects. Every failure throws with a caret.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Text/Text.h"

#include "snug/Graph/Tensor.h"

#include <llvm/ADT/StringRef.h>

namespace snug::import {

class HloLexer {
public:
  explicit HloLexer(const Text &text) : text(text), cursor(text.content.c_str()) {}

  /// Skips spaces and comments, and returns where the next token starts.
  const char *position() {
    while (*cursor == ' ')
      ++cursor;
    if (uint8_t(*cursor) < ' ' || *cursor == '/')
      skipTrivia();
    return cursor;
  }
  char peek() { return *position(); }
  /// The next byte, even if it is a space.
  char peekAdjacent() const { return *cursor; }
  void rewind(const char *earlier) { cursor = earlier; }
  size_t remaining() { return text.content.data() + text.content.size() - position(); }

  bool accept(char c) { return peek() == c && ++cursor; }
  bool accept(llvm::StringRef symbols);
  void expect(char c);
  /// Takes a name only if it is `word`.
  bool acceptWord(llvm::StringRef word);
  /// A name without its `%`, or nothing.
  llvm::StringRef optionalName();
  llvm::StringRef name(std::string_view what);
  /// A run such as `1_-1x0_0` or `b01f_01io->b01f`.
  llvm::StringRef compound();
  int64_t integer();
  /// `{1, 2}`
  Dims integerList();
  /// With its escapes undone.
  std::string string();
  /// Any attribute's value, as it is written.
  llvm::StringRef anyValue();
  /// Calls `parseItem` between commas, up to and including `close`.
  template <typename F> void listUntil(char close, F parseItem) {
    while (!accept(close)) {
      parseItem();
      if (!accept(',')) {
        expect(close);
        return;
      }
    }
  }

  /// The elements of a constant, or nothing if the printer dropped them.
  std::optional<Tensor> literal(const Shape &shape);

  [[noreturn]] void fail(std::string_view message) { text.failAt(position(), message); }
  [[noreturn]] void failExpecting(std::string_view what);

  const Text &text;

private:
  void skipTrivia();
  void skipString();
  uint64_t number(DType type);
  /// Returns false at an ellipsis.
  bool elements(const Shape &shape, int dim, std::byte *&out);

  const char *cursor;
};

} // namespace snug::import
