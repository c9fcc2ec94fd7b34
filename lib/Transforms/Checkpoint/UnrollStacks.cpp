//===- UnrollStacks.cpp - Writes out a scan over layers, and its gradient -===//
//
// Nested loops can only cut a scan into equal segments, which hold about 2 sqrt(T)
// carries. Written out, it is a deep graph like any other, whose segments may grow
// shorter as the checkpoints add up: sqrt(2 T) carries for the same replay.
//
//===----------------------------------------------------------------------===//

#include "snug/Transforms/Checkpoint.h"

#include "Loops/LoopBoundary.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

constexpr int64_t kMostTrips = 128, kMostNodes = 100'000;
/// Smaller stacks are not worth the code.
constexpr int64_t kLeastStackedBytes = 16 * kMiB;

/// The stacks that are in `joined` become concatenations, whose slices simplify to the values themselves.
Values unroll(Builder &builder, Loop loop, Values arguments, ArrayRef<Stack> joined) {
  Values roots = loop.body().results;
  for (const Stack &stack : joined)
    roots[stack.carry] = stack.update;
  std::vector<Values> steps(loop.carryCount());
  for (int64_t trip = 0; trip < loop.trips(); ++trip) {
    Value index = builder.scalar(DType::S64, double(trip));
    Values next = inlineCone(builder, loop.body(), roots, [&](int id) { return id == 0 ? index : arguments[id - 1]; });
    for (const Stack &stack : joined)
      steps[stack.carry].push_back(next[stack.carry]);
    llvm::copy(next, arguments.begin());
  }
  for (const Stack &stack : joined) {
    if (stack.isReversed)
      std::ranges::reverse(steps[stack.carry]);
    arguments[stack.carry] = builder.concatenate(steps[stack.carry], stack.dim);
  }
  arguments.resize(loop.carryCount());
  return arguments;
}

} // namespace

std::optional<Graph> withStackingLoopsUnrolled(const Graph &prepared) {
  Graph graph = sliceOutsideLoops(prepared);
  std::vector<SmallVector<NodeId, 2>> users = usersOf(graph);
  std::map<NodeId, SmallVector<Stack>> unrolled;
  int64_t nodes = 0;
  double stackedBytes = 0;
  for (NodeId id = 0; id < graph.size() && nodes <= kMostNodes; ++id) {
    if (graph[id].op != Op::For || Loop{graph[id]}.trips() > kMostTrips)
      continue;
    Loop loop{graph[id]};
    for (const Stack &stack : stacksOf(loop))
      for (NodeId user : users[id])
        if (graph[user].op == Op::For && Loop{graph[user]}.trips() == loop.trips() &&
            llvm::is_contained(graph[user].operands, Value{id, stack.carry})) {
          unrolled.try_emplace(user);
          unrolled[id].push_back(stack);
          stackedBytes += double(loop.node.shapes[stack.carry].bytes());
          break;
        }
    nodes += unrolled.contains(id) ? loop.trips() * loop.body().size() : 0;
  }
  if (stackedBytes < kLeastStackedBytes || nodes > kMostNodes)
    return std::nullopt;

  Builder builder;
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    builder.source = graph[id].source;
    Values operands = map(graph[id].operands);
    map[id] = unrolled.contains(id) ? unroll(builder, Loop{graph[id]}, operands, unrolled[id])
                                    : builder.clone(graph[id], operands);
  }
  return reshapeUnitBroadcasts(simplify(withoutBarriers(builder.finish(map(graph.results)))));
}

} // namespace snug
