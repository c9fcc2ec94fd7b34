//===- SmallFloat.cpp - The codes of the floats of 8 bits and fewer -------===//

#include "snug/Graph/SmallFloat.h"

#include "Semantics.h"

#include <cmath>

namespace snug {

SmallFloat SmallFloat::of(DType type) {
  using llvm::APFloat;
  const llvm::fltSemantics &semantics = semanticsOf(type);
  auto codeOf = [](const APFloat &number) { return uint8_t(number.bitcastToAPInt().getZExtValue()); };
  SmallFloat format{.fractionBits = infoOf(type).fractionBits,
                    .leastExponent = APFloat::semanticsMinExponent(semantics),
                    .signBit = uint8_t(APFloat::semanticsHasSignedRepr(semantics) << (bitWidth(type) - 1)),
                    .largest = codeOf(APFloat::getLargest(semantics)),
                    .hasInfinity = APFloat::semanticsHasInf(semantics),
                    .hasNan = APFloat::semanticsHasNaN(semantics)};
  format.nan = format.hasNan ? codeOf(APFloat::getQNaN(semantics)) : format.signBit;
  format.overflow = format.hasInfinity ? format.largest + 1 : format.hasNan ? format.nan : format.largest;
  format.hasNegativeZero = format.signBit && !(format.hasNan && format.nan == format.signBit);
  return format;
}

uint8_t SmallFloat::encode(double value) const {
  uint8_t sign = std::signbit(value) ? signBit : 0;
  if (std::isnan(value) || (!signBit && value <= 0))
    return hasNan ? nan | sign : nan;
  if (std::isinf(value))
    return overflow | sign;
  int exponent = std::max(std::ilogb(value), leastExponent);
  // A normal number's leading bit adds the first step of the exponent, which a format without a zero has no need of.
  int units = int(std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
  int code = std::max(((exponent - leastExponent) << fractionBits) + units - !signBit, 0);
  return code > largest ? overflow | sign : code == 0 && !hasNegativeZero ? 0 : code | sign;
}

} // namespace snug
