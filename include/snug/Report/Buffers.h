//===- Buffers.h - Questions about a report's buffers ---------------------===//

#pragma once

#include "snug/Report/Report.h"

#include <llvm/ADT/ArrayRef.h>

namespace snug::report {

/// Larger figures in a file are refused, so that no sum of them overflows.
constexpr int64_t kMostBytes = int64_t(1) << 60;

using BufferList = std::vector<const ReportBuffer *>;

inline bool isTemporary(const ReportBuffer &buffer) { return buffer.kind >= ReportBuffer::Kind::Temp; }
/// With every worker's copy.
inline int64_t allBytes(const ReportBuffer &buffer) { return buffer.bytes * buffer.copies; }

/// Every buffer except those that only hold frames, the largest first.
BufferList arraysOf(const Report &report);
BufferList temporariesOf(const Report &report);
/// The temporaries that are alive at the peak.
BufferList peakOf(const Report &report);

/// Joins buffers that read alike, such as one from each layer, into one with more `copies`. The largest come first.
std::vector<ReportBuffer> joinAlike(const BufferList &buffers);

/// Sets `liveBytes`, `peakStep` and each `atPeak` from the lifetimes. Unused room in a frame is not alive.
void markPeak(Report &report);

/// "f32[64,512]", or "8 x f32[64,512]" where each worker has one.
std::string shapeWithCopies(const ReportBuffer &buffer);

} // namespace snug::report
