//===- Input.cpp - A file as a stream of UTF-8 ----------------------------===//

#include "snug/Support/TextInput.h"

#include "snug/Support/Error.h"

#include <llvm/Support/ConvertUTF.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <unistd.h>
#include <vector>
#include <zlib.h>

namespace snug::import {
namespace {

/// Stays in the L2 cache between being read and being scanned.
constexpr size_t kChunkBytes = 64 << 10;

} // namespace

Input::Input(const std::string &path) : fileName(path == "-" ? "<stdin>" : path) {
  file = path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe");
  if (!file)
    fail(std::string("cannot open this file: ") + std::strerror(errno));
}

Input::Input(std::string_view text, std::string name) : fileName(std::move(name)), memory(text) {}

Input::~Input() {
  if (file)
    gzclose(file);
}

void Input::fail(const std::string &message, const std::string &advice) const {
  throw Error(ExitCode::BadInput, fileName + ": error: " + message + (advice.empty() ? "" : "\nnote: " + advice));
}

bool Input::readChunk(std::string &into) {
  size_t before = into.size();
  if (!file) {
    into += memory.substr(0, kChunkBytes);
    memory.remove_prefix(into.size() - before);
    return into.size() > before;
  }
  into.resize(before + kChunkBytes);
  int count = gzread(file, into.data() + before, kChunkBytes), status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO)
    fail(std::string("cannot read this file: ") + std::strerror(errno));
  if (status != Z_OK)
    fail("this gzip file is damaged or cut short");
  into.resize(before + count);
  return count > 0;
}

void Input::detectEncoding() {
  readChunk(undecoded);
  std::string_view start = undecoded;
  // Without a mark, UTF-16 shows as a zero byte beside each of the first letters.
  auto zerosAt = [&](size_t i) {
    return start.size() >= 6 && start[1 - i] && !start[i] && !start[i + 2] && !start[i + 4];
  };
  if (start.starts_with("\xFF\xFE") || zerosAt(1))
    encoding = Encoding::Utf16Little;
  else
    encoding = start.starts_with("\xFE\xFF") || zerosAt(0) ? Encoding::Utf16Big : Encoding::Utf8;
  if (encoding == Encoding::Utf8)
    buffer.swap(undecoded);
  else
    decodeUtf16();
  while (std::string_view(buffer).substr(position).starts_with("\xEF\xBB\xBF"))
    position += 3;
  // A last newline may have been added by another tool.
  endsLinesInReturns = buffer.find('\r') < buffer.find('\n') - 1 && buffer.find('\n') >= buffer.size() - 1;
}

void Input::decodeUtf16() {
  std::vector<llvm::UTF16> units(undecoded.size() / 2);
  size_t high = encoding == Encoding::Utf16Little;
  for (size_t i = 0; i < units.size(); ++i)
    units[i] = uint8_t(undecoded[2 * i + high]) << 8 | uint8_t(undecoded[2 * i + 1 - high]);
  std::vector<llvm::UTF8> bytes(3 * units.size());
  const llvm::UTF16 *from = units.data();
  llvm::UTF8 *to = bytes.data();
  // This stops before half a surrogate pair, which then waits for the next chunk.
  llvm::ConvertUTF16toUTF8(&from, from + units.size(), &to, to + bytes.size(), llvm::lenientConversion);
  buffer.append(bytes.data(), to);
  undecoded.erase(0, 2 * (from - units.data()));
}

void Input::refill(size_t wanted) {
  if (encoding == Encoding::Unknown)
    detectEncoding();
  if (position >= kChunkBytes) {
    buffer.erase(0, position);
    position = 0;
  }
  while (buffer.size() - position < wanted && (file ? !gzeof(file) : !memory.empty()) &&
         readChunk(encoding == Encoding::Utf8 ? buffer : undecoded))
    if (encoding != Encoding::Utf8)
      decodeUtf16();
  if (endsLinesInReturns)
    std::ranges::replace(buffer, '\r', '\n');
}

} // namespace snug::import
