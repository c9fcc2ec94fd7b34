//===- Commands.h - The launcher's commands, as a tree and as words -------===//

#pragma once

#include "Launcher/Launcher.h"

#include <compare>
#include <cstring>
#include <vector>

namespace snug {

struct Place {
  SnugGpuBase base = SNUG_GPU_ARENA;
  int64_t number = 0, offset = 0;
  operator SnugGpuPlace() const { return {base, number, offset}; }
  auto operator<=>(const Place &) const = default;
};

struct Command;
using Commands = std::vector<Command>;

/// Its operands are `words`, and then `blocks`. The one word of a call is the number of a function.
struct Command {
  SnugGpuCommand kind = SNUG_GPU_END;
  std::vector<int64_t> words;
  std::vector<Commands> blocks;
  /// For a loop that is too long for a graph to unroll.
  bool staysOnHost = false;

  void add(const Place &place) { words.insert(words.end(), {place.base, place.number, place.offset}); }
};

/// From a structure of Launcher.h.
template <typename Operands> Command commandOf(SnugGpuCommand kind, const Operands &operands) {
  Command command{kind, std::vector<int64_t>(sizeof operands / sizeof(int64_t))};
  std::memcpy(command.words.data(), &operands, sizeof operands);
  return command;
}

inline Command copyCommand(Place to, Place from, int64_t bytes) {
  return {SNUG_GPU_COPY, {to.base, to.number, to.offset, from.base, from.number, from.offset, bytes}};
}

/// What one node of a CUDA graph is reckoned to take of the device's memory. A program has at most so many.
constexpr int64_t kGraphNodeBytes = 8 * 1024, kMostGraphNodes = 8192;
/// The host launches fewer kernels than this in the time that a graph takes to go round a loop, or to be updated.
constexpr int64_t kLeastNodesInLoop = 8;

/// See Launcher.h.
struct EncodedCommands {
  std::vector<int64_t> words, graphs;
  int64_t first = 0, graphNodes = 0;
};

/// Makes a graph of each run of commands that can be one. A function calls only earlier ones.
EncodedCommands encodeCommands(const Commands &entry, const std::vector<Commands> &functions);

} // namespace snug
