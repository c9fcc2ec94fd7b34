//===- LoopRules.cpp - Leaves in a loop only what changes -----------------===//
//
// A While that counts becomes a For, and its counters become functions of the
// index. Carries that never change become invariants, and repeats are merged.
// Constants and broadcasts move in, where rules can see them; small invariant
// values move out. Each rule decides for all carries and rebuilds the loop once.
//
//===----------------------------------------------------------------------===//

#include "Loops/Loops.h"
#include "RegionBuilder.h"
#include "Rules.h"
#include "snug/Graph/Equality.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Transforms/Pinning.h"

#include <set>

namespace snug {
namespace {

using enum ScalarOp;

/// A hoisted value is alive for the whole loop, so it must be small, or else dear to compute and no larger than what it
/// is made from.
constexpr int64_t kLargestHoistedBytes = 16 * kKiB;

/// A loop of maps up to this size is written out, if it carries an array this large.
constexpr int64_t kMostUnrolledTrips = 8, kMostUnrolledNodes = 512, kSmallestUnrolledBytes = 64 * kKiB;

/// Whether a few trips are better written out, as the rounds of a random-number generator are. They become one map that
/// keeps the state in registers, and that can move into another loop.
bool isWorthUnrolling(Loop loop, int64_t trips) {
  auto isLarge = [](const Shape &shape) { return shape.bytes() >= kSmallestUnrolledBytes; };
  auto isMapOrSmall = [&](const Node &node) {
    return isSource(node.op) || node.op == Op::Elementwise || node.op == Op::Broadcast ||
           (isMap(node.op) && !isLarge(node.shape()));
  };
  return trips <= kMostUnrolledTrips && trips * loop.body().size() <= kMostUnrolledNodes &&
         llvm::any_of(loop.node.shapes, isLarge) && llvm::all_of(loop.body().nodes, isMapOrSmall);
}

/// The constant that each trip adds to an integer carry.
std::optional<int64_t> stepOf(Loop loop, int carry) {
  const Node &next = loop.body()[loop.next(carry)];
  if (!next.is(Add) || !isInteger(next.shape().type) || next.operands[0] != loop.parameter(carry))
    return std::nullopt;
  return integerOf(loop.body(), next.operands[1]);
}

/// How often `counter op limit` holds before it first fails, if the counter does not wrap around on the way.
std::optional<int64_t> countTrips(ScalarOp op, __int128 first, __int128 step, __int128 limit, Range range) {
  bool rises = op == Ne ? step > 0 : op == Lt || op == Le;
  __int128 distance = (rises ? limit - first : first - limit) + (op == Le || op == Ge), pace = rises ? step : -step;
  if (op == Eq || pace <= 0 || (op == Ne && (distance < 0 || distance % pace != 0)))
    return std::nullopt;
  __int128 trips = distance <= 0 ? 0 : (distance + pace - 1) / pace, last = first + trips * step;
  return range.contains({last, last}) && trips <= INT64_MAX ? std::optional(int64_t(trips)) : std::nullopt;
}

std::optional<int64_t> countTrips(Simplifier &s, Loop loop) {
  const Graph &condition = *loop.node.regions[0];
  if (isSplat(condition, condition.results[0], 0))
    return 0;
  const Node &test = condition[condition.results[0]];
  if (test.op != Op::Elementwise || !isComparison(test.as<ScalarOp>()))
    return std::nullopt;
  ScalarOp op = test.as<ScalarOp>();
  Value counter = test.operands[0], bound = test.operands[1];
  if (integerOf(condition, counter)) {
    std::swap(counter, bound);
    op = op == Lt ? Gt : op == Le ? Ge : op == Gt ? Lt : op == Ge ? Le : op;
  }
  if (counter.node >= loop.carryCount())
    return std::nullopt;
  std::optional<int64_t> first = s.integerOf(loop.node.operands[counter.node]), step = stepOf(loop, counter.node),
                         limit = integerOf(condition, bound);
  if (!first || !step || !limit)
    return std::nullopt;
  return countTrips(op, *first, *step, *limit, Range::of(condition.shapeOf(counter).type));
}

/// `first + step * count`, wrapping around as the counter would.
Value counterAfter(Builder &builder, Value first, int64_t step, Value count) {
  DType type = builder.shapeOf(first).type;
  Value distance = builder.apply(Mul, {builder.convert(count, type), builder.constant(Tensor::fromBits(type, step))});
  return builder.apply(Add, {first, distance});
}

/// What becomes of a carry.
struct Fate {
  enum class Kind : uint8_t { Kept, Unchanged, Counter, Repeat };
  Kind kind = Kind::Kept;
  /// A counter's step, or the earlier carry that this one repeats.
  int64_t detail = 0;
};

std::vector<Fate> fatesOf(Simplifier &s, Loop loop, bool isCounted) {
  std::vector<Fate> fates(loop.carryCount());
  std::map<std::pair<Value, Value>, int> firstWith;
  for (int k = 0; k < loop.carryCount(); ++k) {
    Value init = loop.node.operands[k], next = loop.next(k);
    std::optional<Tensor> start = s.splatOf(init);
    if (next == loop.parameter(k) || s.shapeOf(init).elements() == 0 || (start && start == splatOf(loop.body(), next)))
      fates[k] = {Fate::Kind::Unchanged};
    else if (std::optional<int64_t> step = isCounted ? stepOf(loop, k) : std::nullopt)
      fates[k] = {Fate::Kind::Counter, *step};
    else if (auto [first, isNew] = firstWith.try_emplace({init, next}, k); !isNew)
      fates[k] = {Fate::Kind::Repeat, first->second};
  }
  return fates;
}

bool isWorthHoisting(const Graph &body, const Node &node) {
  int64_t made = 0, read = 0;
  for (const Shape &shape : node.shapes)
    made += shape.bytes();
  for (Value operand : node.operands)
    read += body[operand].op == Op::Broadcast ? 0 : body.shapeOf(operand).bytes();
  return made <= kLargestHoistedBytes || (!isMap(node.op) && made <= read);
}

/// Marks the nodes of the body to compute before the loop. What they need is computed there too.
std::vector<bool> hoistedNodes(Loop loop) {
  const Graph &body = loop.body();
  std::vector<bool> isInvariant(body.size()), hoisted(body.size());
  // A batched While repeats its test in its body, and tiles pass only while the two are seen to be the same.
  std::vector<NodeId> tested =
      loop.isFor() ? std::vector(body.size(), -1) : counterpartsIn(*loop.node.regions[0], body);
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node &node = body[id];
    if (id < body.parameterCount) {
      isInvariant[id] = loop.operandOf(id) >= loop.carryCount();
      continue;
    }
    isInvariant[id] =
        isPure(node.op) && llvm::all_of(node.operands, [&](Value operand) { return bool(isInvariant[operand.node]); });
    hoisted[id] = isInvariant[id] && tested[id] < 0 && !isFreeToRepeat(node) && !node.operands.empty() &&
                  isWorthHoisting(body, node);
  }
  return hoisted;
}

/// Whether an invariant is unused, repeated, or free to make inside.
bool hasNeedlessInvariant(Simplifier &s, Loop loop) {
  std::vector<bool> needed = neededOperands(loop, SmallVector<bool>(loop.carryCount(), true));
  std::set<Value> seen;
  for (int k = loop.carryCount(); k < loop.operandCount(); ++k) {
    Value operand = loop.node.operands[k];
    if (!needed[k] || !seen.insert(operand).second || isFreeToRepeat(s[operand]))
      return true;
  }
  return false;
}

/// Copies the body into `inner`, except for the `hoisted` nodes, which go before the loop.
Values copyBody(Simplifier &s, LoopBuilder &inner, Loop loop, ArrayRef<Value> arguments,
                const std::vector<bool> &hoisted) {
  Graph body = loop.body();
  Values roots;
  for (NodeId id = 0; id < body.size(); ++id)
    for (int r = 0; hoisted[id] && r < body[id].resultCount(); ++r)
      roots.push_back({id, r});
  // What is too large to hoist may be needed on both sides.
  std::vector<bool> isOutside = coneOf(body, roots), isInside(body.size());
  for (Value result : body.results)
    isInside[result.node] = true;
  for (NodeId id = body.size(); id-- > 0;) {
    if (!isInside[id] || hoisted[id])
      continue;
    for (Value operand : body[id].operands)
      isInside[operand.node] = true;
    if (isOutside[id])
      pin(body, id);
  }
  Values outside = inlineCone(s, body, roots, [&](int id) { return loop.node.operands[loop.operandOf(id)]; });
  ValueMap map(body);
  for (auto [root, value] : llvm::zip_equal(roots, outside))
    map[root.node].push_back(inner.capture(value));
  for (NodeId id = 0; id < body.size(); ++id)
    if (id < body.parameterCount)
      map[id] = {loop.operandOf(id) < 0 ? inner.index : arguments[loop.operandOf(id)]};
    else if (!hoisted[id])
      map[id] = inner.clone(body[id], map(body[id].operands));
  return map(body.results);
}

Values rebuild(Simplifier &s, Loop loop, std::optional<int64_t> trips, ArrayRef<Fate> fates,
               const std::vector<bool> &hoisted) {
  using enum Fate::Kind;
  LoopBuilder inner(s);
  Values arguments;
  for (auto [k, operand] : llvm::enumerate(loop.node.operands)) {
    Fate fate = k < fates.size() ? fates[k] : Fate{Unchanged};
    arguments.push_back(fate.kind == Kept     ? inner.carry(operand)
                        : fate.kind == Repeat ? arguments[fate.detail]
                        : fate.kind == Unchanged
                            ? inner.capture(operand)
                            : counterAfter(inner, inner.capture(operand), fate.detail, inner.index));
  }
  Values next;
  for (auto [value, fate] : llvm::zip_equal(copyBody(s, inner, loop, arguments, hoisted), fates))
    if (fate.kind == Kept)
      next.push_back(value);
  Values kept = trips ? inner.finishFor(*trips, next)
                      : inner.finishWhile(inner.inlineGraph(*loop.node.regions[0], arguments)[0], next);

  Values results;
  const Value *nextKept = kept.begin();
  for (auto [fate, init] : llvm::zip(fates, loop.node.operands))
    results.push_back(fate.kind == Kept     ? *nextKept++
                      : fate.kind == Repeat ? results[fate.detail]
                      : fate.kind == Unchanged
                          ? init
                          : counterAfter(s, init, fate.detail, s.integers({DType::S64, {}}, *trips)));
  return results;
}

/// A stack needs no initial value, and two stacks of one value are one stack.
Values simplifyStacks(Simplifier &s, Loop loop) {
  Node copy = loop.node;
  Dims sources = sequence(loop.carryCount());
  std::map<std::tuple<Value, int64_t, bool>, int> firstWith;
  for (const Stack &stack : stacksOf(loop)) {
    Value &init = copy.operands[stack.carry];
    if (s[init].op != Op::Undefined)
      init = s.undefined(s.shapeOf(init));
    sources[stack.carry] =
        firstWith.try_emplace({stack.update, stack.dim, stack.isReversed}, stack.carry).first->second;
  }
  SmallVector<bool> used;
  for (auto [k, from] : llvm::enumerate(sources))
    used.push_back(int(k) == from);
  if (!llvm::is_contained(used, false))
    return copy.operands == loop.node.operands ? Values() : s.add(std::move(copy));
  Values results = dropUnusedResults(s, copy, used);
  for (auto [result, from] : llvm::zip(results, sources))
    result = results[from];
  return results;
}

} // namespace

Values simplifyLoop(Simplifier &s, const Node &node) {
  Loop loop{node};
  if (loop.isParallel())
    return {};
  std::optional<int64_t> trips = loop.isFor() ? loop.trips() : countTrips(s, loop);
  if (trips && (*trips <= 1 || (s.allows(Freedom::Reorder) && isWorthUnrolling(loop, *trips))))
    return unrolled(s, loop, *trips);
  std::vector<Fate> fates = fatesOf(s, loop, trips.has_value());
  std::vector<bool> hoisted = hoistedNodes(loop);
  if (trips.has_value() != loop.isFor() || llvm::is_contained(hoisted, true) || hasNeedlessInvariant(s, loop) ||
      llvm::any_of(fates, [](Fate fate) { return fate.kind != Fate::Kind::Kept; }))
    return rebuild(s, loop, trips, fates, hoisted);
  return simplifyStacks(s, loop);
}

} // namespace snug
