//===- TextInput.h - A file as a stream of UTF-8 --------------------------===//

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct gzFile_s;

namespace snug {

/// Undoes gzip, a byte-order mark and the UTF-16 that one may announce, and ends each line with a newline. It holds
/// only a small window of the file.
class TextInput {
public:
  /// "-" is standard input. Throws `Error` if the file cannot be read.
  explicit TextInput(const std::string &path);
  /// `text` must outlive this.
  TextInput(std::string_view text, std::string name);
  TextInput(const TextInput &) = delete;
  ~TextInput();

  const std::string &name() const { return fileName; }

  /// The unread bytes at hand: at least `wanted`, unless the file ends first.
  std::string_view window(size_t wanted = 1) {
    if (buffer.size() - position < wanted)
      refill(wanted);
    return std::string_view(buffer).substr(position);
  }
  /// The next byte, or -1 at the end.
  int peek() { return window().empty() ? -1 : uint8_t(buffer[position]); }
  void advance(size_t count = 1) { position += count; }
  /// All that is left, within the limit of 2 GiB.
  std::string readAll();

  [[noreturn]] void fail(const std::string &message, const std::string &advice = "") const;

private:
  void refill(size_t wanted);
  bool hasMore() const;
  void readChunk(std::string &into);
  void begin();
  void decodeUtf16();
  void unifyLineEnds(size_t from);

  std::string fileName;
  gzFile_s *file = nullptr;
  std::string_view memory;
  bool hasBegun = false, followsReturn = false;
  std::string buffer;
  /// Of a UTF-16 file: its mark, then what is not yet decoded.
  std::string utf16;
  size_t position = 0;
};

} // namespace snug
