//===- DType.cpp - Element types ------------------------------------------===//

#include "snug/Graph/DType.h"

#include "snug/Support/Error.h"

namespace snug {
namespace {

DType typeOfKind(DTypeInfo::Kind kind, int bits) {
  for (const DTypeInfo &info : DTypeInfo::kAll)
    if (info.kind == kind && info.bits == bits)
      return info.type;
  SNUG_UNREACHABLE("no element type has this width");
}

} // namespace

DType realType(DType type) { return isComplex(type) ? typeOfKind(DTypeInfo::Float, bitWidth(type) / 2) : type; }

DType integerType(int64_t bytes, bool isSigned) { return integerTypeOfBits(8 * int(bytes), isSigned); }

DType integerTypeOfBits(int bits, bool isSigned) {
  return typeOfKind(isSigned ? DTypeInfo::Signed : DTypeInfo::Unsigned, bits);
}

DType arithmeticType(DType type) {
  return !isSmall(type) ? type : isFloat(type) ? DType::F32 : integerType(1, isSigned(type));
}

std::optional<DType> parseDType(std::string_view name) {
  for (const DTypeInfo &info : DTypeInfo::kAll)
    if (info.name == name)
      return info.type;
  return std::nullopt;
}

} // namespace snug
