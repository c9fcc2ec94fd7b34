//===- TextInput.cpp - A file as a stream of UTF-8 ------------------------===//

#include "snug/Support/TextInput.h"

#include "snug/Support/Error.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>

#include <cerrno>
#include <cstring>
#include <unistd.h>
#include <utility>
#include <zlib.h>

namespace snug {
namespace {

/// Stays in the L2 cache between being read and being scanned.
constexpr size_t kChunkBytes = 64 << 10;
constexpr size_t kMostHeldBytes = size_t(2) << 30;

} // namespace

TextInput::TextInput(const std::string &path) : fileName(path == "-" ? "<stdin>" : path) {
  file = path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe");
  if (!file)
    fail(std::string("cannot open this file: ") + std::strerror(errno));
}

TextInput::TextInput(std::string_view text, std::string name) : fileName(std::move(name)), memory(text) {}

TextInput::~TextInput() {
  if (file)
    gzclose(file);
}

void TextInput::fail(const std::string &message, const std::string &advice) const {
  throw Error(ExitCode::BadInput, fileName, message + (advice.empty() ? "" : "\nnote: " + advice));
}

void TextInput::readChunk(std::string &into) {
  size_t before = into.size();
  if (!file) {
    into += memory.substr(0, kChunkBytes);
    memory.remove_prefix(into.size() - before);
    return;
  }
  into.resize(before + kChunkBytes);
  int count = gzread(file, into.data() + before, kChunkBytes), status = Z_OK;
  gzerror(file, &status);
  if (status == Z_ERRNO)
    fail(std::string("cannot read this file: ") + std::strerror(errno));
  if (status != Z_OK)
    fail("this gzip file is damaged or cut short");
  into.resize(before + count);
}

void TextInput::begin() {
  readChunk(buffer);
  if (llvm::hasUTF16ByteOrderMark({buffer.data(), buffer.size()})) {
    utf16 = std::exchange(buffer, {});
    decodeUtf16();
  }
  while (std::string_view(buffer).substr(position).starts_with("\xEF\xBB\xBF"))
    position += 3;
  unifyLineEnds(0);
}

void TextInput::decodeUtf16() {
  constexpr size_t kUnitBytes = 2;
  // A chunk may end in half a surrogate pair, which waits for the next.
  for (size_t waiting : {size_t(0), hasMore() ? kUnitBytes : 0})
    if (std::string text; llvm::convertUTF16ToUTF8String(llvm::ArrayRef(utf16.data(), utf16.size() - waiting), text)) {
      buffer += text;
      utf16.erase(kUnitBytes, utf16.size() - waiting - kUnitBytes);
      return;
    }
  fail("this UTF-16 file is damaged or cut short");
}

bool TextInput::hasMore() const { return file ? !gzeof(file) : !memory.empty(); }

void TextInput::unifyLineEnds(size_t from) {
  if (!followsReturn && buffer.find('\r', from) == std::string::npos)
    return;
  size_t kept = from;
  for (char c : std::string_view(buffer).substr(from))
    if (!std::exchange(followsReturn, c == '\r') || c != '\n')
      buffer[kept++] = c == '\r' ? '\n' : c;
  buffer.resize(kept);
}

void TextInput::refill(size_t wanted) {
  if (!std::exchange(hasBegun, true))
    begin();
  if (position >= kChunkBytes) {
    buffer.erase(0, position);
    position = 0;
  }
  for (size_t end = buffer.size(); end - position < wanted && hasMore(); end = buffer.size()) {
    readChunk(utf16.empty() ? buffer : utf16);
    if (!utf16.empty())
      decodeUtf16();
    unifyLineEnds(end);
  }
}

std::string TextInput::readAll() {
  if (window(kMostHeldBytes + 1).size() > kMostHeldBytes)
    fail("this file is larger than the limit of 2 GiB");
  return std::exchange(buffer, {}).erase(0, std::exchange(position, 0));
}

} // namespace snug
