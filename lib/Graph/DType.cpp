//===- DType.cpp - Element types ------------------------------------------===//

#include "snug/Graph/DType.h"

#include "snug/Support/Error.h"

namespace snug {
namespace {

DType typeOfKind(DTypeInfo::Kind kind, int64_t bytes) {
  for (const DTypeInfo &info : DTypeInfo::kAll)
    if (info.kind == kind && info.bytes == bytes)
      return info.type;
  SNUG_UNREACHABLE("no element type has this width");
}

} // namespace

DType realType(DType type) { return isComplex(type) ? typeOfKind(DTypeInfo::Float, byteWidth(type) / 2) : type; }

DType integerType(int64_t bytes, bool isSigned) {
  return typeOfKind(isSigned ? DTypeInfo::Signed : DTypeInfo::Unsigned, bytes);
}

std::optional<DType> parseDType(std::string_view name) {
  for (const DTypeInfo &info : DTypeInfo::kAll)
    if (info.name == name)
      return info.type;
  return std::nullopt;
}

} // namespace snug
