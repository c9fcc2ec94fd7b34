//===- MemoryModel.cpp - Foresees what bufferization will do --------------===//

#include "MemoryModel.h"
#include "snug/Memory/Placer.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Asks a Placer about groups, as bufferization does about the kernels that they become. Result i is bound for place i.
class MemoryModel {
public:
  MemoryModel(Draft &draft, const Setting &setting, const Machine &machine)
      : draft(draft), graph(draft.graph), traits(draft.traits), groups(draft.grouping.groups), setting(setting),
        machine(machine), end(int(groups.size())), placer(graph), lifetimeIn(graph.results.size(), -1) {}

  void run() {
    noteUses();
    for (auto [result, tie] : llvm::enumerate(setting.ties))
      if (tie >= 0)
        placer.setPlace({tie, 0}, Place(result));
    for (int step = 0; step < end; ++step)
      forEachOutput(step, [&](Value value) { place(value, step); });
    deliverResults();
  }

private:
  void forEachOutput(int step, llvm::function_ref<void(Value)> visit) const {
    for (const Group::Output &output : groups[step].outputs)
      for (Value value{output.node, 0}; value.result < graph[output.node].resultCount(); ++value.result)
        if (draft.grouping.isKept(value))
          visit(value);
  }

  Value baseOf(Value value) const {
    bool updates = traits[value].role == Role::Update || isLoop(graph[value].op);
    return updates ? traits.storageOf(graph[value].operands[value.result]) : Value();
  }

  void noteUses() {
    for (auto [result, value] : llvm::enumerate(graph.results))
      placer.noteResult(traits.storageOf(value), Place(result));
    for (int step = end; step-- > 0;) {
      for (const Group::Read &read : groups[step].reads)
        placer.noteUse(read.value, step);
      forEachOutput(step, [&](Value value) {
        placer.noteUse(value, step);
        if (Value base = baseOf(value)) {
          placer.noteUse(base, step);
          placer.noteUpdate(value, base);
        }
      });
    }
  }

  void chargeCopy(Value value) {
    const Shape &shape = graph.shapeOf(value);
    draft.copies |= shape.bytes() >= kKiB;
    draft.seconds += machine.elapsed(2 * double(shape.bytes()) * machine.byte(shape.bytes()), double(shape.elements()));
  }

  /// The places of what the step reads for the last time, element for element.
  SmallVector<Place> findDying(Value value, int step) const {
    // Keeps a kernel of thousands of arrays from taking quadratic time.
    constexpr size_t kMostReadsTried = 64;
    SmallVector<Place> dying;
    if (isControlFlow(graph[groups[step].root].op) || graph[value].op == Op::Concatenate)
      return dying;
    for (const Group::Read &read : ArrayRef(groups[step].reads).take_front(kMostReadsTried))
      if (read.isAligned && placer.diesAt(placer.placeOf(read.value), step) &&
          graph.shapeOf(read.value).bytes() == graph.shapeOf(value).bytes())
        dying.push_back(placer.placeOf(read.value));
    return dying;
  }

  Place choose(Value value, int step) {
    Value base = baseOf(value);
    if (!base)
      return placer.choose(value, step, findDying(value, step));
    if (placer.diesAt(placer.placeOf(base), step))
      return placer.placeOf(base);
    if (graph[base].op != Op::Undefined)
      chargeCopy(value);
    return placer.choose(value, step);
  }

  void place(Value value, int step) {
    if (placer.placeOf(value) != kNowhere)
      return;
    Place chosen = choose(value, step);
    if (chosen == kNowhere) {
      chosen = Place(lifetimeIn.size());
      lifetimeIn.push_back(-1);
    }
    placer.occupy(value, chosen, step);
    if (size_t(chosen) < graph.results.size())
      return;
    if (int old = std::exchange(lifetimeIn[chosen], int(draft.lifetimes.size())); old >= 0)
      --draft.lifetimes[old].last;
    draft.lifetimes.push_back({value, step, std::min(placer.lastUseOf(value), end - 1), graph.shapeOf(value).bytes()});
  }

  /// A temporary that ends as a result becomes that result's place, with all that it held before, if nothing was there.
  void deliverResults() {
    llvm::SmallDenseSet<Place> redirected;
    for (auto [result, value] : llvm::enumerate(graph.results)) {
      Place place = placer.placeOf(traits.storageOf(value));
      bool isTemporary = place >= Place(graph.results.size());
      if (place != Place(result) && graph[value].op != Op::Undefined &&
          !(isTemporary && !placer.wasUsed(Place(result)) && redirected.insert(place).second))
        chargeCopy(value);
    }
    llvm::erase_if(draft.lifetimes, [&](const Draft::Lifetime &lifetime) {
      return redirected.contains(placer.placeOf(lifetime.value));
    });
  }

  Draft &draft;
  const Graph &graph;
  const GraphTraits &traits;
  const std::vector<Group> &groups;
  const Setting &setting;
  const Machine &machine;
  int end;
  Placer placer;
  /// For each place that is a temporary, the lifetime of the value that is there.
  std::vector<int> lifetimeIn;
};

} // namespace

void modelMemory(Draft &draft, const Setting &setting, const Machine &machine) {
  MemoryModel(draft, setting, machine).run();
}

} // namespace snug
