//===- LayerSearch.cpp - Plans a deep graph one kind of layer at a time ---===//

#include "LayerSearch.h"

#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <set>

namespace snug {
namespace {

/// Blocks get at least this fraction of the target.
constexpr int64_t kLeastRoomShare = 64;
/// Results that are a smaller fraction of the target are not counted on.
constexpr double kLeastLentShare = 8;
/// An estimate from parts may be a little under the whole. Each further try aims that much lower.
constexpr int kMostTries = 3;
constexpr double kMostUnforeseenShare = 8;
/// Where few layers are alike, all kinds of block share the work that this many nodes would get.
constexpr double kMostNodesInFull = 4000, kLeastEffort = 1.0 / 16;

int64_t portBytes(const Front &front) {
  const Graph &graph = front.start->graph;
  double bytes = 0;
  for (NodeId parameter : front.setting.dying)
    bytes += double(graph[parameter].shape().bytes());
  for (auto [number, result] : llvm::enumerate(graph.results))
    bytes += front.setting.isHeld(number) ? double(graph.shapeOf(result).bytes()) : 0;
  return int64_t(std::min(bytes, double(kMostBytes)));
}

std::vector<Pass> passesWithoutReplay(const Layering &layering) {
  std::vector<Pass> passes = thereAndBack(layering.layers);
  if (!layering.turnsBack)
    passes.resize(layering.layers);
  return passes;
}

int64_t powerBelow(double bytes) {
  return int64_t(std::bit_floor(uint64_t(std::clamp(bytes - 1, 0.0, double(kMostBytes)))));
}

} // namespace

double LayerSearch::Arrangement::peakBytes() const {
  double peak = 0;
  for (size_t number = 0; number < blocks.size(); ++number)
    peak = std::max(peak, liveBytes(number));
  return peak;
}

double LayerSearch::Arrangement::seconds() const {
  double total = 0;
  for (const DraftRef &draft : drafts)
    total += draft->seconds;
  return total;
}

LayerSearch::Arrangement LayerSearch::arrange(Search &search, std::vector<Pass> passes, std::vector<int> keeping,
                                              int64_t room) const {
  Arrangement made{std::move(passes), std::move(keeping)};
  made.blocks = blocks.of(made.passes, made.keeping);
  llvm::MapVector<Front *, DraftRef> kinds;
  double nodes = 0;
  for (Fragment &fragment : blocks.fragmentsOf(made.blocks)) {
    search.estimator.work += fragment.graph.size() / 2;
    Front &front = search.fronts.of(std::make_shared<const Graph>(std::move(fragment.graph)), fragment.setting);
    made.fronts.push_back(&front);
    nodes += kinds.try_emplace(&front).second ? double(nodesIn(front.start->graph)) : 0;
  }
  double effort = std::clamp(kMostNodesInFull / nodes, kLeastEffort, 1.0);
  for (auto &[front, draft] : kinds)
    draft = search.planBlock(*front, room == kNoLimit ? kNoLimit : portBytes(*front) + room, effort);
  for (Front *front : made.fronts)
    made.drafts.push_back(kinds[front]);
  return made;
}

std::vector<LayerMemory> LayerSearch::memoryOfLayers(const Arrangement &plain) const {
  const Layering &layering = blocks.layering;
  llvm::DenseSet<Value> readBackward;
  for (const LayerBlock &block : plain.blocks)
    if (block.pass.isBackward)
      readBackward.insert_range(block.inputs);
  std::vector<LayerMemory> layers(layering.layers);
  for (auto [number, block] : llvm::enumerate(plain.blocks)) {
    LayerMemory &layer = layers[block.pass.layer];
    layer.needed = std::max(layer.needed, plain.liveBytes(number));
    for (Value output : block.pass.isBackward ? ArrayRef<Value>() : block.outputs) {
      layer.kept += readBackward.contains(output) ? blocks.bytesOf(output) : 0;
      layer.handedOn.emplace_back(blocks.bytesOf(output), blocks.isMadeOnce(output.node)
                                                              ? layering.layers
                                                              : layering.places[output.node].lastReader);
    }
  }
  double below = 0;
  for (LayerMemory &layer : layers) {
    layer.needed = std::max(layer.needed - below, layer.kept);
    below += layer.kept;
  }
  return layers;
}

LayerSearch::Arrangement LayerSearch::withSegments(Search &search, const Arrangement &plain, double target,
                                                   int64_t room) const {
  std::vector<LayerMemory> layers = memoryOfLayers(plain);
  Arrangement best = plain;
  double aim = target;
  for (int tries = 0; tries < kMostTries && best.peakBytes() > target; ++tries) {
    Arrangement next = arrange(search, scheduleSegments(layers, aim), plain.keeping, room);
    aim -= next.peakBytes() - target;
    if (next.rankFor(target) >= best.rankFor(target) || next.seconds() > search.slowestSeconds)
      break;
    best = std::move(next);
  }
  return best;
}

/// Gives `keeping` to the layers that save most time for their bytes, as far as the target allows.
std::vector<int> LayerSearch::affordableKeeping(const Arrangement &arrangement, int keeping, double target) const {
  struct Offer {
    int layer = 0;
    double bytes = 0, worth = 0;
    size_t first = 0, last = 0;
  };
  std::vector<Offer> offers;
  std::vector<size_t> lastForward(blocks.layering.layers);
  std::vector<double> live;
  for (auto [number, block] : llvm::enumerate(arrangement.blocks)) {
    live.push_back(arrangement.liveBytes(number));
    int layer = block.pass.layer;
    if (!block.pass.isBackward) {
      lastForward[layer] = number;
      continue;
    }
    Blocks::Replay now = blocks.replayOf(layer, arrangement.keeping[layer]), then = blocks.replayOf(layer, keeping);
    if (double bytes = std::max(then.bytes - now.bytes, 1.0); then.seconds < now.seconds)
      offers.push_back({layer, bytes, (now.seconds - then.seconds) / bytes, lastForward[layer], number});
  }
  // Among equals, the last layers hold their values for the shortest time.
  llvm::stable_sort(offers, [](const Offer &a, const Offer &b) { return float(a.worth) > float(b.worth); });
  std::vector<int> chosen = arrangement.keeping;
  for (const Offer &offer : offers) {
    auto span = llvm::MutableArrayRef(live).slice(offer.first, offer.last + 1 - offer.first);
    if (*llvm::max_element(span) + offer.bytes > target)
      continue;
    chosen[offer.layer] = keeping;
    for (double &bytes : span)
      bytes += offer.bytes;
  }
  return chosen;
}

LayerSearch::Arrangement LayerSearch::keepingMore(Search &search, Arrangement arrangement, double target,
                                                  int64_t room) const {
  for (int keeping = 1; keeping <= Blocks::kKeepsAll; ++keeping) {
    double aim = target;
    for (int tries = 0; tries < kMostTries; ++tries) {
      std::vector<int> chosen = affordableKeeping(arrangement, keeping, aim);
      if (chosen == arrangement.keeping)
        break;
      Arrangement next = arrange(search, arrangement.passes, std::move(chosen), room);
      double excess = next.peakBytes() - target;
      if (next.rankFor(target) < arrangement.rankFor(target))
        arrangement = std::move(next);
      if (excess <= 0)
        break;
      aim -= excess;
    }
  }
  return arrangement;
}

LayerSearch::Arrangement LayerSearch::arrangeWithin(Search &search, double target) const {
  const Layering &layering = blocks.layering;
  std::vector<Pass> passes = passesWithoutReplay(layering);
  // Equal blocks take the fastest draft that fits wherever they stand.
  auto relax = [&](Arrangement &arrangement) {
    double limit = std::max(target, arrangement.peakBytes());
    llvm::DenseMap<Front *, double> passing;
    for (auto [block, front] : llvm::zip_equal(arrangement.blocks, arrangement.fronts))
      passing[front] = std::max(passing[front], block.passingBytes);
    for (auto [draft, front] : llvm::zip_equal(arrangement.drafts, arrangement.fronts))
      draft = front->bestWithin(int64_t(std::min(limit - passing[front], double(kMostBytes))));
  };

  std::optional<Arrangement> best;
  int64_t bestRoom = 0;
  for (int64_t room = powerBelow(target); !best || (room > 0 && double(room) * kLeastRoomShare >= target);) {
    Arrangement next = arrange(search, passes, std::vector<int>(layering.layers), room);
    double taken = 0;
    for (auto [draft, front] : llvm::zip_equal(next.drafts, next.fronts))
      taken = std::max(taken, double(draft->peakBytes - portBytes(*front)));
    bool fitsPlainly = next.peakBytes() <= target;
    if (!fitsPlainly && layering.turnsBack)
      next = withSegments(search, next, target, room);
    relax(next);
    if (!best || next.rankFor(target) < best->rankFor(target))
      std::tie(best, bestRoom) = std::pair(std::move(next), room);
    else if (best->peakBytes() <= target || room < bestRoom / 2)
      break;
    if (fitsPlainly)
      break;
    room = powerBelow(std::min(taken, double(room)));
  }
  if (layering.turnsBack && best->peakBytes() <= target) {
    best = keepingMore(search, std::move(*best), target, bestRoom);
    relax(*best);
  }
  return std::move(*best);
}

LayerSearch::Arrangement LayerSearch::arrangeFastest(Search &search) const {
  const Layering &layering = blocks.layering;
  std::vector<Pass> passes = passesWithoutReplay(layering);
  Machine machine{search.estimator.processor};
  auto priceOf = [&](const Arrangement &arrangement) {
    return arrangement.seconds() + machine.rent(int64_t(std::min(arrangement.peakBytes(), double(kMostBytes))));
  };
  std::optional<Arrangement> best;
  for (int keeping = Blocks::kKeepsAll; keeping >= (layering.turnsBack ? 1 : Blocks::kKeepsAll); --keeping)
    if (Arrangement next = arrange(search, passes, std::vector<int>(layering.layers, keeping), kNoLimit);
        !best || priceOf(next) < priceOf(*best))
      best = std::move(next);
  return std::move(*best);
}

std::string LayerSearch::describe(const Arrangement &arrangement) const {
  const Layering &layering = blocks.layering;
  std::string text =
      fmt::format("{} layers: planned as {} of block", layering.layers,
                  counted(int64_t(llvm::DenseSet<Front *>(llvm::from_range, arrangement.fronts).size()), "kind"));
  if (!layering.turnsBack)
    return text;
  int64_t replayed = 0;
  for (int layer = 0; layer + 1 < layering.layers; ++layer)
    replayed += blocks.replayOf(layer, arrangement.keeping[layer]).seconds > 0;
  if (replayed > 0)
    text += fmt::format("; {} replayed on the way back", replayed);
  if (int64_t again =
          llvm::count_if(arrangement.blocks, [](const LayerBlock &block) { return !block.pass.isBackward; }) -
          (layering.layers - 1);
      again > 0)
    text += fmt::format("; {} from checkpoints", counted(again, "more forward run"));
  return text;
}

DraftRef LayerSearch::join(Search &search, const Arrangement &arrangement) const {
  std::vector<Move> moves{{0, describe(arrangement)}};
  std::set<std::pair<SourceId, std::string_view>> listed;
  for (const DraftRef &draft : arrangement.drafts)
    for (const Move &move : draft->moves)
      if (listed.emplace(move.source, move.description).second)
        moves.push_back(move);
  return search.after(*whole, blocks.join(arrangement.blocks, arrangement.drafts), setting, moves);
}

DraftRef LayerSearch::plan(Search &search, int64_t target) {
  if (target == kNoLimit)
    return join(search, arrangeFastest(search));
  DraftRef best;
  // The blocks' figures know nothing of borrowing, so the first try counts on it.
  double lent = 0;
  for (auto [result, tie] : llvm::zip(whole->graph.results, setting.ties))
    lent += setting.lends && tie < 0 ? double(whole->graph.shapeOf(result).bytes()) : 0;
  double aim = double(target) - std::min(unforeseenBytes, double(target) / kMostUnforeseenShare) +
               (lent * kLeastLentShare >= double(target) ? std::min(lent, double(target)) : 0);
  for (int tries = 0; tries < kMostTries; ++tries) {
    Arrangement arrangement = arrangeWithin(search, std::max(aim, 1.0));
    DraftRef draft = join(search, arrangement);
    unforeseenBytes = std::max(double(draft->peakBytes) - arrangement.peakBytes(), 0.0);
    if (!best || draft->peakBytes < best->peakBytes)
      best = draft;
    if (draft->peakBytes <= target || (arrangement.peakBytes() > aim && aim <= double(target)))
      break;
    aim = std::min(aim, arrangement.peakBytes()) - double(draft->peakBytes - target);
    aim = std::max(aim, double(target) / 2);
  }
  return best;
}

} // namespace snug
