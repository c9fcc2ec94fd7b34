//===- Tensor.h - An array with its elements ------------------------------===//

#pragma once

#include "snug/Graph/Shape.h"

#include <cstddef>
#include <memory>

namespace snug {

/// Copies share their elements, so a large constant exists once however many graphs hold it.
class Tensor {
public:
  Tensor() = default;
  /// Allocates uninitialised, 64-byte aligned elements.
  explicit Tensor(Shape shape);
  /// A rank-0 tensor with `value` rounded to `type`.
  static Tensor scalar(DType type, double value);
  /// A rank-0 tensor of a real type from the low bytes of `bits`.
  static Tensor fromBits(DType type, uint64_t bits);

  const Shape &shape() const { return arrayShape; }
  std::byte *data() const { return storage.get(); }
  template <typename T> T *as() const { return reinterpret_cast<T *>(storage.get()); }
  /// The same bytes seen as another shape of the same size.
  Tensor viewedAs(Shape shape) const;
  /// Its first bytes, seen as a shape that is no larger.
  Tensor prefixAs(Shape shape) const;

  /// An element of a real type, zero-extended.
  uint64_t bitsAt(int64_t index) const;
  /// An element of an integer type or `Pred`; a `U64` wraps.
  int64_t integerAt(int64_t index) const;
  /// An element of a real type.
  double numberAt(int64_t index) const;

  /// Compares shapes and bits.
  bool operator==(const Tensor &other) const;

private:
  Shape arrayShape;
  std::shared_ptr<std::byte> storage;
};

/// The bits of `value` rounded to a real `type`, and back.
uint64_t encodeNumber(DType type, double value);
double decodeNumber(DType type, uint64_t bits);
/// Sign- or zero-extends the bits of an integer `type`.
int64_t decodeInteger(DType type, uint64_t bits);

} // namespace snug
