//===- Buffers.cpp - Questions about a report's buffers -------------------===//

#include "snug/Report/Buffers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace snug::report {

BufferList arraysOf(const Report &report) {
  std::vector<bool> holdsFrames(report.buffers.size());
  for (const ReportBuffer &buffer : report.buffers)
    if (buffer.parent >= 0)
      holdsFrames[buffer.parent] = true;
  BufferList arrays;
  for (size_t index = 0; index < report.buffers.size(); ++index)
    if (!holdsFrames[index])
      arrays.push_back(&report.buffers[index]);
  std::ranges::stable_sort(arrays, std::greater(), [](const ReportBuffer *buffer) { return allBytes(*buffer); });
  return arrays;
}

BufferList temporariesOf(const Report &report) {
  BufferList temporaries = arraysOf(report);
  std::erase_if(temporaries, [](const ReportBuffer *buffer) { return !isTemporary(*buffer); });
  return temporaries;
}

BufferList peakOf(const Report &report) {
  BufferList alive = temporariesOf(report);
  std::erase_if(alive, [](const ReportBuffer *buffer) { return !buffer->atPeak; });
  return alive;
}

std::vector<ReportBuffer> joinAlike(const BufferList &buffers) {
  std::map<std::tuple<std::vector<std::string>, int64_t, bool>, size_t> groupOf;
  std::vector<ReportBuffer> groups;
  for (const ReportBuffer *buffer : buffers) {
    auto [entry, isNew] = groupOf.try_emplace(
        {{buffer->shape, buffer->origin, buffer->source.str(), buffer->reason}, buffer->bytes, buffer->atPeak},
        groups.size());
    if (isNew)
      groups.push_back(*buffer);
    else
      groups[entry->second].copies += buffer->copies;
  }
  std::ranges::stable_sort(groups, std::greater(), allBytes);
  return groups;
}

void markPeak(Report &report) {
  std::map<int64_t, int64_t> changes;
  for (const ReportBuffer *buffer : temporariesOf(report)) {
    changes[buffer->first] += allBytes(*buffer);
    changes[buffer->last + 1] -= allBytes(*buffer);
  }
  int64_t live = 0;
  for (auto [step, change] : changes)
    if (live += change; live > report.liveBytes) {
      report.peakStep = step;
      report.liveBytes = live;
    }
  for (ReportBuffer &buffer : report.buffers)
    buffer.atPeak = buffer.first <= report.peakStep && report.peakStep <= buffer.last;
}

std::string shapeWithCopies(const ReportBuffer &buffer) {
  return buffer.copies > 1 ? fmt::format("{} x {}", buffer.copies, buffer.shape) : buffer.shape;
}

} // namespace snug::report
