//===- Donation.cpp - Lets outputs reuse arguments ------------------------===//

#include "snug/Compiler/Donation.h"

#include <fmt/format.h>

#include <deque>
#include <map>

namespace snug {

std::set<int> donate(Signature &signature, std::set<int> arguments) {
  std::vector<bool> taken(signature.outputs.size());
  for (Alias alias : signature.aliases) {
    arguments.erase(alias.argument);
    taken[alias.output] = true;
  }
  for (bool exact : {true, false}) {
    auto keyOf = [&](const Shape &shape) {
      return exact ? shape.str() : fmt::format("{}x{}", shape.elements(), bitWidth(shape.type));
    };
    std::map<std::string, std::deque<int>> free;
    for (int argument : arguments)
      free[keyOf(signature.arguments[argument].shape)].push_back(argument);
    for (int output = 0; output < int(taken.size()); ++output) {
      std::deque<int> &candidates = free[keyOf(signature.outputs[output].shape)];
      if (taken[output] || candidates.empty())
        continue;
      signature.aliases.push_back({output, candidates.front()});
      taken[output] = true;
      arguments.erase(candidates.front());
      candidates.pop_front();
    }
  }
  return arguments;
}

} // namespace snug
