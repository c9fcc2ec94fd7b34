//===- Front.h - What the searches have learnt about one graph ------------===//
//
// Equal layers share a front, and so does a loop's body from one point of the Pareto
// front to the next. Each is searched once for a size, and its drafts are reused.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Cost/Draft.h"

#include <map>

namespace snug {

class LayerSearch;

struct Front {
  Front(DraftRef start, Setting setting);
  ~Front();

  /// The fastest known draft within `bytes`, or else the smallest.
  DraftRef bestWithin(int64_t bytes) const;
  /// Whether another search for `target` could find what the earlier ones did not.
  bool isWorthSearching(int64_t target) const;

  const DraftRef start;
  const Setting setting;
  /// For a block, what `speedUp` makes of the start.
  DraftRef fastest;
  std::vector<DraftRef> known;
  struct Attempt {
    int64_t target = 0, reached = 0;
  };
  std::vector<Attempt> attempts;

  /// Absent until layers have been looked for, and null if there are none.
  std::optional<std::unique_ptr<LayerSearch>> layers;
  /// How many times in a row planning by layers has beaten moves on the whole graph.
  int layerWins = 0;
};

/// One front for all graphs that compute the same in the same setting.
class Fronts {
public:
  explicit Fronts(Estimator &estimator) : estimator(estimator) {}

  Front &of(const Region &region, const Setting &setting);

private:
  struct Entry {
    Region region;
    std::unique_ptr<Front> front;
  };

  Estimator &estimator;
  std::multimap<uint64_t, Entry> entries;
};

} // namespace snug
