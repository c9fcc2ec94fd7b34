//===- LoopControl.cpp - Tells whether an edit touched what ends a loop ---===//

#include "LoopControl.h"

#include "snug/Support/Hash.h"

namespace snug::reduce {

uint64_t controlFingerprint(const Node &loop) {
  const Graph &condition = *loop.regions.front(), &body = *loop.regions.back();
  uint64_t fingerprint = 0;
  // Visits what `pending` reads. `readCarry` may add to it.
  auto walk = [&](const Graph &graph, Values &pending, auto readCarry) {
    for (std::vector<bool> seen(graph.size()); !pending.empty();) {
      NodeId id = pending.pop_back_val().node;
      if (seen[id])
        continue;
      seen[id] = true;
      // A sum, since an edit may renumber the nodes.
      fingerprint += mixHash(mixHash(1, int(graph[id].op)), graph[id].operands.size());
      pending.append(graph[id].operands);
      if (size_t(id) < body.results.size())
        readCarry(id);
    }
  };
  Values inCondition(condition.results), inBody;
  auto readCarry = [&](NodeId carry) { inBody.push_back(body.results[carry]); };
  walk(condition, inCondition, readCarry);
  walk(body, inBody, readCarry);
  return fingerprint;
}

} // namespace snug::reduce
