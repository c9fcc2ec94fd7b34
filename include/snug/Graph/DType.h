//===- DType.h - Element types, from DTypes.def ---------------------------===//

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace snug {

enum class DType : uint8_t {
#define SNUG_TYPE(name, ...) name,
#include "snug/Graph/DTypes.def"
};

struct DTypeInfo {
  enum Kind : uint8_t { Boolean, Signed, Unsigned, Float, Complex, Order };

  DType type;
  std::string_view name;
  Kind kind;
  int bits;
  char numpyKind, lapackPrefix;
  int fractionBits = 0;
  /// How far a result may be from the interpreter's, as a share of its largest element.
  double tolerance = 0;

  static const DTypeInfo kAll[];
};

inline constexpr DTypeInfo DTypeInfo::kAll[] = {
#define SNUG_TYPE(name, ...) {DType::name, __VA_ARGS__},
#include "snug/Graph/DTypes.def"
};

constexpr const DTypeInfo &infoOf(DType type) { return DTypeInfo::kAll[size_t(type)]; }

constexpr std::string_view nameOf(DType type) { return infoOf(type).name; }
constexpr int bitWidth(DType type) { return infoOf(type).bits; }
constexpr int64_t byteWidth(DType type) { return (bitWidth(type) + 7) / 8; }
constexpr bool isSigned(DType type) { return infoOf(type).kind == DTypeInfo::Signed; }
constexpr bool isUnsigned(DType type) { return infoOf(type).kind == DTypeInfo::Unsigned; }
constexpr bool isInteger(DType type) { return isSigned(type) || isUnsigned(type); }
constexpr bool isFloat(DType type) { return infoOf(type).kind == DTypeInfo::Float; }
/// A float that is only stored, and is computed in F32.
constexpr bool isHalf(DType type) { return isFloat(type) && byteWidth(type) < 4; }
/// Several of its elements share a byte where a caller sees them.
constexpr bool isPacked(DType type) { return bitWidth(type) % 8 != 0; }
/// It has no arithmetic of its own, and the rewrites start by expanding it into bytes.
constexpr bool isSmall(DType type) { return isPacked(type) || (isFloat(type) && bitWidth(type) == 8); }
constexpr bool isComplex(DType type) { return infoOf(type).kind == DTypeInfo::Complex; }
constexpr bool isLapackType(DType type) { return infoOf(type).lapackPrefix != 0; }

/// The type of a complex number's parts; any other type is its own.
DType realType(DType type);
DType integerType(int64_t bytes, bool isSigned);
DType integerTypeOfBits(int bits, bool isSigned);
/// F32, S8 or U8, whichever holds every value of a small type. Any other type is its own.
DType arithmeticType(DType type);
std::optional<DType> parseDType(std::string_view name);

} // namespace snug
