//===- LoopConsumers.cpp - Reduces a scan's output in the step that makes it -===//
//
//   for t: ys[t] = y; sum(g(ys))    =>  for t: total += sum(g(y))
//   for t: ys[t] = y; ys[::100]     =>  for t: if t % 100 == 0: kept[t / 100] = y
//
// A forward sweep from the stacks finds the nodes that work step by step. They
// move if what must still leave the loop is much smaller than the stacks.
//
//===----------------------------------------------------------------------===//

#include "LoopBoundary.h"
#include "snug/Graph/Term.h"

#include <array>
#include <functional>
#include <set>

namespace snug {
namespace {

using enum ScalarOp;

/// Each loop with a large stack takes a walk over the graph.
constexpr int kMostLoops = 32;
/// What leaves the loop must be this many times smaller than the stacks.
constexpr int64_t kLeastGain = 2;
/// A stack that a later loop reads stays. But once nothing else reads it, checkpointing can remove it.
constexpr int64_t kReplayDiscount = 8;
/// Partial results that are this many times smaller than their array are stacked and summed afterwards, in blocks.
constexpr int64_t kLeastPartialGain = 64;
/// A longer running sum is kept in F64.
constexpr int64_t kLongestNarrowSum = 1024;

/// A dot that is summed step by step may have a result this many times the size of one step's operands.
constexpr int64_t kMostDotTraffic = 2;

std::array<Dims, 2> labelsOf(const Node &dot) { return {dot.as<DotAttrs>().lhs, dot.as<DotAttrs>().rhs}; }

class ConsumerMove {
public:
  ConsumerMove(const Graph &graph, NodeId loopId, Results results)
      : graph(graph), loopId(loopId), loop{graph[loopId]}, results(results) {
    stacks = stacksOf(loop);
    llvm::erase_if(stacks,
                   [&](const Stack &stack) { return loop.node.shapes[stack.carry].bytes() < kSmallestMovedBytes; });
    if (!stacks.empty())
      llvm::erase_if(stacks, [first = stacks[0]](const Stack &stack) { return stack.isReversed != first.isReversed; });
  }

  bool isWorthwhile() {
    classify();
    // A stack that something else reads whole has to stay, so moving its other readers gains nothing.
    llvm::erase_if(stacks, [&](const Stack &stack) { return leaving.contains({loopId, stack.carry}); });
    classify();
    int64_t saved = 0, kept = 0;
    for (const Stack &stack : stacks)
      saved += loop.node.shapes[stack.carry].bytes() / (readByLoops.contains(stack.carry) ? kReplayDiscount : 1);
    for (Value value : leaving)
      kept +=
          results == Results::AreFree && llvm::is_contained(graph.results, value) ? 0 : graph.shapeOf(value).bytes();
    for (NodeId id : ends)
      kept += endBytes(graph[id]);
    return (!ends.empty() || !moved.empty()) && saved > 0 && kept <= saved / kLeastGain;
  }

  Graph apply() {
    copyNeeded(builder, graph, map, loopId, llvm::to_vector(llvm::concat<NodeId>(moved, ends)), isLate);
    builder.source = loop.node.source;
    buildLoop();
    return copyRest(builder, graph, map);
  }

private:
  /// The dimension of the steps in a node's results, if it works step by step.
  std::optional<int64_t> stepDim(const Node &node) const {
    std::optional<Alignment> alignment = alignmentOf(graph, node);
    std::optional<int64_t> dim;
    for (auto [k, operand] : llvm::enumerate(node.operands)) {
      auto found = stepDims.find(operand);
      if (!alignment || (found == stepDims.end() && isLate[operand.node]))
        return std::nullopt;
      if (found == stepDims.end())
        continue;
      if (int64_t own = alignment->operands[k][found->second]; dim.value_or(own) == own)
        dim = own;
      else
        return std::nullopt;
    }
    return dim && stepAlignment(graph, node, *dim) ? dim : std::nullopt;
  }

  /// The label of the steps, if a dot sums over them and each step reads more than the sum that it adds to.
  int64_t summedStepLabel(const Node &dot) const {
    int64_t label = -1, elements = 0;
    for (auto [operand, labels] : llvm::zip_equal(dot.operands, labelsOf(dot))) {
      auto found = stepDims.find(operand);
      if (found == stepDims.end() ? bool(isLate[operand.node]) : label >= 0 && label != labels[found->second])
        return -1;
      label = found == stepDims.end() ? label : labels[found->second];
      elements += graph.shapeOf(operand).elements();
    }
    bool pays = dot.shape().elements() <= kMostDotTraffic * (elements / loop.trips()) && !isHalf(dot.shape().type);
    return label >= dot.shape().rank() && pays ? label : -1;
  }

  /// Whether a node reduces or slices along the steps.
  bool isEnd(const Node &node) const {
    if (node.op == Op::Dot)
      return summedStepLabel(node) >= 0;
    auto found = stepDims.find(node.operands[0]);
    if (found == stepDims.end())
      return false;
    if (node.op == Op::Reduce)
      return plainCombiner(graph, node) && llvm::is_contained(node.dims(), found->second);
    return node.op == Op::Slice && node.shape().dims[found->second] < loop.trips() / kLeastGain;
  }

  int64_t endBytes(const Node &node) const {
    if (node.op != Op::Slice)
      return node.shape().bytes();
    int64_t slots = node.shape().dims[stepDims.at(node.operands[0])];
    return graph.shapeOf(node.operands[0]).bytes() / loop.trips() * slots;
  }

  void classify() {
    stepDims.clear();
    leaving.clear();
    moved.clear();
    ends.clear();
    isLate.assign(graph.size(), false);
    isLate[loopId] = true;
    for (const Stack &stack : stacks)
      stepDims[{loopId, stack.carry}] = stack.dim;
    auto leave = [&](ArrayRef<Value> values) {
      for (Value value : values)
        if (stepDims.contains(value))
          leaving.insert(value);
    };
    for (NodeId id = loopId + 1; id < graph.size(); ++id) {
      const Node &node = graph[id];
      isLate[id] = llvm::any_of(node.operands, [&](Value operand) { return bool(isLate[operand.node]); });
      if (llvm::none_of(node.operands, [&](Value operand) { return stepDims.contains(operand); }))
        continue;
      if (std::optional<int64_t> dim = stepDim(node)) {
        moved.push_back(id);
        for (int r = 0; r < node.resultCount(); ++r)
          stepDims[{id, r}] = *dim;
      } else if (isEnd(node)) {
        ends.push_back(id);
      } else if (node.op == Op::For) {
        for (Value operand : node.operands)
          if (operand.node == loopId)
            readByLoops.insert(operand.result);
          else
            leave(operand);
      } else {
        leave(node.operands);
      }
    }
    leave(graph.results);
  }

  /// Adds a carry, and returns its number among the loop's results.
  size_t addCarry(LoopBuilder &inner, Value init, llvm::function_ref<Value(Value)> update) {
    next.push_back(update(inner.carry(init)));
    return next.size() - 1;
  }

  size_t addStack(LoopBuilder &inner, Value step, int64_t dim, int64_t slots, Value position) {
    Shape shape = inner.shapeOf(step);
    shape.dims[dim] = slots;
    return addCarry(inner, builder.undefined(shape),
                    [&](Value stack) { return updateAt(inner, stack, step, dim, position); });
  }

  /// Given the loop's results, makes the value that a node had.
  using Finish = std::function<Value(ArrayRef<Value>)>;

  Finish addReduction(LoopBuilder &inner, const Node &node, Value step, Value position) {
    ScalarOp op = *plainCombiner(graph, node);
    Shape shape = node.shape();
    bool isLong = loop.trips() > kLongestNarrowSum;
    DType type = op != Add || !isFloat(shape.type) ? shape.type
                 : isLong                          ? DType::F64
                                                   : std::max(shape.type, DType::F32);
    Value partial = inner.reduce(inner.convert(step, isHalf(shape.type) ? type : shape.type), node.dims(), op);
    if (inner.shapeOf(step).elements() / kLeastPartialGain >= shape.elements()) {
      size_t stack = addStack(inner, stackAlong(inner, {partial}, 0), 0, loop.trips(), position);
      return
          [=, this](ArrayRef<Value> all) { return builder.convert(builder.reduce(all[stack], {0}, op), shape.type); };
    }
    size_t total = addCarry(inner, builder.broadcast(builder.constant(identityOf(op, type)), shape.dims, {}),
                            [&](Value sum) { return inner.apply(op, {sum, inner.convert(partial, type)}); });
    return [=, this](ArrayRef<Value> all) { return builder.convert(all[total], shape.type); };
  }

  Finish addDot(LoopBuilder &inner, Steps &steps, const Node &node, Value position) {
    Values operands;
    for (auto [operand, labels] : llvm::zip_equal(node.operands, labelsOf(node)))
      operands.push_back(steps.read(operand, positionOf(labels, summedStepLabel(node)), position));
    Shape shape = node.shape();
    DType type = isFloat(shape.type) && loop.trips() > kLongestNarrowSum ? DType::F64 : shape.type;
    Value partial = inner.convert(inner.clone(node, operands)[0], type);
    size_t total = addCarry(inner, builder.splat({type, shape.dims}, 0),
                            [&](Value sum) { return inner.apply(Add, {sum, partial}); });
    return [=, this](ArrayRef<Value> all) { return builder.convert(all[total], shape.type); };
  }

  /// A step that is not wanted writes back what its slot holds.
  Finish addSlice(LoopBuilder &inner, const Node &node, Value step, Value position) {
    SliceAttrs attrs = node.as<SliceAttrs>();
    int64_t dim = stepDims[node.operands[0]];
    Shape shape = inner.shapeOf(step);
    shape.dims[dim] = node.shape().dims[dim];
    Term offset{inner, affineOf(inner, position, 1, -std::exchange(attrs.starts[dim], 0))};
    Term stride = offset.withBits(std::exchange(attrs.strides[dim], 1)), slot = offset / stride;
    Term isWanted = (offset >= 0) & (slot * stride == offset) & (slot < double(shape.dims[dim]));
    size_t kept = addCarry(inner, builder.splat(shape, 0), [&](Value slots) {
      return updateAt(inner, slots, inner.apply(Select, {isWanted, step, sliceAt(inner, slots, dim, slot)}), dim, slot);
    });
    return [=, this](ArrayRef<Value> all) { return builder.add(Op::Slice, {all[kept]}, node.shapes, attrs)[0]; };
  }

  void buildLoop() {
    LoopBuilder inner(builder);
    Values arguments = inner.enter(map(loop.node.operands), loop.carryCount()), roots = loop.body().results;
    for (const Stack &stack : stacks)
      roots.push_back(stack.update);
    next = inlineCone(inner, loop.body(), roots, [&](int id) { return arguments[id]; });
    Steps steps(graph, map, inner);
    Value position = stacks[0].isReversed ? affineOf(inner, inner.index, -1, loop.trips() - 1) : inner.index;
    for (const Stack &stack : llvm::reverse(stacks))
      steps.made[{loopId, stack.carry}] = {next.pop_back_val(), stack.dim, position};
    for (NodeId id : moved)
      steps.make(id, stepDims[{id, 0}], position);

    std::map<Value, size_t> restacked;
    for (Value value : leaving)
      if (value.node != loopId)
        restacked[value] = addStack(inner, steps.made[value].value, stepDims[value], loop.trips(), position);
    std::vector<Finish> finishes;
    for (NodeId id : ends) {
      const Node &node = graph[id];
      inner.source = node.source;
      if (node.op == Op::Dot)
        finishes.push_back(addDot(inner, steps, node, position));
      else if (Value step = steps.made[node.operands[0]].value; node.op == Op::Reduce)
        finishes.push_back(addReduction(inner, node, step, position));
      else
        finishes.push_back(addSlice(inner, node, step, position));
    }

    Values all = inner.finishFor(loop.trips(), next);
    map[loopId] = Values(ArrayRef(all).take_front(loop.carryCount()));
    for (NodeId id : moved)
      map[id].resize(graph[id].resultCount());
    for (auto [value, carry] : restacked)
      map[value.node][value.result] = all[carry];
    for (auto [id, finish] : llvm::zip_equal(ends, finishes))
      map[id] = {finish(all)};
  }

  const Graph &graph;
  NodeId loopId;
  Loop loop;
  Results results;
  SmallVector<Stack> stacks;
  /// The values that can be made step by step, and those of them that are also needed whole.
  std::map<Value, int64_t> stepDims;
  std::set<Value> leaving;
  /// The results that a later loop reads.
  std::set<int> readByLoops;
  std::vector<NodeId> moved, ends;
  /// Marks the nodes that depend on the loop.
  std::vector<bool> isLate;

  Builder builder;
  ValueMap map{graph};
  Values next;
};

} // namespace

std::optional<Graph> moveConsumers(const Graph &graph, Results results) {
  std::optional<Graph> result;
  // From the last loop to the first, since a move keeps the numbers of the nodes before its loop.
  int tried = 0;
  for (NodeId id = graph.size(); id-- > 0 && tried < kMostLoops;) {
    auto isLarge = [](const Shape &shape) { return shape.bytes() >= kSmallestMovedBytes; };
    if (graph[id].op != Op::For || llvm::none_of(graph[id].shapes, isLarge))
      continue;
    ++tried;
    if (ConsumerMove move(result ? *result : graph, id, results); move.isWorthwhile())
      result = move.apply();
  }
  return result;
}

} // namespace snug
