//===- DiffMatch.cpp - Pairs the buffers of two reports -------------------===//
//
// Names, numbers and often line numbers change between versions. So buffers are
// paired in rounds, by ever looser descriptions of what they are, and among equal
// descriptions in order of time. Each round is one sort.
//
//===----------------------------------------------------------------------===//

#include "snug/Report/Buffers.h"
#include "snug/Report/Diff.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>
#include <map>

namespace snug::report {
namespace {

enum Trait : unsigned {
  Shape = 1,
  Origin = 2,
  Line = 4,
  Reason = 8,
  /// Type and size, which a change of layout or a reshape keeps.
  Size = 16,
  /// Type and rank, which a change of a dimension keeps.
  Form = 32,
  /// An argument's position.
  Position = 64,
};
constexpr std::array<unsigned, 9> kRounds = {Position,
                                             Shape | Origin | Line | Reason,
                                             Shape | Origin | Line,
                                             Shape | Line,
                                             Shape | Origin,
                                             Shape,
                                             Size | Line,
                                             Size,
                                             Form | Origin | Line};

/// Nothing if the buffer lacks one of the traits.
std::optional<std::string> describe(const ReportBuffer &buffer, unsigned traits) {
  // Whether a buffer is a worker's own is a matter of the plan, not of what it holds.
  std::string key(isTemporary(buffer) ? "temp" : nameOf(buffer.kind));
  if (((traits & Line) && !buffer.source.known()) ||
      ((traits & Position) && buffer.kind != ReportBuffer::Kind::Argument))
    return std::nullopt;
  auto add = [&](Trait trait, auto part) {
    if (traits & trait)
      key += '\n' + part();
  };
  std::string type = buffer.shape.substr(0, buffer.shape.find('['));
  add(Position, [&] { return buffer.name; });
  add(Shape, [&] { return buffer.shape; });
  add(Origin, [&] { return buffer.origin; });
  // A checkout's folder may differ between the runs.
  add(Line, [&] { return buffer.source.str().substr(buffer.source.file.rfind('/') + 1); });
  add(Reason, [&] { return buffer.reason; });
  add(Size, [&] { return type + ' ' + std::to_string(buffer.bytes); });
  add(Form, [&] { return type + std::string(std::ranges::count(buffer.shape, ','), ','); });
  return key;
}

using Pair = std::pair<const ReportBuffer *, const ReportBuffer *>;

/// Moves the buffers that agree in `traits` to `pairs`.
void pairRound(BufferList &olds, BufferList &news, unsigned traits, std::vector<Pair> &pairs) {
  // Descending, so that the earliest is at the back.
  std::map<std::string, std::vector<size_t>> waiting;
  for (size_t index = olds.size(); index-- > 0;)
    if (std::optional<std::string> key = describe(*olds[index], traits))
      waiting[*key].push_back(index);
  for (const ReportBuffer *&buffer : news) {
    std::optional<std::string> key = describe(*buffer, traits);
    if (auto found = key ? waiting.find(*key) : waiting.end(); found != waiting.end() && !found->second.empty()) {
      pairs.emplace_back(std::exchange(olds[found->second.back()], nullptr), std::exchange(buffer, nullptr));
      found->second.pop_back();
    }
  }
  std::erase(olds, nullptr);
  std::erase(news, nullptr);
}

/// Those alive at the peak pair with each other first, so that what is left of them is what moved the peak. A buffer
/// with no partner is paired with null.
std::vector<Pair> pairBuffers(const Report &before, const Report &after) {
  BufferList olds, news;
  std::vector<Pair> pairs;
  for (bool atPeak : {true, false}) {
    for (auto [report, unpaired] : {std::pair(&before, &olds), std::pair(&after, &news)}) {
      llvm::copy_if(arraysOf(*report), std::back_inserter(*unpaired),
                    [&](auto *each) { return each->atPeak == atPeak; });
      std::ranges::stable_sort(*unpaired, {}, &ReportBuffer::first);
    }
    for (unsigned traits : kRounds)
      pairRound(olds, news, traits, pairs);
  }
  for (const ReportBuffer *buffer : olds)
    pairs.emplace_back(buffer, nullptr);
  for (const ReportBuffer *buffer : news)
    pairs.emplace_back(nullptr, buffer);
  return pairs;
}

std::optional<Change::Kind> kindOf(const ReportBuffer *before, const ReportBuffer *after) {
  if (!before || !after)
    return after ? Change::Kind::New : Change::Kind::Gone;
  if (allBytes(*before) != allBytes(*after))
    return allBytes(*after) > allBytes(*before) ? Change::Kind::Grew : Change::Kind::Shrank;
  if (before->atPeak != after->atPeak)
    return after->atPeak ? Change::Kind::JoinedPeak : Change::Kind::LeftPeak;
  return std::nullopt;
}

void addTo(Change &change, std::vector<const ReportBuffer *> &side, const ReportBuffer *buffer, int64_t sign) {
  if (!buffer)
    return;
  side.push_back(buffer);
  change.bytes += sign * allBytes(*buffer);
  change.peakBytes += buffer->atPeak ? sign * allBytes(*buffer) : 0;
}

} // namespace

std::string_view nameOf(Change::Kind kind) {
  static constexpr std::array names = {"new", "gone", "grew", "shrank", "joined the peak", "left the peak"};
  return names[size_t(kind)];
}

std::vector<Change> findChanges(const Report &before, const Report &after) {
  auto groupKey = [](const ReportBuffer *buffer) {
    if (!buffer)
      return std::string();
    return *describe(*buffer, Shape | Origin) + '\n' + buffer->source.str() + '\n' + std::to_string(allBytes(*buffer)) +
           (buffer->atPeak ? "+" : "-");
  };
  std::map<std::pair<std::string, std::string>, Change> groups;
  for (auto [old, now] : pairBuffers(before, after))
    if (std::optional<Change::Kind> kind = kindOf(old, now)) {
      Change &change = groups[{groupKey(old), groupKey(now)}];
      change.kind = *kind;
      addTo(change, change.before, old, -1);
      addTo(change, change.after, now, 1);
    }

  std::vector<Change> changes;
  for (auto &[key, change] : groups)
    changes.push_back(std::move(change));
  int64_t direction = after.totalBytes() < before.totalBytes() ? -1 : 1;
  std::ranges::stable_sort(changes, std::greater(), [](const Change &change) {
    return std::pair(std::abs(change.peakBytes), std::abs(change.bytes));
  });
  auto cause = std::ranges::find_if(changes, [&](const Change &change) { return direction * change.peakBytes > 0; });
  if (cause != changes.end())
    std::rotate(changes.begin(), cause, cause + 1);
  return changes;
}

} // namespace snug::report
