//===- Zip.h - Reads and writes the zip files that numpy uses -------------===//
//
// minizip reads. It cannot write to a pipe, so the writer lays out stored members
// itself, with 64-bit sizes, as in PKWARE's APPNOTE.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Support/OutputFile.h"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>
#include <map>
#include <memory>

#include <minizip/unzip.h>

namespace snug {

struct ZipMember {
  unz64_file_pos position;
  uint64_t bytes = 0;
};

class ZipReader {
public:
  explicit ZipReader(std::string path);
  ZipReader(const ZipReader &) = delete;

  std::map<std::string, ZipMember> members;

  /// Throws BadInput.
  [[noreturn]] void fail(const std::string &why) const;

  /// The contents of one member, in order. Its checksum is verified when the last byte is read. A reader has one
  /// stream at a time.
  class Stream {
  public:
    Stream(const ZipReader &zip, const ZipMember &member);
    Stream(const Stream &) = delete;

    void read(char *data, uint64_t bytes);
    uint64_t remaining() const { return left; }

  private:
    const ZipReader &zip;
    uint64_t left;
  };

private:
  std::string path;
  std::unique_ptr<void, int (*)(unzFile)> file{nullptr, unzClose};
};

class ZipWriter {
public:
  using Sink = llvm::function_ref<void(std::string_view)>;

  explicit ZipWriter(OutputFile &file) : file(file) {}
  /// `produce` is called twice, since the checksum comes before the contents and the file may be a pipe.
  void add(const std::string &name, llvm::function_ref<void(Sink)> produce);
  void finish();

private:
  OutputFile &file;
  std::string directory;
  uint64_t offset = 0, count = 0;
};

} // namespace snug
