//===- MemoryModel.cpp - Foresees what bufferization will do --------------===//

#include "MemoryModel.h"
#include "snug/Memory/Borrowing.h"
#include "snug/Memory/Placer.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Asks a Placer about groups, as bufferization does about the kernels that they become. Result i is bound for place i.
class MemoryModel {
public:
  MemoryModel(Draft &draft, const Setting &setting, const Machine &machine)
      : draft(draft), graph(draft.graph), traits(draft.traits), groups(draft.grouping.groups), setting(setting),
        machine(machine), end(int(groups.size())), placer(graph), lifetimeIn(graph.results.size(), -1),
        firstWritten(graph.results.size(), end) {}

  void run() {
    noteUses();
    for (auto [result, tie] : llvm::enumerate(setting.ties))
      if (tie >= 0)
        placer.setPlace({tie, 0}, Place(result));
    for (NodeId parameter : ArrayRef(setting.dying).take_front(end > 0 ? setting.dying.size() : 0)) {
      placer.noteUse({parameter, 0}, 0);
      settle({parameter, 0}, kNowhere, -1);
    }
    for (int step = 0; step < end; ++step)
      forEachOutput(step, [&](Value value) { place(value, step); });
    deliverResults();
    if (setting.lends)
      lendResults();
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
      if (setting.isHeld(result))
        placer.noteUse(traits.storageOf(value), INT_MAX);
      else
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
    draft.copiesTied |= placer.placeOf(base) != kNowhere && placer.placeOf(base) < Place(graph.results.size());
    return placer.choose(value, step);
  }

  void place(Value value, int step) {
    if (placer.placeOf(value) == kNowhere)
      settle(value, choose(value, step), step);
  }

  void settle(Value value, Place chosen, int step) {
    if (chosen == kNowhere) {
      chosen = Place(lifetimeIn.size());
      lifetimeIn.push_back(-1);
    }
    placer.occupy(value, chosen, step);
    if (size_t(chosen) == firstWritten.size())
      firstWritten.push_back(step);
    firstWritten[chosen] = std::min(firstWritten[chosen], step);
    if (size_t(chosen) < graph.results.size())
      return;
    if (int old = std::exchange(lifetimeIn[chosen], int(draft.lifetimes.size())); old >= 0)
      --draft.lifetimes[old].last;
    int lastUse = placer.lastUseOf(value);
    draft.lifetimes.push_back({value, std::max(step, 0), std::min(lastUse, end - 1), graph.shapeOf(value).bytes(),
                               step < 0 || (lastUse >= end && !setting.held.empty())});
  }

  /// A temporary that ends as a result becomes that result's place, with all that it held before, if nothing was there.
  void deliverResults() {
    llvm::SmallDenseSet<Place> redirected;
    for (auto [result, value] : llvm::enumerate(graph.results)) {
      Place place = placer.placeOf(traits.storageOf(value));
      bool isTemporary = place >= Place(graph.results.size());
      if (!setting.isHeld(result) && place != Place(result) && graph[value].op != Op::Undefined &&
          !(isTemporary && !placer.wasUsed(Place(result)) && redirected.insert(place).second)) {
        chargeCopy(value);
        draft.copiedResults.push_back(int(result));
      } else if (place != kNowhere) {
        firstWritten[result] = firstWritten[place];
      }
    }
    llvm::erase_if(draft.lifetimes, [&](const Draft::Lifetime &lifetime) {
      return redirected.contains(placer.placeOf(lifetime.value));
    });
  }

  void lendResults() {
    std::vector<Vacancy> vacancies;
    for (auto [value, tie, written] : llvm::zip(graph.results, setting.ties, firstWritten))
      if (const Shape &shape = graph.shapeOf(value); tie < 0 && shape.bytes() >= kLeastLentBytes)
        vacancies.push_back({shape.bytes(), written, machine.processor.alignmentOfPort(shape.type)});
    if (vacancies.empty())
      return;
    // Values that take over each other's place are one buffer.
    std::vector<Borrower> borrowers(lifetimeIn.size(), {{.first = end}});
    for (const Draft::Lifetime &lifetime : draft.lifetimes) {
      auto &[interval, alignment] = borrowers[placer.placeOf(lifetime.value)];
      interval = {std::min(interval.first, lifetime.first), std::max(interval.last, lifetime.last), lifetime.bytes};
      alignment = byteWidth(graph.shapeOf(lifetime.value).type);
    }
    for (auto [number, step] : llvm::enumerate(draft.steps))
      borrowers.push_back(
          {{int(number), int(number), step.innerBytes == 0 ? 0 : step.innerBytes + kWorkspaceAlignment}});
    std::vector<Loan> loans = borrow(borrowers, vacancies);
    for (Draft::Lifetime &lifetime : draft.lifetimes)
      lifetime.borrows = loans[placer.placeOf(lifetime.value)].vacancy >= 0;
    for (auto [step, loan] : llvm::zip_equal(draft.steps, ArrayRef(loans).take_back(end)))
      step.borrows = loan.vacancy >= 0;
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
  /// For each place, the step that first writes it.
  std::vector<int> firstWritten;
};

} // namespace

void modelMemory(Draft &draft, const Setting &setting, const Machine &machine) {
  MemoryModel(draft, setting, machine).run();
}

} // namespace snug
