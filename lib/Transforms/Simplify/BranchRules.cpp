//===- BranchRules.cpp - Leaves a Case only what it decides ---------------===//
//
// A constant index picks its branch. Otherwise constants and broadcasts move
// in, unused arguments go, and a result that every branch passes through from
// the same argument is that argument.
//
//===----------------------------------------------------------------------===//

#include "RegionBuilder.h"
#include "Rules.h"

#include <llvm/ADT/Sequence.h>

#include <set>

namespace snug {
namespace {

/// The argument that every branch returns as result `r`, if there is one.
Value passedThrough(const Node &node, int r) {
  Value first = node.regions[0]->results[r];
  bool isCommon = llvm::all_of(node.regions, [&](const Region &branch) { return branch->results[r] == first; });
  return isCommon && first.node < node.regions[0]->parameterCount ? node.operands[first.node + 1] : Value();
}

} // namespace

Values simplifyCase(Simplifier &s, const Node &node) {
  ArrayRef<Value> arguments = ArrayRef(node.operands).drop_front();
  std::optional<int64_t> index = node.regions.size() == 1 ? 0 : s.integerOf(node.operands[0]);
  if (index)
    return s.inlineGraph(*node.regions[std::min<uint64_t>(*index, node.regions.size() - 1)], arguments);

  Values results;
  SmallVector<bool> isDecided;
  for (int r = 0; r < node.resultCount(); ++r)
    isDecided.push_back(!results.emplace_back(passedThrough(node, r)));
  if (llvm::is_contained(isDecided, false)) {
    for (auto [result, decided] : llvm::zip_equal(results, dropUnusedResults(s, node, isDecided)))
      result = result ? result : decided;
    return results;
  }

  std::vector<bool> isRead(arguments.size());
  for (const Region &branch : node.regions)
    for (auto [k, count] : llvm::zip(llvm::seq(arguments.size()), useCounts(*branch)))
      isRead[k] = isRead[k] || count > 0;
  if (!llvm::is_contained(isRead, false) &&
      std::set<Value>(arguments.begin(), arguments.end()).size() == arguments.size() &&
      llvm::none_of(arguments, [&](Value argument) { return isFreeToRepeat(s[argument]); }))
    return {};
  Node copy = node;
  for (Region &branch : copy.regions) {
    RegionBuilder inner(s);
    Values inside;
    for (auto [k, argument] : llvm::enumerate(arguments))
      inside.push_back(isRead[k] ? inner.capture(argument) : Value());
    branch = inner.finishRegion(inner.inlineGraph(*branch, inside));
    copy.operands = inner.captured;
  }
  copy.operands.insert(copy.operands.begin(), node.operands[0]);
  return s.add(std::move(copy));
}

} // namespace snug
