//===- Machine.h - The prices that the planner weighs ---------------------===//
//
// A notional core of about 3 GHz with 512-bit vectors, 1 MiB of L2 and a share
// of L3; or a mid-range GPU. Only the ratios matter, and they are fixed so that
// a plan is the same wherever it is made.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Shape.h"
#include "snug/Support/Arithmetic.h"

#include <algorithm>
#include <cmath>

namespace snug {

/// All times are seconds on one thread.
struct Machine {
  static constexpr double kForkAndJoin = 2e-6;

  bool gpu = false;
  int threads = 1;

  /// One addition's worth of work on one element.
  double operation(DType type) const { return (gpu ? 1e-13 : 1e-11) * (byteWidth(type) > 4 ? 2 : 1); }
  /// Half of a multiply-add in a contraction.
  double flop(DType type) const { return (gpu ? 1e-13 : 6e-12) * (byteWidth(type) > 4 ? 2 : 1); }
  double launch() const { return gpu ? 4e-6 : 1e-8; }

  /// Moving one byte. What has been touched since it last was, or else the size of its array, says which cache it is
  /// in.
  double byte(int64_t arrayBytes) const {
    if (gpu)
      return arrayBytes <= 2 * kMiB ? 1e-12 : 2.5e-12;
    constexpr struct {
      int64_t bytes;
      double seconds;
    } kLevels[] = {{16 * kKiB, 2e-12},      {64 * kKiB, 5e-12},  {640 * kKiB, 6e-12},
                   {3 * kMiB / 2, 1.2e-11}, {6 * kMiB, 1.5e-11}, {24 * kMiB, 4.5e-11}};
    for (const auto *level = kLevels; level != std::end(kLevels); ++level) {
      if (arrayBytes > level->bytes)
        continue;
      if (level == kLevels)
        return level->seconds;
      double share = double(arrayBytes - level[-1].bytes) / double(level->bytes - level[-1].bytes);
      return level[-1].seconds + share * (level->seconds - level[-1].seconds);
    }
    return std::end(kLevels)[-1].seconds;
  }

  /// The time that is worth spending to do without an arena of this size: about what its pages cost to map.
  double rent(int64_t arenaBytes) const {
    return double(std::max<int64_t>(arenaBytes - (gpu ? 256 : 32) * kMiB, 0)) * (gpu ? 2e-12 : 1e-10);
  }

  /// Each thread must get more work than it takes to hand it over.
  int threadsFor(double seconds) const { return int(std::clamp(seconds / 6e-6, 1.0, double(threads))); }

  /// The time of a kernel that is `seconds` of work, over `points` that can run at once.
  double elapsed(double seconds, double points) const {
    constexpr double kPointsToFillGpu = 65536;
    // Threads wait for the slowest, and read what other cores have cached.
    constexpr double kSharingLoss = 1.12;
    if (gpu)
      return launch() + seconds * std::max(1.0, kPointsToFillGpu / points);
    int used = threadsFor(seconds);
    return launch() + (used == 1 ? seconds : kForkAndJoin + seconds * kSharingLoss / used);
  }
};

} // namespace snug
