//===- DeferEffects.cpp - Runs a loop's effects after it ------------------===//
//
// A loop with an effect cannot be run tile by tile, since each tile would repeat it.
// If nothing in the loop reads what its effects return, they can wait:
//
//   for i:                               for i:
//     x = step(x)                 =>       x = step(x); nans[i] = count(isnan(x))
//     if any(isnan(x)): print(i)         for i:
//                                          if nans[i] > 0: print(i)
//
// Each still happens once and in order, only later, so the planner asks for this last.
// Linear in the size of the body.
//
//===----------------------------------------------------------------------===//

#include "RegionBuilder.h"
#include "Rewriting.h"
#include "snug/Graph/Effects.h"
#include "snug/Graph/Term.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Transforms/Passes.h"

#include <map>
#include <set>

namespace snug {
namespace {

/// A record may be this large even if the loop carries less.
constexpr int64_t kSmallRecordBytes = 1 * kMiB;

/// For a test of whether any or all of an array holds: which.
std::optional<ScalarOp> testOf(const Graph &body, Value value) {
  if (body[value].op != Op::Reduce || body.shapeOf(value).type != DType::Pred)
    return std::nullopt;
  std::optional<ScalarOp> combiner = plainCombiner(body, body[value]);
  return combiner == ScalarOp::Or || combiner == ScalarOp::And ? combiner : std::nullopt;
}

class Deferrer {
public:
  Deferrer(Builder &outer, const Node &loop) : outer(outer), loop(loop), body(*loop.regions[0]) {}

  Values run() {
    int64_t carriedBytes = 0;
    for (auto [carry, shape] : llvm::enumerate(loop.shapes)) {
      carriedBytes += shape.bytes();
      if (isToken(shape))
        token = int(carry);
      else
        roots.push_back(body.results[carry]);
    }
    int64_t stepBytes = std::max(carriedBytes, kSmallRecordBytes) / trips();
    if (!divide(stepBytes))
      return {};
    Values results = addWork();
    Value ended = addEffects(ArrayRef(results).drop_front(roots.size()));
    results.truncate(roots.size());
    results.insert(results.begin() + token, ended);
    return results;
  }

private:
  int64_t trips() const { return loop.as<ForAttrs>().trips; }
  bool isInvariant(NodeId id) const { return id > loop.resultCount() && id < body.parameterCount; }

  /// Walks back from the effects through what only they need, until that reads something large.
  bool divide(int64_t stepBytes) {
    std::vector<bool> isWork = coneOf(body, roots);
    isLater.resize(body.size());
    std::set<Value> wanted{body.results[token]};
    int64_t recordedBytes = 0;
    while (!wanted.empty()) {
      Value value = wanted.extract(std::prev(wanted.end())).value();
      const Node &node = body[value];
      if (hasEffect(node) && isWork[value.node])
        return false;
      bool readsLittle = llvm::all_of(node.operands, [&](Value x) { return body.shapeOf(x).bytes() <= stepBytes; });
      bool isSum = testOf(body, value) || (node.op == Op::Reduce && plainCombiner(body, node) == ScalarOp::Add);
      if (hasEffect(node) || node.op == Op::Constant ||
          (node.op != Op::Parameter && !isWork[value.node] && readsLittle && !isSum && node.op != Op::Dot)) {
        isLater[value.node] = true;
        wanted.insert(node.operands.begin(), node.operands.end());
      } else if (value.node != 0 && value.node != 1 + token && !isInvariant(value.node)) {
        recorded.push_back(value);
        recordedBytes += body.shapeOf(value).bytes();
      }
    }
    std::vector<bool> isNeeded = coneOf(body, recorded);
    for (NodeId id = 0; id < body.size(); ++id)
      if (isNeeded[id] && hasEffect(body[id]))
        return false;
    return recordedBytes <= stepBytes;
  }

  /// Returns the loop's own results, then a stack of each recorded value.
  Values addWork() {
    LoopBuilder inner(outer);
    Values arguments{inner.index}, wanted = roots;
    for (auto [number, operand] : llvm::enumerate(loop.operands))
      arguments.push_back(int(number) == token               ? Value()
                          : int(number) < loop.resultCount() ? inner.carry(operand)
                                                             : inner.capture(operand));
    for (Value value : recorded)
      wanted.push_back(testOf(body, value) ? body[value].operands[0] : value);
    Values next = inlineCone(inner, body, wanted, [&](int id) { return arguments[id]; });
    for (auto [value, step] : llvm::zip_equal(recorded, llvm::drop_begin(next, roots.size()))) {
      // Tiles of a batch can each add to a count, in which rounding never loses the difference from zero.
      if (std::optional<ScalarOp> test = testOf(body, value)) {
        Term counted = test == ScalarOp::Or ? Term(inner, step) : ~Term(inner, step);
        step = inner.reduce(counted.as(DType::F32), body[value].dims(), ScalarOp::Add);
      }
      Shape shape = inner.shapeOf(step);
      Value stack = inner.carry(outer.splat({shape.type, joined({trips()}, shape.dims)}, 0));
      step = inner.dynamicUpdateSlice(stack, inner.reshape(step, joined({1}, shape.dims)), startsOf(inner, shape));
    }
    return inner.finishFor(trips(), next);
  }

  Value addEffects(ArrayRef<Value> stacks) {
    LoopBuilder inner(outer);
    std::map<Value, Value> made{{{0, 0}, inner.index}, {{1 + token, 0}, inner.carry(loop.operands[token])}};
    for (auto [value, stack] : llvm::zip_equal(recorded, stacks)) {
      const Shape &shape = body.shapeOf(value);
      Value row = inner.dynamicSlice(inner.capture(stack), startsOf(inner, shape), joined({1}, shape.dims));
      Term step(inner, inner.reshape(row, shape.dims));
      std::optional<ScalarOp> test = testOf(body, value);
      made[value] = !test ? step : test == ScalarOp::Or ? step > 0 : step == 0;
    }
    for (NodeId id = 0; id < body.size(); ++id) {
      if (!isLater[id])
        continue;
      Values operands;
      for (Value operand : body[id].operands)
        operands.push_back(isInvariant(operand.node) ? inner.capture(loop.operands[operand.node - 1])
                                                     : made.at(operand));
      for (auto [result, value] : llvm::enumerate(inner.clone(body[id], operands)))
        made[{id, int(result)}] = value;
    }
    return inner.finishFor(trips(), {made.at(body.results[token])})[0];
  }

  static Values startsOf(LoopBuilder &inner, const Shape &step) {
    Values starts(1 + step.rank(), inner.scalar(DType::S64, 0));
    starts[0] = inner.index;
    return starts;
  }

  Builder &outer;
  const Node &loop;
  const Graph &body;
  int token = 0;
  /// The next value of each carry but the token, and what the effects read.
  Values roots, recorded;
  std::vector<bool> isLater;
};

} // namespace

std::optional<Graph> withEffectsDeferred(const Graph &graph) {
  bool hasChanged = false;
  Graph result = rewriteNodes(graph, Op::For, [&](Builder &builder, const Node &loop) {
    bool mayWait = hasEffect(loop) && loop.resultCount() > 1 && loop.as<ForAttrs>().trips > 0;
    Values results = mayWait ? Deferrer(builder, loop).run() : Values();
    hasChanged |= !results.empty();
    return results;
  });
  return hasChanged ? std::optional(simplify(std::move(result))) : std::nullopt;
}

} // namespace snug
