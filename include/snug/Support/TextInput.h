//===- Input.h - A file as a stream of UTF-8 ------------------------------===//

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

struct gzFile_s;

namespace snug::import {

/// Undoes gzip, UTF-16, a byte-order mark and bare carriage returns, holding only a small window of the file.
class Input {
public:
  /// "-" is standard input. Throws `Error` if the file cannot be read.
  explicit Input(const std::string &path);
  /// `text` must outlive this.
  Input(std::string_view text, std::string name);
  Input(const Input &) = delete;
  ~Input();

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

  [[noreturn]] void fail(const std::string &message, const std::string &advice = "") const;

private:
  enum class Encoding : uint8_t { Unknown, Utf8, Utf16Little, Utf16Big };

  void refill(size_t wanted);
  /// Returns false at the end of the file.
  bool readChunk(std::string &into);
  void detectEncoding();
  void decodeUtf16();

  std::string fileName;
  gzFile_s *file = nullptr;
  std::string_view memory;
  Encoding encoding = Encoding::Unknown;
  bool endsLinesInReturns = false;
  std::string buffer, undecoded;
  size_t position = 0;
};

} // namespace snug::import
