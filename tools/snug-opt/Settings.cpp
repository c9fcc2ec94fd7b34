//===- Settings.cpp - The settings of one step ----------------------------===//

#include "Steps.h"

#include "snug/Codegen/Backend.h"
#include "snug/Support/Error.h"
#include "snug/Support/Size.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

namespace snug::opt {

Settings::Settings(std::string flag, llvm::StringRef text, llvm::StringRef allowedKeys) : flag(std::move(flag)) {
  for (llvm::StringRef setting : llvm::split(text, ',')) {
    auto [key, value] = setting.split('=');
    if (!setting.empty() && !llvm::is_contained(llvm::split(allowedKeys, ' '), key))
      fail(fmt::format("it has no key '{}'", key.str()));
    values[key] = value;
  }
}

void Settings::fail(const std::string &why) const {
  throw Error(ExitCode::BadInput, "", fmt::format("{}: {}\nnote: try --help", flag, why));
}

int64_t Settings::integer(const char *key, int64_t most, std::optional<int64_t> usual) const {
  int64_t number = usual.value_or(-1);
  if ((has(key) && !llvm::to_integer(values.at(key), number)) || number < 0 || number > most)
    fail(fmt::format("{} must be a number from 0 to {}", key, most));
  return number;
}

std::optional<int64_t> Settings::size(const char *key) const {
  std::optional<int64_t> bytes = parseSize(values.lookup(key));
  if (has(key) && !bytes)
    fail(fmt::format("{} must be a size, such as 64KiB", key));
  return bytes;
}

Target Settings::target() const {
  std::optional<Target> target = findTarget(has("target") ? values.at("target") : "cpu");
  if (!target)
    fail("target must be cpu or sm_XX");
  target->threads = std::max(1, int(integer("threads", Target::kMostThreads, target->threads)));
  return *target;
}

} // namespace snug::opt
