//===- Cache.cpp - Compiled code on disk, bounded in bytes ----------------===//

#include "snug/Cache/Cache.h"

#include "snug/Support/Arithmetic.h"
#include "snug/Support/Error.h"
#include "snug/Support/OutputFile.h"
#include "snug/Support/Size.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <cstring>

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace snug {
namespace {

constexpr int64_t kDefaultMaxBytes = 1024 * kMiB;
constexpr const char *kSuffix = ".entry";
/// Only the lock's holder writes it, so killed writers leave at most this one file behind.
constexpr const char *kIncoming = "incoming";
constexpr size_t kChecksumBytes = 32;

struct File {
  File(int folder, const std::string &name, int flags)
      : descriptor(openat(folder, name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK, 0600)) {}
  File(const File &) = delete;
  ~File() { close(descriptor); }
  int descriptor;
};

/// The writers' lock. Its file holds an upper bound on the cache's bytes, which saves listing the folder on each store.
class Ledger {
public:
  explicit Ledger(int folder) : file(folder, "ledger", O_RDWR | O_CREAT) {}

  /// Gives up after about five seconds: a stopped process must not hang every other compile.
  bool lock() const {
    for (int attempt = 0; attempt < 1000; ++attempt, usleep(5000)) {
      if (flock(file.descriptor, LOCK_EX | LOCK_NB) == 0)
        return true;
      if (errno != EWOULDBLOCK)
        break;
    }
    return false;
  }

  /// The count is stored beside its complement, so that damage shows.
  std::optional<int64_t> read() const {
    int64_t record[2];
    if (pread(file.descriptor, record, sizeof record, 0) != sizeof record || record[0] != ~record[1] || record[0] < 0)
      return std::nullopt;
    return record[0];
  }

  bool write(int64_t bytes) const {
    int64_t record[2] = {bytes, ~bytes};
    return pwrite(file.descriptor, record, sizeof record, 0) == sizeof record;
  }

private:
  File file;
};

std::string checksum(const std::string &key, std::string_view contents) {
  llvm::BLAKE3 hash;
  hash.update(key);
  hash.update(llvm::StringRef(contents));
  return llvm::toStringRef(hash.final<kChecksumBytes>()).str();
}

/// Asks the clock itself, since the kernel's own time stamps are too coarse to order quick uses.
void markUsed(const File &file) {
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  futimens(file.descriptor, times);
}

std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

} // namespace

struct Cache::Entry {
  std::pair<int64_t, int64_t> lastUse;
  std::string name;
  int64_t bytes;
  auto operator<=>(const Entry &) const = default;
};

Cache::Cache(std::string root, int64_t maxBytes) : directory(std::move(root)), maxBytes(maxBytes) {
  if (directory.empty()) {
    whyUnusable = "none of SNUG_CACHE_DIR, XDG_CACHE_HOME and HOME is set";
    return;
  }
  // Entries have a folder of their own, since the one that the user names may be shared or hold other files.
  std::string path = directory + "/entries";
  std::error_code error = llvm::sys::fs::create_directories(path, /*IgnoreExisting=*/true, llvm::sys::fs::owner_all);
  folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  struct stat status{};
  if (folder < 0 || fstat(folder, &status) != 0)
    whyUnusable = fmt::format("{}: {}", path, error ? error.message() : std::strerror(errno));
  else if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
    whyUnusable = fmt::format("another user can write to {}; delete it, or set SNUG_CACHE_DIR", path);
  if (!whyUnusable.empty()) {
    close(folder);
    folder = -1;
  }
}

Cache::~Cache() { close(folder); }

std::string Cache::defaultDirectory() {
  for (auto [variable, below] :
       {std::pair("SNUG_CACHE_DIR", ""), {"XDG_CACHE_HOME", "/snug"}, {"HOME", "/.cache/snug"}})
    if (std::string base = environment(variable); !base.empty())
      return base + below;
  return {};
}

int64_t Cache::defaultMaxBytes() {
  std::string text = environment("SNUG_CACHE_MAX_SIZE");
  std::optional<int64_t> bytes = text.empty() ? kDefaultMaxBytes : parseSize(text);
  if (!bytes)
    throw Error(ExitCode::BadInput, "snug", "SNUG_CACHE_MAX_SIZE is '" + text + "', not a size such as 512MiB");
  return *bytes;
}

std::optional<std::string> Cache::find(const std::string &key) const {
  File file(folder, key + kSuffix, O_RDONLY);
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0 || status.st_size < int64_t(kChecksumBytes) || status.st_size > maxBytes)
    return std::nullopt;
  std::string contents(status.st_size, 0);
  for (size_t done = 0; done < contents.size();) {
    ssize_t got = read(file.descriptor, &contents[done], contents.size() - done);
    if (got <= 0)
      return std::nullopt;
    done += got;
  }
  std::string recorded = contents.substr(contents.size() - kChecksumBytes);
  contents.resize(contents.size() - kChecksumBytes);
  if (recorded != checksum(key, contents))
    return std::nullopt;
  markUsed(file);
  return contents;
}

bool Cache::store(const std::string &key, std::string_view contents) const {
  int64_t bytes = int64_t(contents.size() + kChecksumBytes);
  Ledger ledger(folder);
  if (bytes > maxBytes || !ledger.lock())
    return false;
  std::optional<int64_t> used = ledger.read();
  // Freeing a tenth more than is needed keeps a full cache from being listed on every store.
  if (!used || *used > maxBytes - bytes)
    used = evictDownTo(maxBytes - bytes - maxBytes / 10).bytes;
  // Counted before it is written, so that a kill leaves the count too high and never too low.
  if (!ledger.write(*used + bytes))
    return false;

  File file(folder, kIncoming, O_WRONLY | O_CREAT | O_TRUNC);
  if (writeAll(file.descriptor, contents) && writeAll(file.descriptor, checksum(key, contents))) {
    markUsed(file);
    if (renameat(folder, kIncoming, folder, (key + kSuffix).c_str()) == 0)
      return true;
  }
  unlinkat(folder, kIncoming, 0);
  return false;
}

Cache::Usage Cache::prune(int64_t bytes) const {
  Ledger ledger(folder);
  if (!ledger.lock())
    throw Error(ExitCode::BadInput, directory, fmt::format("cannot lock the cache: {}", std::strerror(errno)));
  unlinkat(folder, kIncoming, 0);
  Usage before = usage(), after = evictDownTo(bytes);
  ledger.write(after.bytes);
  return {before.entries - after.entries, before.bytes - after.bytes};
}

Cache::Usage Cache::usage() const {
  Usage total;
  for (const Entry &entry : list())
    total = {total.entries + 1, total.bytes + entry.bytes};
  return total;
}

std::vector<Cache::Entry> Cache::list() const {
  std::vector<Entry> entries;
  DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!listing)
    return entries;
  while (const dirent *item = readdir(listing)) {
    struct stat status{};
    if (std::string_view(item->d_name).ends_with(kSuffix) &&
        fstatat(folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, item->d_name, status.st_size});
  }
  closedir(listing);
  return entries;
}

Cache::Usage Cache::evictDownTo(int64_t bytes) const {
  std::vector<Entry> entries = list();
  std::sort(entries.rbegin(), entries.rend());
  Usage kept;
  int64_t seen = 0;
  for (const Entry &entry : entries) {
    // Even an empty file takes room, so that a limit of 0 removes everything.
    seen += std::max<int64_t>(entry.bytes, 1);
    if (seen <= bytes || unlinkat(folder, entry.name.c_str(), 0) != 0)
      kept = {kept.entries + 1, kept.bytes + entry.bytes};
  }
  return kept;
}

} // namespace snug
