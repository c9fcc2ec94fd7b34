//===- SmallCodes.cpp - Converts between numbers and the codes of small types -===//

#include "SmallCodes.h"

#include "snug/Graph/SmallFloat.h"

#include <bit>
#include <cmath>

namespace snug {
namespace {

using enum DType;

int biasOf(DType wide) { return wide == F64 ? 1023 : 127; }

Term decodeFloat(Term codes, const SmallFloat &format) {
  int fraction = infoOf(F32).fractionBits;
  Term code = codes.as(S32), infinity = code.withBits(0x7f800000), nan = code.withBits(0x7fc00000);
  // The least power of two is subnormal in F32.
  if (!format.signBit)
    return select(code == format.nan, nan, select(code == 0, code.with(1 << (fraction - 1)), code << fraction))
        .bitsAs(F32);

  Term size = code & (format.signBit - 1);
  Term normal = (size << (fraction - format.fractionBits)) + ((biasOf(F32) + format.leastExponent - 1) << fraction);
  Term subnormal = size.as(F32) * std::ldexp(1.0, format.leastExponent - format.fractionBits);
  Term bits = select(size < (1 << format.fractionBits), subnormal.bitsAs(S32), normal);
  if (format.hasNan && format.hasNegativeZero)
    bits =
        select(size > format.largest, format.hasInfinity ? select(size == format.overflow, infinity, nan) : nan, bits);
  bits = bits | ((code & format.signBit) << std::countl_zero(uint32_t(format.signBit)));
  return (format.hasNegativeZero ? bits : select(code == format.nan, nan, bits)).bitsAs(F32);
}

/// Takes F32 or F64.
Term encodeFloat(Term x, const SmallFloat &format) {
  DType wide = x.type(), word = integerTypeOfBits(bitWidth(wide), true);
  int dropped = infoOf(wide).fractionBits - format.fractionBits, noZero = !format.signBit;
  Term magnitude = abs(x), bits = magnitude.bitsAs(word);
  // Without a fraction, the bit that decides a tie is the leading one.
  Term odd = format.fractionBits ? (bits >> dropped) & 1 : bits.with(1);
  Term rounded = (bits + (odd + bits.withBits((uint64_t(1) << (dropped - 1)) - 1))) >> dropped;
  Term normal = rounded - ((biasOf(wide) + format.leastExponent - 1 + noZero) << format.fractionBits);
  Term units = apply(ScalarOp::RoundEven, magnitude * std::ldexp(1.0, format.fractionBits - format.leastExponent));
  Term subnormal = noZero ? apply(ScalarOp::Max, units.as(word) - 1, bits.with(0)) : units.as(word);
  Term code = select(magnitude < std::ldexp(1.0, format.leastExponent + noZero), subnormal, normal);
  code = select(code > format.largest, code.with(format.overflow), code);
  if (noZero)
    return select(x > 0, code, code.with(format.nan)).as(U8);

  Term sign = select(x.bitsAs(word) < 0, code.with(format.signBit), code.with(0)), nan = code.with(format.nan);
  code = format.hasNegativeZero ? code | sign : select(code == 0, code, code | sign);
  return select(x != x, format.hasNan ? nan | sign : nan, code).as(U8);
}

} // namespace

Term decodeSmall(Term codes, DType type) {
  if (isFloat(type))
    return decodeFloat(codes, SmallFloat::of(type));
  double signBit = 1 << (bitWidth(type) - 1);
  return isSigned(type) ? (codes ^ codes.with(signBit)).as(S8) - signBit : codes;
}

Term encodeSmall(Term values, DType type) {
  // F64 holds any integer that is near enough to a tie to matter, so nothing is rounded twice.
  if (isFloat(type))
    return encodeFloat(values.as(bitWidth(values.type()) < 32 || values.type() == F32 ? F32 : F64),
                       SmallFloat::of(type));
  int count = 1 << bitWidth(type), least = isSigned(type) ? -count / 2 : 0;
  if (isFloat(values.type())) {
    values = values.as(S8);
    values = apply(ScalarOp::Min, apply(ScalarOp::Max, values, values.with(least)), values.with(least + count - 1));
  }
  return values.as(U8) & (count - 1);
}

} // namespace snug
