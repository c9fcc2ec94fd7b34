//===- Subnormals.h - Restores what a bf16 matrix unit flushes to zero ----===//
//
// Every such unit reads a subnormal factor as zero, and flushes subnormal sums.
// Most blocks are proved safe by their smallest factors, or sums. In the others, a sum is
// taken again in f32 if one of its terms is at risk and the sum is small enough
// for that to show. Both tests look only at the sum's own terms, so its bits do
// not depend on the tile that it is in.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "MatrixUnit.h"

namespace snug::cpu {

/// The range of some bf16 numbers, as their bits without the sign. Zeros do not count.
struct Magnitudes {
  uint16_t least = 0x7fff, most = 0;

  /// Takes in `count` words of each row, in whole vectors.
  void include(const uint32_t *words, int64_t count, int64_t rows, int64_t stride);
};

/// Whether a unit may flush a factor, a product or a sum of numbers in these ranges.
bool mayFlush(Magnitudes a, Magnitudes b);

/// Whether the tile's sums are too large for a flush to have mattered, whatever A holds.
bool areTrusted(const Tile &tile, Magnitudes b);

/// Replaces each of the tile's sums to which a flush may have mattered. The ranges cover its factors.
void mendFlushedSums(const Tile &tile, Magnitudes a, Magnitudes b);

} // namespace snug::cpu
