//===- Advice.cpp - Next steps that work as typed -------------------------===//

#include "snug/Report/Advice.h"

#include "snug/Support/Arithmetic.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include <array>
#include <map>

namespace snug::report {
namespace {

/// Rounding up to a whole unit costs under 1% once there are this many.
constexpr int64_t kFewestRoundedUnits = 100;

std::string rangesOf(const std::vector<int> &ascending) {
  std::vector<std::string> ranges;
  for (size_t begin = 0, end = 1; begin < ascending.size(); begin = end++) {
    while (end < ascending.size() && ascending[end] == ascending[end - 1] + 1)
      ++end;
    ranges.push_back(std::to_string(ascending[begin]));
    if (end - begin > 1)
      ranges.back() += fmt::format("-{}", ascending[end - 1]);
  }
  return llvm::join(ranges, ",");
}

} // namespace

std::string sizeArgument(int64_t bytes) {
  static constexpr std::array<std::pair<int64_t, std::string_view>, 3> units = {
      {{kKiB * kMiB, "GiB"}, {kMiB, "MiB"}, {kKiB, "KiB"}}};
  for (auto [unit, name] : units)
    if (bytes >= unit && (bytes % unit == 0 || bytes / unit >= kFewestRoundedUnits))
      return fmt::format("{}{}", ceilDiv(bytes, unit), name);
  return std::to_string(bytes);
}

Donation possibleDonation(const Signature &signature) {
  std::vector<bool> outputTaken(signature.outputs.size()), argumentTaken(signature.arguments.size());
  for (const Alias &alias : signature.aliases)
    outputTaken[alias.output] = argumentTaken[alias.argument] = true;
  std::map<std::string, int> freeOutputs;
  for (auto [index, port] : llvm::enumerate(signature.outputs))
    freeOutputs[port.shape.str()] += !outputTaken[index];

  Donation donation;
  std::vector<int> arguments;
  for (auto [index, port] : llvm::enumerate(signature.arguments))
    if (!argumentTaken[index] && port.bytes() > 0 && freeOutputs[port.shape.str()]-- > 0) {
      arguments.push_back(int(index));
      donation.bytes += port.bytes();
    }
  donation.arguments = rangesOf(arguments);
  return donation;
}

} // namespace snug::report
