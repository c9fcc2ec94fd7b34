//===- Reorder.cpp - Runs the same operations in an order that holds less -===//

#include "Reorder.h"

#include "PostOrder.h"
#include "snug/Graph/Builder.h"

#include <set>

namespace snug {
namespace {

class EagerScheduler {
public:
  explicit EagerScheduler(const Draft &draft)
      : groups(draft.grouping.groups), waitingFor(groups.size()), gains(groups.size()), followers(groups.size()),
        hasRun(groups.size()) {
    // A concatenation has a maker for each piece.
    llvm::DenseMap<NodeId, SmallVector<int, 1>> makers;
    for (auto [number, group] : llvm::enumerate(groups))
      for (const Group::Output &output : group.outputs)
        makers[output.node].push_back(int(number));
    for (auto [number, group] : llvm::enumerate(groups))
      for (const Group::Read &read : group.reads) {
        if (auto &list = values[read.value].readers; list.empty() || list.back() != int(number))
          list.push_back(int(number));
        for (int home : makers[read.value.node]) {
          ++waitingFor[number];
          followers[home].push_back(int(number));
        }
      }
    for (const Draft::Lifetime &lifetime : draft.lifetimes) {
      gains[lifetime.first] -= lifetime.isParameter(draft.graph) ? 0 : lifetime.bytes;
      Held &held = values[lifetime.value];
      held.bytes = lifetime.bytes;
      held.readersLeft = int(held.readers.size());
      for (int reader : held.readers)
        gains[reader] += held.bytes / held.readersLeft;
    }
  }

  std::vector<int> run() {
    for (int next = 0; next < int(groups.size()); ++next)
      for (eager.insert(next); !eager.empty();)
        runGroup(eager.extract(eager.begin()).value());
    return std::move(order);
  }

private:
  struct Held {
    int64_t bytes = 0;
    int readersLeft = 0;
    SmallVector<int, 2> readers;
  };

  void consider(int group) {
    if (!order.empty() && waitingFor[group] == 0 && gains[group] > 0)
      eager.insert(group);
  }

  void creditLastReader(const Held &held) {
    for (int reader : ArrayRef(held.readers).take_front(held.readersLeft == 1 ? held.readers.size() : 0))
      if (!hasRun[reader]) {
        gains[reader] += held.bytes - held.bytes / int64_t(held.readers.size());
        consider(reader);
      }
  }

  void runGroup(int group) {
    if (hasRun[group])
      return;
    hasRun[group] = true;
    order.push_back(group);
    for (const Group::Read &read : groups[group].reads) {
      Held &held = values[read.value];
      --held.readersLeft;
      creditLastReader(held);
    }
    for (int follower : followers[group]) {
      --waitingFor[follower];
      consider(follower);
    }
  }

  const std::vector<Group> &groups;
  std::vector<int> waitingFor;
  /// The bytes that a group would free if it ran now, less those it makes. A value's readers share the credit for it.
  std::vector<int64_t> gains;
  std::vector<SmallVector<int, 2>> followers;
  std::vector<bool> hasRun;
  llvm::DenseMap<Value, Held> values;
  std::set<int> eager;
  std::vector<int> order;
};

/// Copies `roots` in turn, each after the operands that it still lacks, the deepest first.
Graph copyInOrder(const Graph &graph, ArrayRef<NodeId> roots) {
  std::vector<int> depths(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    for (Value operand : graph[id].operands)
      depths[id] = std::max(depths[id], depths[operand.node] + 1);
  auto needs = [&](int id, llvm::function_ref<void(int)> push) {
    Values operands = graph[id].operands;
    llvm::stable_sort(operands, [&](Value a, Value b) { return depths[a.node] > depths[b.node]; });
    for (Value operand : operands)
      push(operand.node);
  };
  Builder b;
  ValueMap map(graph);
  PostOrder order(graph.size());
  auto add = [&](NodeId root) {
    order.visit(root, needs, [&](int id) { map[id] = b.clone(graph[id], map(graph[id].operands)); });
  };
  for (NodeId id = 0; id < graph.parameterCount; ++id)
    add(id);
  llvm::for_each(roots, add);
  for (Value result : graph.results)
    add(result.node);
  return b.finish(map(graph.results));
}

} // namespace

Graph withEagerConsumers(const Draft &draft) {
  std::vector<NodeId> roots;
  for (int group : EagerScheduler(draft).run())
    for (const Group::Output &output : draft.grouping.groups[group].outputs)
      roots.push_back(output.piece >= 0 ? draft.graph[output.node].operands[output.piece].node : output.node);
  return copyInOrder(draft.graph, roots);
}

Graph withReadersFirst(const Graph &graph, ArrayRef<int> ties) {
  std::vector<SmallVector<NodeId, 2>> users = usersOf(graph);
  std::vector<SmallVector<NodeId, 1>> overwrites(graph.size()), overwrittenBy(graph.size());
  auto addOverwrite = [&](NodeId id, NodeId array) {
    overwrites[id].push_back(array);
    overwrittenBy[array].push_back(id);
  };
  for (NodeId id = 0; id < graph.size(); ++id)
    if (llvm::is_contained({Op::DynamicUpdateSlice, Op::Scatter, Op::For, Op::While}, graph[id].op))
      for (Value base : ArrayRef(graph[id].operands).take_front(graph[id].resultCount()))
        if (graph[base].resultCount() == 1 && overwrittenBy[base.node].empty())
          addOverwrite(id, base.node);
  for (auto [result, tie] : llvm::enumerate(ties))
    if (NodeId id = graph.results[result].node; tie >= 0 && id >= graph.parameterCount && overwrittenBy[tie].empty())
      addOverwrite(id, tie);

  // Only readers that come later count, and an overwrite that nothing else can go before goes anyway.
  std::vector<int> operandsLeft(graph.size()), readersLeft(graph.size());
  std::vector<SmallVector<NodeId, 1>> awaitedBy(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (NodeId user : users[id])
      ++operandsLeft[user];
    for (NodeId array : overwrites[id])
      for (NodeId reader : llvm::make_range(llvm::upper_bound(users[array], id), users[array].end())) {
        ++readersLeft[id];
        awaitedBy[reader].push_back(id);
      }
  }
  std::set<std::pair<bool, NodeId>> ready;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (operandsLeft[id] == 0)
      ready.emplace(readersLeft[id] > 0, id);
  std::vector<NodeId> order;
  while (!ready.empty()) {
    NodeId id = order.emplace_back(ready.extract(ready.begin()).value().second);
    for (NodeId waiting : awaitedBy[id])
      if (--readersLeft[waiting] == 0 && ready.erase({true, waiting}))
        ready.emplace(false, waiting);
    for (NodeId user : users[id])
      if (--operandsLeft[user] == 0)
        ready.emplace(readersLeft[user] > 0, user);
  }
  return copyInOrder(graph, order);
}

Graph withNodeStored(const Graph &graph, NodeId id) {
  Builder b;
  ValueMap map(graph);
  for (NodeId other = 0; other < graph.size(); ++other) {
    b.source = graph[other].source;
    map[other] = b.clone(graph[other], map(graph[other].operands));
    if (other == id)
      for (Value &made : map[id])
        made = b.add(Op::Materialize, {made}, {graph[id].shapes[made.result]}).front();
  }
  return b.finish(map(graph.results));
}

Graph inOrderOfDemand(const Graph &graph) { return copyInOrder(graph, {}); }

} // namespace snug
