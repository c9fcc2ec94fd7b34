//===- Tensor.cpp - An array with its elements ----------------------------===//

#include "snug/Graph/Tensor.h"

#include "Semantics.h"
#include "snug/Graph/SmallFloat.h"
#include "snug/Support/Error.h"
#include "snug/Support/Room.h"

#include <llvm/Support/MathExtras.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <new>

namespace snug {
namespace {

constexpr std::align_val_t kAlignment{64};

/// The kernel grants any request, and kills a process that then touches more than its control group allows.
std::byte *allocate(int64_t bytes) {
  constexpr int64_t kLeastCheckedBytes = 16 << 20;
  if (bytes >= kLeastCheckedBytes && bytes > snug_host_room().mostBytes)
    throw std::bad_alloc();
  return static_cast<std::byte *>(operator new(bytes, kAlignment));
}

} // namespace

uint64_t encodeNumber(DType type, double value) {
  if (type == DType::F64)
    return std::bit_cast<uint64_t>(value);
  if (type == DType::F32)
    return std::bit_cast<uint32_t>(float(value));
  if (isFloat(type) && isSmall(type))
    return SmallFloat::of(type).encode(value);
  if (isHalf(type)) {
    llvm::APFloat number(value);
    bool inexact = false;
    number.convert(semanticsOf(type), llvm::APFloat::rmNearestTiesToEven, &inexact);
    return number.bitcastToAPInt().getZExtValue();
  }
  if (type == DType::Pred)
    return value != 0;
  uint64_t bits = value < 0 ? uint64_t(int64_t(value)) : uint64_t(value);
  return bits & llvm::maskTrailingOnes<uint64_t>(bitWidth(type));
}

int64_t decodeInteger(DType type, uint64_t bits) {
  return isSigned(type) ? llvm::SignExtend64(bits, bitWidth(type)) : int64_t(bits);
}

double decodeNumber(DType type, uint64_t bits) {
  if (type == DType::F64)
    return std::bit_cast<double>(bits);
  if (type == DType::F32)
    return std::bit_cast<float>(uint32_t(bits));
  if (isHalf(type)) {
    llvm::APFloat number(semanticsOf(type), llvm::APInt(bitWidth(type), bits));
    if (!number.isNaN() || !isSmall(type))
      return number.convertToDouble();
    SmallFloat format = SmallFloat::of(type);
    return format.hasNegativeZero && (bits & format.signBit) ? -NAN : NAN;
  }
  return isSigned(type) ? double(decodeInteger(type, bits)) : double(bits);
}

Tensor::Tensor(Shape shape)
    : arrayShape(std::move(shape)),
      storage(allocate(arrayShape.bytes()), [](std::byte *bytes) { operator delete(bytes, kAlignment); }) {}

Tensor Tensor::scalar(DType type, double value) {
  Tensor result(Shape{type, {}});
  uint64_t bits = encodeNumber(realType(type), value);
  std::memset(result.data(), 0, byteWidth(type));
  std::memcpy(result.data(), &bits, byteWidth(realType(type)));
  return result;
}

Tensor Tensor::fromBits(DType type, uint64_t bits) {
  SNUG_CHECK(!isComplex(type), "a complex number has two parts");
  Tensor result(Shape{type, {}});
  bits &= llvm::maskTrailingOnes<uint64_t>(bitWidth(type));
  std::memcpy(result.data(), &bits, byteWidth(type));
  return result;
}

Tensor Tensor::viewedAs(Shape shape) const {
  SNUG_CHECK(shape.bytes() == arrayShape.bytes(), "a view must keep the size");
  return prefixAs(std::move(shape));
}

Tensor Tensor::prefixAs(Shape shape) const {
  SNUG_CHECK(shape.bytes() <= arrayShape.bytes(), "a prefix cannot be larger than its array");
  Tensor result = *this;
  result.arrayShape = std::move(shape);
  return result;
}

uint64_t Tensor::bitsAt(int64_t index) const {
  SNUG_CHECK(!isComplex(arrayShape.type), "a complex number has two parts");
  uint64_t bits = 0;
  int64_t width = byteWidth(arrayShape.type);
  std::memcpy(&bits, data() + index * width, width);
  return bits;
}

int64_t Tensor::integerAt(int64_t index) const { return decodeInteger(arrayShape.type, bitsAt(index)); }

double Tensor::numberAt(int64_t index) const { return decodeNumber(arrayShape.type, bitsAt(index)); }

bool Tensor::operator==(const Tensor &other) const {
  return arrayShape == other.arrayShape &&
         (data() == other.data() || (data() && other.data() && !std::memcmp(data(), other.data(), arrayShape.bytes())));
}

} // namespace snug
