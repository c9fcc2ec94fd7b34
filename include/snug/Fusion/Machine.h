//===- Machine.h - Prices work on some threads of a processor -------------===//

#pragma once

#include "snug/Graph/Shape.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Target/Processor.h"

#include <algorithm>
#include <cmath>

namespace snug {

/// All times are seconds on one thread.
struct Machine {
  static constexpr double kForkAndJoin = 2e-6;

  const Processor &processor;
  int threads = 1;

  /// One addition's worth of work on one element.
  double operation(DType type) const { return processor.operationSeconds * (byteWidth(type) > 4 ? 2 : 1); }
  /// Half of a multiply-add in a contraction.
  double flop(DType type) const { return processor.flopSeconds * (byteWidth(type) > 4 ? 2 : 1); }
  double launch() const { return processor.launchSeconds; }

  /// Moving one byte. What has been touched since it last was, or else the size of its array, says which cache it is
  /// in.
  double byte(int64_t arrayBytes) const {
    for (const auto *level = processor.memory.begin(); level != processor.memory.end(); ++level) {
      if (arrayBytes > level->bytes)
        continue;
      if (level == processor.memory.begin() || !processor.blendsLevels)
        return level->seconds;
      double share = double(arrayBytes - level[-1].bytes) / double(level->bytes - level[-1].bytes);
      return level[-1].seconds + share * (level->seconds - level[-1].seconds);
    }
    return processor.memory.back().seconds;
  }

  /// The time that is worth spending to do without an arena of this size: about what its pages cost to map.
  double rent(int64_t arenaBytes) const {
    return double(std::max<int64_t>(arenaBytes - processor.freeArenaBytes, 0)) * processor.arenaSecondsPerByte;
  }

  /// Each thread must get more work than it takes to hand it over.
  int threadsFor(double seconds) const { return int(std::clamp(seconds / 6e-6, 1.0, double(threads))); }

  /// The time of a kernel that is `seconds` of work, over `points` that can run at once.
  double elapsed(double seconds, double points) const {
    // Threads wait for the slowest, and read what other cores have cached.
    constexpr double kSharingLoss = 1.12;
    if (!processor.hasHostThreads)
      return launch() + seconds * std::max(1.0, processor.pointsToFill / points);
    int used = threadsFor(seconds);
    return launch() + (used == 1 ? seconds : kForkAndJoin + seconds * kSharingLoss / used);
  }
};

} // namespace snug
