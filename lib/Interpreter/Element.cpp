//===- Element.cpp - The meaning of each scalar operation -----------------===//

#include "Element.h"

#include "snug/Interpreter/Interpreter.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/Support/MathExtras.h>

#include <bit>
#include <cmath>

namespace snug::reference {
namespace {

using Number = reference::Complex;
using enum ScalarOp;

[[noreturn]] void failUndefined(ScalarOp op, DType type) {
  SNUG_UNREACHABLE(fmt::format("{} is not defined on {}", nameOf(op), nameOf(type)));
}

Element fromInteger(DType type, uint64_t value) {
  return {type == DType::Pred ? value != 0 : value & llvm::maskTrailingOnes<uint64_t>(bitWidth(type))};
}

Number toComplex(DType type, Element x) {
  if (type == DType::C64)
    return {std::bit_cast<float>(uint32_t(x.bits)), std::bit_cast<float>(uint32_t(x.bits >> 32))};
  return {std::bit_cast<double>(x.bits), std::bit_cast<double>(x.moreBits)};
}

/// Rounds to any type. A real one takes the real part, and an integer saturates.
Element fromNumber(DType type, Number value) {
  double x = value.real();
  if (isFloat(type))
    return {encodeNumber(type, x)};
  if (isComplex(type)) {
    uint64_t re = encodeNumber(realType(type), x), im = encodeNumber(realType(type), value.imag());
    return type == DType::C64 ? Element{re | im << 32} : Element{re, im};
  }
  if (type == DType::Pred)
    return {value != 0.0};
  if (std::isnan(x))
    return {};
  int magnitudeBits = bitWidth(type) - isSigned(type);
  double limit = std::ldexp(1.0, magnitudeBits);
  if (x >= limit)
    return {llvm::maskTrailingOnes<uint64_t>(magnitudeBits)};
  return fromInteger(type, x < 0 ? uint64_t(int64_t(std::max(x, isSigned(type) ? -limit : 0))) : uint64_t(x));
}

template <typename T> bool compare(ScalarOp op, T a, T b) {
  switch (op) {
  case Eq:
    return a == b;
  case Ne:
    return a != b;
  case Lt:
    return a < b;
  case Le:
    return a <= b;
  case Gt:
    return a > b;
  default:
    return a >= b;
  }
}

uint64_t integerPower(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1)
      power *= base;
  return power;
}

// clang-format off
/// The caller truncates the result to its type.
uint64_t onIntegers(ScalarOp op, DType type, uint64_t a, uint64_t b, uint64_t c) {
  // a and b are zero-extended; x and y are the same values, sign-extended if the type is signed.
  int64_t x = decodeInteger(type, a), y = decodeInteger(type, b);
  bool sign = isSigned(type);
  uint64_t width = bitWidth(type);
  if (isComparison(op))
    return sign ? compare(op, x, y) : compare(op, a, b);
  switch (op) {
  case Convert: return x;
  case Neg: return -a;
  case Abs: return sign && x < 0 ? -a : a;
  case Sign: return sign && x < 0 ? -1 : a != 0;
  case Not: return type == DType::Pred ? !a : ~a;
  case Popcount: return std::popcount(a);
  case Clz: return std::countl_zero(a) - (64 - width);
  case Add: return a + b;
  case Sub: return a - b;
  case Mul: return a * b;
  case Fma: return a * b + c;
  case Div: return b == 0 ? ~uint64_t(0) : !sign ? a / b : y == -1 ? -a : uint64_t(x / y);
  case Rem: return b == 0 ? a : !sign ? a % b : y == -1 ? 0 : uint64_t(x % y);
  case Min: return (sign ? x < y : a < b) ? a : b;
  case Max: return (sign ? x > y : a > b) ? a : b;
  case Pow: return sign && y < 0 && x != 1 && x != -1 ? 0 : integerPower(a, b);
  case And: return a & b;
  case Or: return a | b;
  case Xor: return a ^ b;
  case Shl: return b < width ? a << b : 0;
  case ShrLogical: return b < width ? a >> b : 0;
  case ShrArithmetic: return llvm::SignExtend64(a, width) >> std::min(b, width - 1);
  default: failUndefined(op, type);
  }
}

Number onFloats(ScalarOp op, DType type, double x, double y, double z) {
  if (isComparison(op))
    return compare(op, x, y);
  switch (op) {
  case Convert: case Real: return x;
  case Imag: return 0;
  case ScalarOp::Complex: return {x, y};
  case Neg: return -x;
  case Abs: return std::abs(x);
  case Sign: return x > 0 ? 1 : x < 0 ? -1 : x;
  case Floor: return std::floor(x);
  case Ceil: return std::ceil(x);
  case RoundEven: return std::nearbyint(x);
  case RoundAway: return std::round(x);
  case IsFinite: return std::isfinite(x);
  case Sqrt: return std::sqrt(x);
  case Rsqrt: return 1 / std::sqrt(x);
  case Cbrt: return std::cbrt(x);
  case Exp: return std::exp(x);
  case Expm1: return std::expm1(x);
  case Log: return std::log(x);
  case Log1p: return std::log1p(x);
  case Tanh: return std::tanh(x);
  case Sin: return std::sin(x);
  case Cos: return std::cos(x);
  case Tan: return std::tan(x);
  case Erf: return std::erf(x);
  case Add: return x + y;
  case Sub: return x - y;
  case Mul: return x * y;
  case Div: return x / y;
  case Rem: return std::fmod(x, y);
  case Min: return std::isnan(x) || x < y || (x == y && std::signbit(x)) ? x : y;
  case Max: return std::isnan(x) || x > y || (x == y && !std::signbit(x)) ? x : y;
  case Pow: return std::pow(x, y);
  case Atan2: return std::atan2(x, y);
  case Fma: return type == DType::F32 ? std::fma(float(x), float(y), float(z)) : std::fma(x, y, z);
  default: failUndefined(op, type);
  }
}

Number onComplex(ScalarOp op, DType type, Number x, Number y, Number z) {
  constexpr Number i(0, 1);
  double re = x.real(), im = x.imag();
  // Complex numbers are ordered by their real parts, then their imaginary ones.
  auto ordered = [&](ScalarOp how) { return re == y.real() ? compare(how, im, y.imag()) : compare(how, re, y.real()); };
  if (isComparison(op))
    return ordered(op);
  switch (op) {
  case Convert: return x;
  case Real: return re;
  case Imag: return im;
  case Neg: return -x;
  case Abs: return std::abs(x);
  case Sign: return x == 0.0 ? x : x / std::abs(x);
  case IsFinite: return std::isfinite(re) && std::isfinite(im);
  case Sqrt: return std::sqrt(x);
  case Rsqrt: return 1.0 / std::sqrt(x);
  case Cbrt: return std::pow(x, 1.0 / 3);
  case Exp: return std::exp(x);
  case Expm1: return std::abs(x) < 1 ? 2.0 * std::exp(x / 2.0) * std::sinh(x / 2.0) : std::exp(x) - 1.0;
  case Log: return std::log(x);
  case Log1p: return std::abs(x) < 0.5 ? 2.0 * std::atanh(x / (2.0 + x)) : std::log(1.0 + x);
  case Tanh: return std::tanh(x);
  case Sin: return std::sin(x);
  case Cos: return std::cos(x);
  case Tan: return std::tan(x);
  case Add: return x + y;
  case Sub: return x - y;
  case Mul: return x * y;
  case Div: return x / y;
  case Fma: return x * y + z;
  case Min: return ordered(Le) ? x : y;
  case Max: return ordered(Ge) ? x : y;
  case Pow: return y == 0.0 ? 1 : std::pow(x, y);
  case Atan2: return -i * std::log((y + i * x) / std::sqrt(x * x + y * y));
  default: failUndefined(op, type);
  }
}
// clang-format on

} // namespace

Element load(const Tensor &tensor, int64_t index) {
  Element element;
  int64_t width = byteWidth(tensor.shape().type);
  std::memcpy(&element, tensor.data() + index * width, width);
  return element;
}

void store(const Tensor &tensor, int64_t index, Element element) {
  int64_t width = byteWidth(tensor.shape().type);
  std::memcpy(tensor.data() + index * width, &element, width);
}

Element evaluate(ScalarOp op, DType type, DType result, const Element *operands) {
  Element a = operands[0], b = arityOf(op) > 1 ? operands[1] : Element(), c = arityOf(op) > 2 ? operands[2] : Element();
  if (op == Bitcast)
    return a;
  if (op == Select)
    return a.bits ? b : c;
  if (isComplex(type))
    return fromNumber(result, onComplex(op, type, toComplex(type, a), toComplex(type, b), toComplex(type, c)));
  if (isFloat(type))
    return fromNumber(
        result, onFloats(op, type, decodeNumber(type, a.bits), decodeNumber(type, b.bits), decodeNumber(type, c.bits)));
  if (isInteger(result) || result == DType::Pred)
    return fromInteger(result, onIntegers(op, type, a.bits, b.bits, c.bits));
  // Going through a double would round a 64-bit integer twice.
  if (realType(result) == DType::F32)
    return fromNumber(result, isSigned(type) ? float(decodeInteger(type, a.bits)) : float(a.bits));
  return fromNumber(result, decodeNumber(type, a.bits));
}

Tensor convert(const Tensor &x, DType to) {
  if (x.shape().type == to)
    return x;
  Tensor result({to, x.shape().dims});
  for (int64_t i = 0, count = x.shape().elements(); i < count; ++i)
    store(result, i, convert(load(x, i), x.shape().type, to));
  return result;
}

DType wideType(DType type) { return isComplex(type) ? DType::C128 : isFloat(type) ? DType::F64 : DType::S64; }

ScalarRegion::ScalarRegion(const Graph &graph) : graph(graph), values(graph.size()), results(graph.results.size()) {
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id) {
    const Node &node = graph[id];
    isPlain = isPlain && (node.op == Op::Constant || node.op == Op::Elementwise) && node.shape().rank() == 0;
    if (isPlain && node.op == Op::Constant)
      values[id] = load(node.as<Tensor>(), 0);
  }
}

ArrayRef<Element> ScalarRegion::operator()(ArrayRef<Element> arguments) {
  SNUG_CHECK(int(arguments.size()) == graph.parameterCount, "a region got the wrong number of arguments");
  if (!isPlain) {
    std::vector<Tensor> tensors;
    for (NodeId id = 0; id < graph.parameterCount; ++id)
      store(tensors.emplace_back(graph[id].shape()), 0, arguments[id]);
    tensors = interpret(graph, tensors);
    for (size_t r = 0; r < results.size(); ++r)
      results[r] = load(tensors[r], 0);
    return results;
  }

  std::copy(arguments.begin(), arguments.end(), values.begin());
  for (NodeId id = graph.parameterCount; id < graph.size(); ++id) {
    const Node &node = graph[id];
    if (node.op != Op::Elementwise)
      continue;
    Element operands[3];
    for (size_t k = 0; k < node.operands.size(); ++k)
      operands[k] = values[node.operands[k].node];
    values[id] = evaluate(node.as<ScalarOp>(), graph.shapeOf(node.operands.back()).type, node.shape().type, operands);
  }
  for (size_t r = 0; r < results.size(); ++r)
    results[r] = values[graph.results[r].node];
  return results;
}

} // namespace snug::reference
