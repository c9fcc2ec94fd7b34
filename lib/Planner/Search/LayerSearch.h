//===- LayerSearch.h - Plans a deep graph one kind of layer at a time -----===//
//
// Each pass over a layer is a block, which is searched as a graph of its own, and
// equal blocks share one search. What is left to choose is how much room the blocks
// get, which inputs are kept as checkpoints, and what else to keep if there is room
// to spare. Those choices are priced from the blocks' figures alone.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Layers/Blocks.h"
#include "Search.h"

namespace snug {

class LayerSearch {
public:
  LayerSearch(DraftRef whole, const Setting &setting, Layering layering)
      : whole(std::move(whole)), setting(setting), blocks(*this->whole, setting, std::move(layering)) {}

  /// The fastest draft found within `target`, or else the smallest.
  DraftRef plan(Search &search, int64_t target);

private:
  /// Passes over the layers, with a draft for each.
  struct Arrangement {
    std::vector<Pass> passes;
    std::vector<int> keeping;
    std::vector<LayerBlock> blocks;
    std::vector<Front *> fronts;
    std::vector<DraftRef> drafts;

    double liveBytes(size_t number) const { return blocks[number].passingBytes + double(drafts[number]->peakBytes); }
    double peakBytes() const;
    double seconds() const;
    std::pair<double, double> rankFor(double target) const { return {std::max(peakBytes(), target), seconds()}; }
  };

  /// Each block may take `room` beside its own inputs and outputs.
  Arrangement arrange(Search &search, std::vector<Pass> passes, std::vector<int> keeping, int64_t room) const;
  Arrangement arrangeWithin(Search &search, double target) const;
  Arrangement arrangeFastest(Search &search) const;
  Arrangement withSegments(Search &search, const Arrangement &plain, double target, int64_t room) const;
  Arrangement keepingMore(Search &search, Arrangement arrangement, double target, int64_t room) const;
  std::vector<int> affordableKeeping(const Arrangement &arrangement, int keeping, double target) const;
  std::vector<LayerMemory> memoryOfLayers(const Arrangement &plain) const;
  DraftRef join(Search &search, const Arrangement &arrangement) const;
  std::string describe(const Arrangement &arrangement) const;

  DraftRef whole;
  const Setting &setting;
  Blocks blocks;
  /// What the last whole draft took beyond the figures of its blocks.
  double unforeseenBytes = 0;
};

} // namespace snug
