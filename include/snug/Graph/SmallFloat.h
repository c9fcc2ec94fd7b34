//===- SmallFloat.h - The codes of the floats of 8 bits and fewer ---------===//

#pragma once

#include "snug/Graph/DType.h"

namespace snug {

/// Codes without the sign bit ascend with the magnitudes that they stand for.
struct SmallFloat {
  int fractionBits = 0;
  /// Of the least normal number.
  int leastExponent = 0;
  /// It is 0 for the format that holds only powers of two, and has no zero either.
  uint8_t signBit = 0;
  uint8_t largest = 0;
  /// What a larger magnitude and a NaN become. Either may be the code that a negative zero would have.
  uint8_t overflow = 0, nan = 0;
  bool hasInfinity = false, hasNan = false, hasNegativeZero = false;

  static SmallFloat of(DType type);
  /// Rounds to nearest, ties to even.
  uint8_t encode(double value) const;
};

} // namespace snug
