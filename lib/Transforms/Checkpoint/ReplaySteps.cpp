//===- ReplaySteps.cpp - Runs one step again where its stacks are read ----===//

#include "RegionBuilder.h"
#include "Replay.h"
#include "Rewriting.h"
#include "snug/Graph/Effects.h"

#include <set>

namespace snug {
namespace {

/// Replaying must at least halve what is stacked.
constexpr int64_t kLeastGain = 2;
/// Results that are dear to compute are stacked rather than replayed, while they add up to this fraction of the stacks.
constexpr int64_t kSavedShare = 32;

using Users = std::vector<SmallVector<NodeId, 2>>;

/// Checks that arrays are only read one step at a time, at any depth of loops.
class ReadChecker {
public:
  bool isOnlySliced(const Graph &graph, Value array, const Stack &stack) {
    if (llvm::is_contained(graph.results, array))
      return false;
    auto [entry, isNew] = users.try_emplace(&graph);
    if (isNew)
      entry->second = usersOf(graph);
    return llvm::all_of(entry->second[array.node], [&](NodeId id) {
      const Node &user = graph[id];
      for (auto [k, operand] : llvm::enumerate(user.operands))
        if (operand == array && !stepRead(graph, user, array, stack) && !passesInto(user, int(k), stack))
          return false;
      return true;
    });
  }

private:
  bool passesInto(const Node &node, int operand, const Stack &stack) {
    Loop loop{node};
    return node.op == Op::For && !loop.isParallel() && operand >= loop.carryCount() &&
           isOnlySliced(loop.body(), loop.parameter(operand), stack);
  }

  std::map<const Graph *, Users> users;
};

/// The part of a loop's body that runs again.
struct Step {
  /// The parameters and saved results that it starts from.
  Values inputs;
  /// Ascending.
  std::vector<NodeId> nodes;
};

/// Walks back from the stacks' updates, and stops at effects, and at the results of folds and loops that fit in
/// `spareBytes`.
Step stepOf(const Graph &body, ArrayRef<Stack> stacks, int64_t spareBytes) {
  std::set<Value> wanted;
  for (const Stack &stack : stacks)
    wanted.insert(stack.update);
  Step step;
  while (!wanted.empty()) {
    Value value = wanted.extract(std::prev(wanted.end())).value();
    const Node &node = body[value];
    int64_t bytes = body.shapeOf(value).bytes();
    bool isSaved = (node.op == Op::Reduce || node.op == Op::Dot || isLoop(node.op)) && bytes > 0 && bytes <= spareBytes;
    spareBytes -= isSaved ? bytes : 0;
    if (isSaved || node.op == Op::Parameter || hasEffect(node)) {
      step.inputs.push_back(value);
    } else if (step.nodes.empty() || step.nodes.back() != value.node) {
      step.nodes.push_back(value.node);
      wanted.insert(node.operands.begin(), node.operands.end());
    }
  }
  std::reverse(step.nodes.begin(), step.nodes.end());
  return step;
}

/// Whether an input of a step has to be stacked: it is neither the index nor an invariant.
bool isStacked(Loop loop, Value input) {
  int k = loop.operandOf(input.node);
  return k >= loop.operandCount() || (k >= 0 && k < loop.carryCount());
}

/// Copies graphs, running the forward step in place of each read of a replayed stack.
class StepReplayer {
public:
  StepReplayer(Loop forward, ArrayRef<Stack> stacks, const Step &step) : forward(forward), stacks(stacks), step(step) {}

  /// One graph being copied.
  struct Scope {
    Builder &builder;
    const Graph &graph;
    ValueMap map;
    /// For each input of the step: its stack, an invariant, or null for the index.
    Values saved;
    /// The values that are replayed stacks.
    std::map<Value, size_t> replayed;
    /// The updates of all stacks, by position and direction.
    std::map<std::pair<Value, bool>, Values> steps;
  };

  void copyFrom(Scope &scope, NodeId first) const {
    auto isReplayed = [&](Value value) { return scope.replayed.contains(value); };
    for (NodeId id = first; id < scope.graph.size(); ++id) {
      const Node &node = scope.graph[id];
      scope.builder.source = node.source;
      if (llvm::none_of(node.operands, isReplayed))
        scope.map[id] = scope.builder.clone(node, scope.map(node.operands));
      else
        scope.map[id] = node.op == Op::For ? copyLoop(scope, Loop{node}) : Values{replayRead(scope, node)};
    }
  }

private:
  Values copyLoop(Scope &outer, Loop loop) const {
    LoopBuilder inner(outer.builder);
    Scope scope{inner, loop.body(), ValueMap(loop.body()), {}, {}, {}};
    for (Value value : outer.saved)
      scope.saved.push_back(value ? inner.capture(value) : Value());
    scope.map[0] = {inner.index};
    for (int k = 0; k < loop.operandCount(); ++k) {
      Value operand = loop.node.operands[k];
      if (auto found = outer.replayed.find(operand); found != outer.replayed.end())
        scope.replayed[loop.parameter(k)] = found->second;
      else
        scope.map[loop.parameter(k).node] = {k < loop.carryCount() ? inner.carry(outer.map(operand))
                                                                   : inner.capture(outer.map(operand))};
    }
    copyFrom(scope, loop.body().parameterCount);
    return inner.finishFor(loop.trips(), scope.map(loop.body().results));
  }

  Value replayRead(Scope &scope, const Node &slice) const {
    size_t number = scope.replayed[slice.operands[0]];
    const Stack &stack = stacks[number];
    Value position = scope.map(slice.operands[1 + stack.dim]);
    Values &updates = scope.steps[{position, stack.isReversed}];
    if (updates.empty())
      updates = runStep(scope, position, stack.isReversed);
    return scope.builder.dynamicSlice(updates[number], scope.map(ArrayRef(slice.operands).drop_front()),
                                      slice.shape().dims);
  }

  Values runStep(Scope &scope, Value position, bool isReversed) const {
    Builder &builder = scope.builder;
    int64_t last = forward.trips() - 1;
    Value index = builder.apply(ScalarOp::Max, {builder.convert(position, DType::S64), builder.scalar(DType::S64, 0)});
    index = builder.apply(ScalarOp::Min, {index, builder.constant(Tensor::fromBits(DType::S64, last))});
    if (isReversed)
      index = affineOf(builder, index, -1, last);
    const Graph &body = forward.body();
    std::map<Value, Value> made;
    for (auto [input, saved] : llvm::zip_equal(step.inputs, scope.saved))
      made[input] = !saved ? index : isStacked(forward, input) ? loadStep(builder, saved, index) : saved;
    for (NodeId id : step.nodes) {
      Values operands;
      for (Value operand : body[id].operands)
        operands.push_back(made.at(operand));
      for (auto [r, result] : llvm::enumerate(builder.clone(body[id], operands)))
        made.try_emplace({id, int(r)}, result);
    }
    Values updates;
    for (const Stack &stack : stacks)
      updates.push_back(made.at(stack.update));
    return updates;
  }

  Loop forward;
  ArrayRef<Stack> stacks;
  const Step &step;
};

/// Adds the loop again, stacking the step's inputs, and fills in `saved`.
Values stackInputs(Builder &builder, Loop loop, const Step &step, Values &saved) {
  LoopBuilder inner(builder);
  Values arguments = inner.enter(loop.node.operands, loop.carryCount()), roots = loop.body().results;
  llvm::copy_if(step.inputs, std::back_inserter(roots), [&](Value input) { return isStacked(loop, input); });
  Values next = inlineCone(inner, loop.body(), roots, [&](int id) { return arguments[id]; });
  for (Value &input : llvm::drop_begin(next, loop.carryCount()))
    input = storeStep(builder, inner, input, loop.trips());
  Values results = inner.finishFor(loop.trips(), next);
  const Value *stack = results.begin() + loop.carryCount();
  for (Value input : step.inputs)
    saved.push_back(isStacked(loop, input) ? *stack++ : input.node == 0 ? Value() : loop.node.operands[input.node - 1]);
  return results;
}

/// For each result of a node, how many operands and results name it.
std::vector<int> readsOf(const Graph &graph, NodeId id) {
  std::vector<int> reads(graph[id].resultCount());
  for (NodeId user = id + 1; user <= graph.size(); ++user)
    for (Value operand : user < graph.size() ? graph[user].operands : graph.results)
      if (operand.node == id)
        ++reads[operand.result];
  return reads;
}

} // namespace

std::optional<Graph> replaySteps(const Graph &graph, NodeId forward) {
  Loop loop{graph[forward]};
  SmallVector<Stack> stacks = stacksOf(loop);
  std::vector<int> reads = readsOf(graph, forward);
  ReadChecker checker;
  llvm::erase_if(stacks, [&](const Stack &stack) {
    return reads[stack.carry] == 0 || !checker.isOnlySliced(graph, {forward, stack.carry}, stack);
  });
  int64_t stackedBytes = 0, savedBytes = 0;
  for (const Stack &stack : stacks) {
    stackedBytes += loop.body().shapeOf(stack.update).bytes();
    reads[stack.carry] = 0;
  }
  // A loop with no other reader goes away, unless it is kept to save something.
  bool staysAnyway = llvm::any_of(reads, [](int count) { return count > 0; });
  Step step = stepOf(loop.body(), stacks, staysAnyway ? stackedBytes / kSavedShare : 0);
  for (Value input : step.inputs)
    savedBytes += isStacked(loop, input) ? loop.body().shapeOf(input).bytes() : 0;
  if (stackedBytes == 0 || savedBytes > stackedBytes / kLeastGain + stackedBytes / kSavedShare)
    return std::nullopt;

  Node repeatable = withNodesPinned(loop.node, step.nodes);
  Builder builder;
  StepReplayer::Scope scope{builder, graph, copyPrefix(builder, graph, forward), {}, {}, {}};
  builder.source = loop.node.source;
  scope.map[forward] = stackInputs(builder, Loop{repeatable}, step, scope.saved);
  for (auto [number, stack] : llvm::enumerate(stacks))
    scope.replayed[{forward, stack.carry}] = number;
  StepReplayer(Loop{repeatable}, stacks, step).copyFrom(scope, forward + 1);
  return finishInPlace(builder, scope.map(graph.results));
}

} // namespace snug
