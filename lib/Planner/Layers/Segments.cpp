//===- Segments.cpp - Chooses which layers are replayed from which checkpoints -===//

#include "Segments.h"

#include <algorithm>

namespace snug {
namespace {

/// Six levels reverse 2,000 layers with seven checkpoints.
constexpr int kDeepest = 6;
/// Ends of a segment that are compared, for the one that holds least.
constexpr int kEndsTried = 4;

class SegmentScheduler {
public:
  explicit SegmentScheduler(llvm::ArrayRef<LayerMemory> layers) : layers(layers) {}

  /// How far towards `end` the layers from `first` can be reversed.
  int reach(int first, int end, double room, int depth) const {
    if (depth == 0) {
      for (; first < end && layers[first].needed <= room; ++first)
        room -= layers[first].kept;
      return first;
    }
    for (int furthest = first;;) {
      int limit = reach(first, end, room, depth - 1);
      furthest = std::max(furthest, limit);
      if (limit == first || limit == end)
        return furthest;
      int cut = bestCut(first, limit);
      room -= checkpointBytes(first, cut);
      first = cut;
    }
  }

  /// The layers must be within reach.
  void reverse(int first, int end, double room, int depth) {
    if (depth == 0) {
      for (int layer = first; layer < end; ++layer)
        passes.push_back({layer, false});
      for (int layer = end; layer-- > first;)
        passes.push_back({layer, true});
      return;
    }
    int limit = reach(first, end, room, depth - 1);
    if (limit == end || limit == first)
      return reverse(first, end, room, depth - 1);
    int cut = bestCut(first, limit);
    // The last segment is no longer than it must be.
    auto leavesLittle = [&](int at) { return reach(at, end, room - checkpointBytes(first, at), depth - 1) == end; };
    if (leavesLittle(cut))
      for (int shorter = cut - 1; shorter > first && shorter + kEndsTried >= cut; --shorter)
        cut = leavesLittle(shorter) ? shorter : cut;
    for (int layer = first; layer < cut; ++layer)
      passes.push_back({layer, false});
    reverse(cut, end, room - checkpointBytes(first, cut), depth);
    reverse(first, cut, room, depth - 1);
  }

  std::vector<Pass> passes;

private:
  double checkpointBytes(int first, int cut) const {
    double bytes = 0;
    for (const LayerMemory &layer : layers.slice(first, cut - first))
      for (auto [size, lastReader] : layer.handedOn)
        bytes += lastReader >= cut ? size : 0;
    return bytes;
  }

  int bestCut(int first, int limit) const {
    auto bytesPerLayer = [&](int cut) { return checkpointBytes(first, cut) / (cut - first); };
    int best = limit;
    for (int cut = limit - 1; cut > std::max(first, limit - kEndsTried); --cut)
      best = bytesPerLayer(cut) < bytesPerLayer(best) ? cut : best;
    return best;
  }

  llvm::ArrayRef<LayerMemory> layers;
};

} // namespace

std::vector<Pass> thereAndBack(int layers) {
  SegmentScheduler scheduler({});
  scheduler.reverse(0, layers, 0, 0);
  return std::move(scheduler.passes);
}

std::vector<Pass> scheduleSegments(llvm::ArrayRef<LayerMemory> layers, double bytes) {
  constexpr double kLoosening = 1.03;
  SegmentScheduler scheduler(layers);
  int count = int(layers.size());
  for (const LayerMemory &layer : layers)
    bytes = std::max({bytes, layer.needed, 1.0});
  for (;; bytes *= kLoosening)
    for (int depth = 0; depth <= kDeepest; ++depth)
      if (scheduler.reach(0, count, bytes, depth) == count) {
        scheduler.reverse(0, count, bytes, depth);
        return std::move(scheduler.passes);
      }
}

} // namespace snug
