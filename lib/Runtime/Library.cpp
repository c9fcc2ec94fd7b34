//===- Library.cpp - A compiled module, loaded into this process ----------===//

#include "snug/Runtime/Library.h"

#include "snug/Support/Error.h"
#include "snug/Support/OutputFile.h"

#include <fmt/format.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/MemoryBuffer.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace snug {
namespace {

#ifdef __aarch64__
constexpr int kHostMachine = llvm::ELF::EM_AARCH64;
#else
constexpr int kHostMachine = llvm::ELF::EM_X86_64;
#endif

[[noreturn]] void fail(const std::string &file, std::string_view why) {
  throw Error(ExitCode::BadInput, file, std::string(why));
}

/// The dynamic loader maps a truncated file and dies touching what is missing.
void requireLoadable(llvm::StringRef bytes, const std::string &path) {
  auto elf = llvm::expectedToOptional(llvm::object::ELF64LEFile::create(bytes));
  if (elf && elf->getHeader().e_type != llvm::ELF::ET_DYN)
    fail(path, "not a shared library\nnote: compile the module with -o NAME.so to run it");
  if (elf && elf->getHeader().e_machine != kHostMachine)
    fail(path, "the library is for another kind of processor\nnote: compile the module again, without --cpu");
  auto segments = elf ? llvm::expectedToOptional(elf->program_headers()) : std::nullopt;
  auto isCut = [&](const auto &segment) { return segment.p_offset + segment.p_filesz > elf->getBufSize(); };
  if (!segments || llvm::any_of(*segments, isCut))
    fail(path, "the library is truncated or damaged\nnote: compile the module again");
}

} // namespace

Library::Library(const std::string &path, const std::string &shownAs) : handle(dlopen(path.c_str(), RTLD_NOW)) {
  if (!handle)
    fail(shownAs, fmt::format("cannot load the library: {}", dlerror()));
  const auto *text = static_cast<const char *>(dlsym(handle, "snug_description"));
  if (!text)
    fail(shownAs, "this library was not made by `snug compile`");
  described = parseDescription(text, shownAs);
}

Library Library::open(const std::string &path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    fail(path, file.getError().message());
  requireLoadable((*file)->getBuffer(), path);
  return {std::filesystem::absolute(path), path};
}

Library Library::fromBytes(std::string_view bytes) {
  requireLoadable(bytes, "snug");
  // The descriptor stays open: the loader takes two libraries with one path to be the same.
  int descriptor = memfd_create("snug-module", MFD_CLOEXEC);
  if (descriptor < 0 || !writeAll(descriptor, bytes))
    fail("snug", fmt::format("cannot hold the compiled code in memory: {}", std::strerror(errno)));
  return {fmt::format("/proc/self/fd/{}", descriptor), "snug"};
}

bool Library::isBinary(const std::string &path) {
  std::error_code ignored;
  char magic[4] = {};
  // Reading from a pipe would take the bytes away from the importer.
  return std::filesystem::is_regular_file(path, ignored) && std::ifstream(path).read(magic, 4) &&
         std::memcmp(magic, llvm::ELF::ElfMagic, 4) == 0;
}

void *Library::symbol(const char *suffix) const {
  std::string name = fmt::format("{}_{}", described.name, suffix);
  void *address = dlsym(handle, name.c_str());
  if (!address)
    fail("snug", "the library has no symbol " + name);
  return address;
}

void Library::check(int status) const {
  if (status != 0)
    throw Error(ExitCode::Unsupported, "snug", reinterpret_cast<const char *(*)(int)>(symbol("error"))(status));
}

} // namespace snug
