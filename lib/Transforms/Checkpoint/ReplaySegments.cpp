//===- ReplaySegments.cpp - Reverses a loop from checkpoints, by segments -===//
//
// A run of steps is reversed in one of two ways. At the last level it is run
// again, stacking, and then read backwards. Above that it is cut into equal
// segments and a shorter tail: one pass saves the carries at the start of each,
// and they are reversed from the last to the first.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Ranges.h"
#include "RegionBuilder.h"
#include "Replay.h"
#include "Rewriting.h"
#include "snug/Graph/Effects.h"

#include <cmath>

namespace snug {
namespace {

/// A segment length this far from the best is taken if it leaves no tail, which saves a copy of both bodies.
constexpr double kLengthSlack = 1.5;
constexpr int64_t kMostLengthsTried = 4096;
/// Segments must at least save a quarter of the memory.
constexpr double kLargestMemoryRatio = 0.75;

/// The operands of both loops at some point, and the number of the next forward step.
struct State {
  Values forward, backward;
  Value step;
};

class SegmentReplayer {
public:
  SegmentReplayer(Loop forward, Loop backward, std::map<int, Stack> replayed)
      : forward(forward), backward(backward), replayed(std::move(replayed)) {
    SmallVector<bool> isStack(forward.carryCount());
    for (const auto &[operand, stack] : this->replayed) {
      isStack[stack.carry] = true;
      stackedBytes += double(forward.body().shapeOf(stack.update).bytes());
    }
    std::vector<bool> needed = neededOperands(forward, isStack);
    for (int k = 0; k < forward.carryCount(); ++k)
      if (needed[k] && !isStack[k]) {
        savedCarries.push_back(k);
        savedBytes += double(forward.node.shapes[k].bytes());
      }
    for (int k = forward.carryCount(); k < forward.operandCount(); ++k)
      for (int carry = 0; carry < backward.carryCount(); ++carry)
        if (forward.node.operands[k] == backward.node.operands[carry] && backward.node.shapes[carry].rank() > 0 &&
            readsOneStep(forward, k, 0, false) && readsOneStep(backward, carry, 0, true))
          overwritten.emplace_back(k, carry);
  }

  /// The length of the segments that `count` steps are cut into, or 0 if cutting does not pay.
  int64_t segmentLength(int64_t count, int levels) const {
    if (levels < 2)
      return 0;
    // Memory is least when each level holds as many bytes as the innermost stacks.
    double segments = std::pow(double(count) * stackedBytes / std::max(savedBytes, 1.0), 1.0 / levels);
    double best = std::max(1.0, double(count) / std::max(segments, 2.0));
    int64_t length = std::llround(best);
    for (int64_t distance = 0; distance < kMostLengthsTried && count % length != 0; ++distance)
      for (int64_t other : {std::llround(best) - distance, std::llround(best) + distance})
        if (double(other) * kLengthSlack >= best && double(other) <= best * kLengthSlack && count % other == 0)
          length = other;
    double bytes = double(count / length + 1) * savedBytes + double(length) * stackedBytes;
    return bytes <= kLargestMemoryRatio * double(count) * stackedBytes ? length : 0;
  }

  /// The carries at the start of each segment, and the state at the start of the tail.
  struct Checkpoints {
    Values saved;
    State first, tail;
    int64_t count = 0, length = 0;
  };

  /// Runs the whole segments of `count` steps.
  Checkpoints save(Builder &builder, const State &state, int64_t count, int64_t length) const {
    LoopBuilder inner(builder);
    State inside = enter(inner, state, forward.carryCount(), 0);
    inside.step = inner.apply(ScalarOp::Add, {inside.step, affineOf(inner, inner.index, length, 0)});
    Values next = advance(inner, inside, length, false);
    for (int k : savedCarries)
      next.push_back(storeStep(builder, inner, inside.forward[k], count / length));
    Values results = inner.finishFor(count / length, next);
    Checkpoints checkpoints{Values(llvm::drop_begin(results, forward.carryCount())), state, state, count, length};
    std::copy_n(results.begin(), forward.carryCount(), checkpoints.tail.forward.begin());
    checkpoints.tail.step = affineOf(builder, state.step, 1, count - count % length);
    return checkpoints;
  }

  /// Returns the carries after `count` steps and then, if `stacking`, new stacks for just those steps.
  Values advance(Builder &builder, const State &state, int64_t count, bool stacking) const {
    LoopBuilder inner(builder);
    State inside = enter(inner, state, forward.carryCount(), 0);
    Value step = inner.apply(ScalarOp::Add, {inside.step, inner.index});
    Values roots = forward.body().results;
    for (const auto &[operand, stack] : replayed) {
      roots[stack.carry] = forward.parameter(stack.carry);
      if (stacking)
        roots.push_back(stack.update);
    }
    Values next =
        inlineCone(inner, forward.body(), roots, [&](int id) { return id == 0 ? step : inside.forward[id - 1]; });
    for (Value &update : llvm::drop_begin(next, forward.carryCount()))
      update = storeStep(builder, inner, update, count);
    return inner.finishFor(count, next);
  }

  /// Runs the backward loop over what `checkpoints` covers, from `operands`. Returns its carries.
  Values reverse(Builder &builder, Checkpoints checkpoints, const Values &operands, int levels) const {
    State &state = checkpoints.first;
    state.backward = checkpoints.tail.backward = operands;
    if (int64_t tail = checkpoints.count % checkpoints.length)
      llvm::copy(reverse(builder, checkpoints.tail, tail, levels - 1), state.backward.begin());
    int64_t segments = checkpoints.count / checkpoints.length;
    LoopBuilder inner(builder);
    State inside = enter(inner, state, 0, backward.carryCount());
    Value segment = affineOf(inner, inner.index, -1, segments - 1);
    inside.step = inner.apply(ScalarOp::Add, {inside.step, affineOf(inner, segment, checkpoints.length, 0)});
    for (auto [k, saved] : llvm::zip_equal(savedCarries, checkpoints.saved))
      inside.forward[k] = loadStep(inner, inner.capture(saved), segment);
    for (auto [k, carry] : overwritten)
      inside.forward[k] = inside.backward[carry];
    return inner.finishFor(segments, reverse(inner, inside, checkpoints.length, levels - 1));
  }

private:
  /// The state inside a new loop that carries the first operands of either loop.
  static State enter(LoopBuilder &inner, const State &state, int forwardCarries, int backwardCarries) {
    auto bring = [&](ArrayRef<Value> values, int carries) {
      Values inside;
      for (auto [k, value] : llvm::enumerate(values))
        inside.push_back(int(k) < carries ? inner.carry(value) : inner.capture(value));
      return inside;
    };
    return {bring(state.forward, forwardCarries), bring(state.backward, backwardCarries), inner.capture(state.step)};
  }

  Values reverse(Builder &builder, const State &state, int64_t count, int levels) const {
    if (int64_t length = segmentLength(count, levels))
      return reverse(builder, save(builder, state, count, length), state.backward, levels);
    Values results = advance(builder, state, count, true);
    LoopBuilder inner(builder);
    State inside = enter(inner, state, 0, backward.carryCount());
    Value position = affineOf(inner, inner.index, -1, count - 1);
    std::map<int, Value> updates;
    for (auto [entry, stack] : llvm::zip_equal(replayed, llvm::drop_begin(results, forward.carryCount())))
      updates[entry.first] = loadStep(inner, inner.capture(stack), position);

    const Graph &body = backward.body();
    ValueMap map(body);
    map[0] = {affineOf(inner, inner.apply(ScalarOp::Add, {inside.step, position}), -1, forward.trips() - 1)};
    for (NodeId id = 1; id < body.size(); ++id) {
      const Node &node = body[id];
      auto read = node.operands.empty() ? updates.end() : updates.find(backward.operandOf(node.operands[0].node));
      if (id < body.parameterCount)
        map[id] = {inside.backward[id - 1]};
      else if (read != updates.end())
        map[id] = {inner.dynamicSlice(read->second, map(ArrayRef(node.operands).drop_front()), node.shape().dims)};
      else
        map[id] = inner.clone(node, map(node.operands));
    }
    return inner.finishFor(count, map(body.results));
  }

  Loop forward, backward;
  /// By the operand of the backward loop that each stack is.
  std::map<int, Stack> replayed;
  SmallVector<int> savedCarries;
  /// Invariants of the forward loop, with the carry in which the backward loop overwrites each. A replay reads that
  /// carry, at steps that are still as they were, so the array is never copied.
  SmallVector<std::pair<int, int>> overwritten;
  /// For one step.
  double stackedBytes = 0, savedBytes = 0;
};

/// The nodes of a loop's body that the stacks depend on, through any number of trips.
std::vector<NodeId> replayedNodes(Loop loop, const std::map<int, Stack> &replayed) {
  SmallVector<bool> isStack(loop.carryCount());
  for (const auto &[operand, stack] : replayed)
    isStack[stack.carry] = true;
  Values roots;
  for (auto [next, isNeeded] : llvm::zip(loop.body().results, neededOperands(loop, isStack)))
    if (isNeeded)
      roots.push_back(next);
  std::vector<NodeId> nodes;
  for (auto [id, isNeeded] : llvm::enumerate(coneOf(loop.body(), roots)))
    if (isNeeded)
      nodes.push_back(NodeId(id));
  return nodes;
}

/// For each For of the same length, the stacks that nothing else reads and that it reads from last step to first.
std::map<NodeId, std::map<int, Stack>> reversedReads(const Graph &graph, NodeId forward) {
  Loop loop{graph[forward]};
  std::vector<int> uses(loop.carryCount());
  std::vector<std::pair<NodeId, int>> readers(loop.carryCount(), {-1, 0});
  for (NodeId id = forward + 1; id <= graph.size(); ++id)
    for (auto [k, operand] : llvm::enumerate(id < graph.size() ? graph[id].operands : graph.results))
      if (operand.node == forward && uses[operand.result]++ == 0 && id < graph.size())
        readers[operand.result] = {id, int(k)};

  std::map<NodeId, std::map<int, Stack>> reads;
  std::map<NodeId, std::vector<SmallVector<NodeId, 2>>> users;
  for (const Stack &stack : stacksOf(loop)) {
    auto [id, operand] = readers[stack.carry];
    if (uses[stack.carry] != 1 || id < 0 || graph[id].op != Op::For)
      continue;
    Loop reader{graph[id]};
    const Graph &body = reader.body();
    Value array = reader.parameter(operand);
    if (!users.contains(id))
      users[id] = usersOf(body);
    Affine wanted = stack.isReversed ? Affine{1, 0} : Affine{-1, loop.trips() - 1};
    auto readsInReverse = [&](NodeId user) {
      Value position = stepRead(body, body[user], array, stack);
      return position && affineInIndex(body, position, loop.trips()) == wanted;
    };
    if (reader.trips() == loop.trips() && !reader.isParallel() && operand >= reader.carryCount() &&
        !llvm::is_contained(body.results, array) && llvm::all_of(users[id][array.node], readsInReverse))
      reads[id][operand] = stack;
  }
  return reads;
}

} // namespace

std::optional<Graph> replaySegments(const Graph &graph, NodeId forward, int levels) {
  Loop loop{graph[forward]};
  auto reads = reversedReads(graph, forward);
  auto bytesOf = [&](const auto &entry) {
    int64_t bytes = 0;
    for (const auto &[operand, stack] : entry.second)
      bytes += loop.node.shapes[stack.carry].bytes();
    return bytes;
  };
  auto largest = llvm::max_element(reads, [&](const auto &a, const auto &b) { return bytesOf(a) < bytesOf(b); });
  if (largest == reads.end())
    return std::nullopt;
  NodeId backward = largest->first;
  // Effects that no stack depends on are dead in a replay.
  std::vector<NodeId> replayed = replayedNodes(loop, largest->second);
  if (llvm::any_of(replayed, [&](NodeId id) { return hasEffect(loop.body()[id]); }))
    return std::nullopt;
  Node repeatable = withNodesPinned(loop.node, replayed);
  SegmentReplayer replayer(Loop{repeatable}, Loop{graph[backward]}, largest->second);
  int64_t length = replayer.segmentLength(loop.trips(), levels);
  if (length == 0)
    return std::nullopt;

  Builder builder;
  ValueMap map = copyPrefix(builder, graph, forward);
  builder.source = loop.node.source;
  auto checkpoints =
      replayer.save(builder, {loop.node.operands, {}, builder.scalar(DType::S64, 0)}, loop.trips(), length);
  map[forward] = replayer.advance(builder, checkpoints.tail, loop.trips() % length, false);
  for (NodeId id = forward + 1; id < graph.size(); ++id) {
    builder.source = graph[id].source;
    Values operands = map(graph[id].operands);
    map[id] =
        id == backward ? replayer.reverse(builder, checkpoints, operands, levels) : builder.clone(graph[id], operands);
  }
  return finishInPlace(builder, map(graph.results));
}

} // namespace snug
