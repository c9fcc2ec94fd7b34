//===- Commands.cpp - Gathers commands into graphs, and encodes them ------===//

#include "Commands.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLExtras.h>

#include <map>

namespace snug {

namespace {

using llvm::ArrayRef;

constexpr int64_t kLeastNodes = 3;
/// Any count over the limit stands for this: what cannot be in a graph.
constexpr int64_t kNever = kMostGraphNodes + 1;

struct Size {
  int64_t nodes = 0;
  /// Outside a graph, the host would wait for the GPU.
  bool waits = false;

  Size operator+(Size other) const { return {std::min(nodes + other.nodes, kNever), waits || other.waits}; }
  Size operator*(int64_t times) const { return {std::min(nodes * std::min(times, kNever), kNever), waits}; }
};

/// Where a block runs.
enum class Setting : uint8_t { Host, HostLoop, Graph };

class Encoder {
public:
  explicit Encoder(const std::vector<Commands> &functions) : functions(functions) {
    for (const Commands &function : functions)
      functionSizes.push_back(sizeOf(function));
  }

  EncodedCommands run(const Commands &entry) && {
    encoded.first = addBlock(entry, Setting::Host);
    return std::move(encoded);
  }

private:
  Size sizeOf(ArrayRef<Command> block) {
    Size size;
    for (const Command &command : block)
      size = size + sizeOf(command);
    return size;
  }

  Size sizeOf(const Command &command) {
    if (auto known = sizes.find(&command); known != sizes.end())
      return known->second;
    Size size = measure(command);
    return sizes[&command] = size;
  }

  /// As Launcher/Graphs.c adds them.
  Size measure(const Command &command) {
    switch (command.kind) {
    case SNUG_GPU_LAUNCH:
      return {1};
    case SNUG_GPU_FOR:
      return command.staysOnHost ? Size{kNever} : sizeOf(command.blocks[0]) * command.words[1];
    case SNUG_GPU_COUNT:
      return sizeOf(command.blocks[0]) + Size{3};
    case SNUG_GPU_WHILE:
      return sizeOf(command.blocks[0]) * 2 + sizeOf(command.blocks[1]) + Size{3, true};
    case SNUG_GPU_CASE: {
      Size size;
      for (const Commands &branch : command.blocks)
        size = size + sizeOf(branch) + Size{2, true};
      return size;
    }
    case SNUG_GPU_CALL:
      return functionSizes[command.words[0]];
    default:
      return {kNever};
    }
  }

  int64_t addBlock(ArrayRef<Command> block, Setting setting) {
    std::vector<int64_t> words;
    while (!block.empty()) {
      size_t count = 0;
      Size size;
      while (setting != Setting::Graph && count < block.size() &&
             encoded.graphNodes + (size + sizeOf(block[count])).nodes <= kMostGraphNodes)
        size = size + sizeOf(block[count++]);
      if (size.waits || size.nodes >= (setting == Setting::HostLoop ? kLeastNodesInLoop : kLeastNodes)) {
        encoded.graphNodes += size.nodes;
        encoded.graphs.push_back(addBlock(block.take_front(count), Setting::Graph));
        llvm::append_values(words, SNUG_GPU_GRAPH, 1, int64_t(encoded.graphs.size()) - 1);
      } else {
        count = std::max<size_t>(count, 1);
        for (const Command &command : block.take_front(count))
          addCommand(command, setting, words);
      }
      block = block.drop_front(count);
    }
    words.push_back(SNUG_GPU_END);
    llvm::append_range(encoded.words, words);
    return int64_t(encoded.words.size() - words.size());
  }

  void addCommand(const Command &command, Setting setting, std::vector<int64_t> &words) {
    llvm::append_values(words, command.kind, int64_t(command.words.size() + command.blocks.size()));
    if (command.kind == SNUG_GPU_CALL)
      return words.push_back(addFunction(command.words[0], setting));
    llvm::append_range(words, command.words);
    bool countsOnHost = command.kind == SNUG_GPU_FOR && setting == Setting::Host;
    for (const Commands &block : command.blocks)
      words.push_back(addBlock(block, countsOnHost ? Setting::HostLoop : setting));
  }

  int64_t addFunction(int64_t function, Setting setting) {
    if (auto known = functionBlocks.find({function, setting}); known != functionBlocks.end())
      return known->second;
    int64_t block = addBlock(functions[function], setting);
    return functionBlocks[{function, setting}] = block;
  }

  const std::vector<Commands> &functions;
  std::vector<Size> functionSizes;
  std::map<const Command *, Size> sizes;
  std::map<std::pair<int64_t, Setting>, int64_t> functionBlocks;
  EncodedCommands encoded;
};

} // namespace

EncodedCommands encodeCommands(const Commands &entry, const std::vector<Commands> &functions) {
  return Encoder(functions).run(entry);
}

} // namespace snug
