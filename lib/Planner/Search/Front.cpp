//===- Front.cpp - What the searches have learnt about one graph ----------===//

#include "Front.h"

#include "LayerSearch.h"
#include "snug/Graph/Equality.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

Front::Front(DraftRef start, Setting setting) : start(start), setting(std::move(setting)), known{std::move(start)} {}
Front::~Front() = default;

DraftRef Front::bestWithin(int64_t bytes) const {
  // Later drafts have been through more, so they win ties.
  return std::ranges::min(llvm::reverse(known), {}, [&](const DraftRef &draft) { return draft->rankFor(bytes); });
}

bool Front::isWorthSearching(int64_t target) const {
  // A draft found for under half the room may be needlessly slow, and aiming far lower may get further.
  int failures = 0;
  for (auto [aim, reached] : attempts) {
    if (reached <= aim ? reached <= target && target / 2 < aim : target < reached && target >= aim / 2)
      return false;
    failures += reached > aim && target < reached;
  }
  return failures < 2;
}

Front &Fronts::of(const Region &region, const Setting &setting) {
  uint64_t hash = structuralHash(*region);
  for (auto [at, end] = entries.equal_range(hash); at != end; ++at)
    if (at->second.front->setting == setting && computeAlike(*at->second.region, *region))
      return *at->second.front;
  auto front = std::make_unique<Front>(estimator.draft(region, setting), setting);
  return *entries.emplace(hash, Entry{region, std::move(front)})->second.front;
}

} // namespace snug
