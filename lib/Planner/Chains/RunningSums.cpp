//===- RunningSums.cpp - Lets a sum share the pass of the maximum that it needs -===//

#include "RunningSums.h"

#include "snug/Support/Arithmetic.h"

namespace snug {
namespace {

using enum ScalarOp;

/// Each product is tried both ways round, so a deep one would take long.
constexpr int kDeepestTerm = 10;

class TermSplitter {
public:
  TermSplitter(BodyBuilder &b, const RunningMaximum &running, int64_t columns)
      : b(b), running(running), headroom(double(ceilPowerOfTwo(columns))) {}

  /// A term that has no exponential, or one that has it once.
  enum class Kind : uint8_t {
    Plain,
    Exponential,
    /// It is multiplied by what may be large, so it must leave room.
    Scaled,
    /// It is rounded to F16, whose range allows nothing but the exponential.
    Narrow,
  };

  std::optional<RunningSum> split(Value term, Kind kind, int depth) {
    if (!isLate(term))
      return kind == Kind::Plain ? std::optional(RunningSum{term, b.scalar(DType::F32, 1)}) : std::nullopt;
    Node node = b[term];
    DType type = node.shape().type;
    if (node.op != Op::Elementwise || depth == kDeepestTerm || (type != DType::F32 && !isHalf(type)))
      return std::nullopt;
    if (type == DType::F16 && depth == 0)
      kind = Kind::Narrow;
    if (type == DType::F16 && kind != Kind::Narrow)
      return std::nullopt;
    auto through = [&](size_t operand, Kind inner) {
      std::optional<RunningSum> sum = split(node.operands[operand], inner, depth + 1);
      if (sum) {
        Values operands = node.operands;
        operands[operand] = sum->term;
        sum->term = b.clone(node, operands)[0];
      }
      return sum;
    };
    if (node.is(Convert) || node.is(Neg))
      return through(0, kind);
    if (node.is(Select) && !isLate(node.operands[0]))
      return b.is(node.operands[2], 0) ? through(1, kind) : b.is(node.operands[1], 0) ? through(2, kind) : std::nullopt;
    if (node.is(Exp))
      return kind == Kind::Plain ? std::nullopt : shifted(b[node.operands[0]], kind);
    if (node.is(Div) && !isLate(node.operands[1]) && kind != Kind::Narrow)
      return through(0, kind == Kind::Plain ? kind : Kind::Scaled);
    if (node.is(Mul) || node.is(Div))
      if (std::optional<RunningSum> sum = product(node, node.operands[0], node.operands[1], kind, depth + 1))
        return sum;
    return node.is(Mul) ? product(node, node.operands[1], node.operands[0], kind, depth + 1) : std::nullopt;
  }

private:
  bool isLate(Value value) const { return b.readyAt(value) >= b.readyAt(running.maximum); }

  Value times(Value x, Value y) { return b.is(x, 1) ? y : b.is(y, 1) ? x : b.apply(Mul, {x, y}); }

  /// The exponential, if there is to be one, is in `first`.
  std::optional<RunningSum> product(const Node &node, Value first, Value second, Kind kind, int depth) {
    if (isLate(second) && !b.varies(second)) {
      std::optional<RunningSum> sum = split(first, kind, depth);
      if (sum)
        sum->factor = b.apply(node.as<ScalarOp>(), {sum->factor, b.convert(second, DType::F32)});
      return sum;
    }
    if (node.is(Div) || kind == Kind::Narrow)
      return std::nullopt;
    std::optional<RunningSum> x = split(first, kind == Kind::Plain ? kind : Kind::Scaled, depth);
    std::optional<RunningSum> y = x ? split(second, Kind::Plain, depth) : std::nullopt;
    return y ? std::optional(RunningSum{b.apply(Mul, {x->term, y->term}), times(x->factor, y->factor)}) : std::nullopt;
  }

  std::optional<RunningSum> shifted(const Node &argument, Kind kind) {
    if (!argument.is(Sub) || argument.operands[0] != running.input || b.varies(argument.operands[1]))
      return std::nullopt;
    Value offset = argument.operands[1];
    // Where the offset is the maximum this factor is 1, or a NaN as the plain sum would be.
    RunningSum sum{b.apply(Exp, {b.apply(Sub, {running.input, running.shift})}),
                   b.apply(Exp, {b.apply(Sub, {running.maximum, offset})})};
    if (kind == Kind::Scaled)
      sum = {times(sum.term, b.scalar(DType::F32, 1 / headroom)), times(sum.factor, b.scalar(DType::F32, headroom))};
    return sum;
  }

  BodyBuilder &b;
  const RunningMaximum &running;
  double headroom;
};

} // namespace

std::optional<RunningSum> asRunningSum(BodyBuilder &b, Value term, const RunningMaximum &running, bool isWeighted,
                                       int64_t columns) {
  using enum TermSplitter::Kind;
  if (b.readyAt(term) != b.readyAt(running.maximum))
    return std::nullopt;
  return TermSplitter(b, running, columns).split(term, isWeighted ? Scaled : Exponential, 0);
}

} // namespace snug
