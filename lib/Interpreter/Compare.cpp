//===- Compare.cpp - Says whether two results agree, and makes inputs to try -===//

#include "snug/Interpreter/Compare.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <random>

namespace snug {
namespace {

/// A flat array in which a complex number is two elements.
Shape partsOf(const Shape &shape) { return {realType(shape.type), {shape.bytes() / byteWidth(realType(shape.type))}}; }

} // namespace

double toleranceOf(DType type) { return infoOf(realType(type)).tolerance; }

std::string mismatch(const Tensor &actual, const Tensor &expected) {
  if (actual.shape() != expected.shape())
    return fmt::format("the shape is {}, not {}", actual.shape().str(), expected.shape().str());
  Shape parts = partsOf(expected.shape());
  Tensor got = actual.viewedAs(parts), wanted = expected.viewedAs(parts);
  int64_t count = parts.elements();
  if (!isFloat(parts.type)) {
    for (int64_t i = 0; i < count; ++i)
      if (got.bitsAt(i) != wanted.bitsAt(i))
        return fmt::format("element {} is {}, not {}", i, got.integerAt(i), wanted.integerAt(i));
    return {};
  }

  double allowed = 0;
  for (int64_t i = 0; i < count; ++i)
    if (double y = wanted.numberAt(i); std::isfinite(y))
      allowed = std::max(allowed, toleranceOf(parts.type) * std::abs(y));
  for (int64_t i = 0; i < count; ++i) {
    double x = got.numberAt(i), y = wanted.numberAt(i);
    if (!(x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= allowed))
      return fmt::format("element {} is {}, not {} give or take {:.3g}", isComplex(expected.shape().type) ? i / 2 : i,
                         x, y, allowed);
  }
  return {};
}

std::string mismatch(ArrayRef<Tensor> actual, ArrayRef<Tensor> expected) {
  if (actual.size() != expected.size())
    return fmt::format("there are {} results, not {}", actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    if (std::string how = mismatch(actual[i], expected[i]); !how.empty())
      return fmt::format("result {}: {}", i, how);
  return {};
}

void fillRandomly(std::byte *data, const Shape &shape, uint64_t seed) {
  // The standard fixes this engine's output, but not that of its distributions.
  std::mt19937_64 engine(seed);
  Shape parts = partsOf(shape);
  int64_t width = byteWidth(parts.type);
  for (int64_t i = 0, count = parts.elements(); i < count; ++i) {
    uint64_t bits = engine();
    if (isFloat(parts.type))
      bits = encodeNumber(parts.type, double(int64_t(bits)) * 0x1p-63);
    else
      bits %= parts.type == DType::Pred ? 2 : 1 << std::min(bitWidth(parts.type), 3);
    std::memcpy(data + i * width, &bits, width);
  }
}

Tensor randomTensor(const Shape &shape, uint64_t seed) {
  Tensor result(shape);
  fillRandomly(result.data(), shape, seed);
  return result;
}

std::vector<Tensor> randomArguments(const Graph &graph, uint64_t seed) {
  std::mt19937_64 seeds(seed);
  std::vector<Tensor> arguments;
  for (NodeId id = 0; id < graph.parameterCount; ++id) {
    const Tensor &argument = arguments.emplace_back(randomTensor(graph[id].shape(), seeds()));
    // Flipping every bit of x gives -1 - x.
    int64_t width = byteWidth(argument.shape().type);
    for (int64_t i = 0;
         isSigned(argument.shape().type) && !isSmall(argument.shape().type) && i < argument.shape().elements(); ++i)
      if (seeds() % 3 == 0)
        for (std::byte &part : llvm::MutableArrayRef(argument.data() + i * width, width))
          part = ~part;
  }
  return arguments;
}

} // namespace snug
