//===- MemoryModel.cpp - Foresees what bufferization will do --------------===//

#include "MemoryModel.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Follows bufferization: which values are overwritten in place, and which are made where they must end.
class MemoryModel {
public:
  MemoryModel(Draft &draft, const Setting &setting, const Machine &machine)
      : draft(draft), graph(draft.graph), traits(draft.traits), groups(draft.grouping.groups), setting(setting),
        machine(machine), end(int(groups.size())) {
    size_t count = 0;
    for (const Node &node : graph.nodes)
      firstValue.push_back(std::exchange(count, count + node.shapes.size()));
    values.resize(count);
  }

  void run() {
    findUses();
    for (auto [result, tie] : llvm::enumerate(setting.ties))
      if (tie >= 0) {
        at({tie, 0}).place = int(result);
        busyUntil[int(result)] = at({tie, 0}).last;
      }
    for (int step = 0; step < end; ++step)
      forEachOutput(step, [&](Value value) { place(value, step); });
    for (auto [result, value] : llvm::enumerate(graph.results))
      if (at(traits.storageOf(value)).place != int(result) && graph[value].op != Op::Undefined)
        chargeCopy(value);
  }

private:
  static constexpr int kNowhere = -1, kTemporary = -2;

  struct State {
    int last = -1;
    /// The result whose buffer it is heading for, and the one whose buffer it is in.
    int heading = kNowhere, place = kNowhere;
    int lifetime = -1;
  };

  State &at(Value value) { return values[firstValue[value.node] + value.result]; }

  void forEachOutput(int step, llvm::function_ref<void(Value)> visit) const {
    for (const Group::Output &output : groups[step].outputs)
      for (Value value{output.node, 0}; value.result < graph[output.node].resultCount(); ++value.result)
        if (draft.grouping.isKept(value))
          visit(value);
  }

  Value baseOf(Value value) const {
    bool updates = traits[value].role == Role::Update || graph[value].op == Op::For || graph[value].op == Op::While;
    return updates ? traits.storageOf(graph[value].operands[value.result]) : Value();
  }

  void findUses() {
    for (auto [result, value] : llvm::enumerate(graph.results))
      if (State &state = at(traits.storageOf(value)); state.heading == kNowhere)
        state = {.last = end, .heading = int(result)};
    auto use = [&](Value value, int step) { at(value).last = std::max(at(value).last, step); };
    for (int step = end; step-- > 0;) {
      for (const Group::Read &read : groups[step].reads)
        use(read.value, step);
      forEachOutput(step, [&](Value value) {
        use(value, step);
        if (Value base = baseOf(value)) {
          use(base, step);
          if (at(base).heading == kNowhere)
            at(base).heading = at(value).heading;
        }
      });
    }
  }

  void chargeCopy(Value value) {
    const Shape &shape = graph.shapeOf(value);
    draft.copies |= shape.bytes() >= kKiB;
    draft.seconds += machine.elapsed(2 * double(shape.bytes()) * machine.byte(shape.bytes()), double(shape.elements()));
  }

  /// A value that the step reads for the last time, element for element, and whose buffer `isWanted`.
  Value findDying(int step, int64_t bytes, llvm::function_ref<bool(const State &)> isWanted) {
    for (const Group::Read &read :
         ArrayRef(groups[step].reads).take_front(isControlFlow(graph[groups[step].root].op) ? 0 : 64))
      if (read.isAligned && at(read.value).last == step && graph.shapeOf(read.value).bytes() == bytes &&
          isWanted(at(read.value)))
        return read.value;
    return {};
  }

  void settle(Value value, int place, int step) {
    State &state = at(value);
    state.place = place;
    if (place != kTemporary) {
      busyUntil[place] = std::max(state.last, step + 1);
      return;
    }
    state.lifetime = int(draft.lifetimes.size());
    draft.lifetimes.push_back({value, step, std::min(state.last, end - 1), graph.shapeOf(value).bytes()});
  }

  void takeOver(Value value, Value old, int step) {
    settle(value, std::exchange(at(old).place, kNowhere), step);
    if (at(old).lifetime >= 0)
      --draft.lifetimes[at(old).lifetime].last;
  }

  void place(Value value, int step) {
    if (at(value).place != kNowhere)
      return;
    int heading = at(value).heading;
    bool isFree = heading != kNowhere && busyUntil.lookup_or(heading, -1) < step;
    if (Value base = baseOf(value)) {
      if (at(base).last == step && at(base).place != kNowhere)
        return takeOver(value, base, step);
      if (graph[base].op != Op::Undefined)
        chargeCopy(value);
    } else if (!isFree && graph[value].op != Op::Concatenate) {
      int64_t bytes = graph.shapeOf(value).bytes();
      for (int wanted : {heading, kTemporary})
        if (Value old =
                findDying(step, bytes, [&](const State &state) { return wanted != kNowhere && state.place == wanted; }))
          return takeOver(value, old, step);
    }
    settle(value, isFree ? heading : kTemporary, step);
  }

  Draft &draft;
  const Graph &graph;
  const GraphTraits &traits;
  const std::vector<Group> &groups;
  const Setting &setting;
  const Machine &machine;
  int end;
  std::vector<size_t> firstValue;
  std::vector<State> values;
  /// For each result's buffer, the last step that needs what it holds.
  llvm::DenseMap<int, int> busyUntil;
};

} // namespace

void modelMemory(Draft &draft, const Setting &setting, const Machine &machine) {
  MemoryModel(draft, setting, machine).run();
}

} // namespace snug
