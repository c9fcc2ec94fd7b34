//===- DType.h - Element types --------------------------------------------===//

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace snug {

/// Each indexes `DTypeInfo::kAll`. `Pred` takes one byte in memory, 0 or 1.
enum class DType : uint8_t { Pred, S8, S16, S32, S64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128 };

struct DTypeInfo {
  enum Kind : uint8_t { Boolean, Signed, Unsigned, Float, Complex };

  DType type;
  /// HLO's spelling.
  std::string_view name;
  Kind kind;
  int64_t bytes;
  /// The letter that starts LAPACK's routines for it. Linear algebra takes only types that have one.
  char lapackPrefix = 0;

  static const DTypeInfo kAll[];
};

inline constexpr DTypeInfo DTypeInfo::kAll[] = {
    {DType::Pred, "pred", Boolean, 1},  {DType::S8, "s8", Signed, 1},         {DType::S16, "s16", Signed, 2},
    {DType::S32, "s32", Signed, 4},     {DType::S64, "s64", Signed, 8},       {DType::U8, "u8", Unsigned, 1},
    {DType::U16, "u16", Unsigned, 2},   {DType::U32, "u32", Unsigned, 4},     {DType::U64, "u64", Unsigned, 8},
    {DType::F16, "f16", Float, 2},      {DType::BF16, "bf16", Float, 2},      {DType::F32, "f32", Float, 4, 's'},
    {DType::F64, "f64", Float, 8, 'd'}, {DType::C64, "c64", Complex, 8, 'c'}, {DType::C128, "c128", Complex, 16, 'z'},
};

constexpr const DTypeInfo &infoOf(DType type) { return DTypeInfo::kAll[size_t(type)]; }
static_assert(std::ranges::all_of(DTypeInfo::kAll, [](const DTypeInfo &row) { return &infoOf(row.type) == &row; }));

constexpr std::string_view nameOf(DType type) { return infoOf(type).name; }
constexpr int64_t byteWidth(DType type) { return infoOf(type).bytes; }
constexpr bool isSigned(DType type) { return infoOf(type).kind == DTypeInfo::Signed; }
constexpr bool isUnsigned(DType type) { return infoOf(type).kind == DTypeInfo::Unsigned; }
constexpr bool isInteger(DType type) { return isSigned(type) || isUnsigned(type); }
constexpr bool isFloat(DType type) { return infoOf(type).kind == DTypeInfo::Float; }
/// A float that is only stored, and is computed in F32.
constexpr bool isHalf(DType type) { return isFloat(type) && byteWidth(type) < 4; }
constexpr bool isComplex(DType type) { return infoOf(type).kind == DTypeInfo::Complex; }
constexpr bool isLapackType(DType type) { return infoOf(type).lapackPrefix != 0; }

/// The type of a complex number's parts; any other type is its own.
DType realType(DType type);
DType integerType(int64_t bytes, bool isSigned);
std::optional<DType> parseDType(std::string_view name);

} // namespace snug
