//===- LaunchPlan.cpp - Divides a program between the host and the GPU ----===//

#include "LaunchPlan.h"

#include "LoopForms.h"
#include "NarrowSlots.h"
#include "SolverCommands.h"
#include "VendorCommands.h"

#include "snug/Support/Arithmetic.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

namespace snug {

namespace {

/// One block plays this many in less time than a launch takes, or than a launch and a wait for the host.
constexpr int64_t kBlocksPerLaunch = 2, kBlocksPerWait = 8;
/// Longer entries save no more time, and `ptxas` slows down on them.
constexpr size_t kMostResidentSteps = 128;
/// CUDA's limits: 32,764 bytes of parameters, and a grid's width.
constexpr int64_t kMostParameters = 4095, kLargestGrid = INT32_MAX;

class LaunchPlanner {
public:
  LaunchPlanner(const Program &program) : program(program) {
    for (const Kernel &kernel : program.kernels)
      plan.schedules.push_back(scheduleForGpu(kernel, program.target));
    shareCode();
    for (const Tensor &constant : program.constants) {
      int64_t bytes = constant.shape().bytes();
      int64_t alignment = bytes < kAlignedBufferBytes ? byteWidth(constant.shape().type) : kGpuVectorBytes;
      plan.constantOffsets.push_back(roundUp(plan.constantBytes, alignment));
      plan.constantBytes = plan.constantOffsets.back() + bytes;
    }
  }

  LaunchPlan run() && {
    loopForms = chooseLoopForms(program, plan.schedules, [&](const Step &step) { return isSmall(step); });
    std::vector<Commands> functions;
    for (const Block &function : program.functions)
      functions.push_back(commandsFor(function));
    plan.commands = encodeCommands(commandsFor(program.entry, prologue()), functions);
    return std::move(plan);
  }

private:
  /// The first pass that has the same code as another, and how many bytes into its slots that other starts.
  struct Twin {
    int kernel = 0, pass = 0;
    std::vector<int64_t> shifts;
  };

  void shareCode() {
    std::multimap<uint64_t, std::pair<int, int>> distinct;
    for (auto [kernel, schedule] : llvm::enumerate(plan.schedules)) {
      twins.emplace_back();
      for (auto [number, pass] : llvm::enumerate(schedule.passes)) {
        std::vector<int64_t> shifts = narrowSlots(pass);
        uint64_t hash = hashOf(pass);
        auto [begin, end] = distinct.equal_range(hash);
        auto first = std::find_if(begin, end, [&](const auto &entry) {
          return pass.hasSameCode(plan.schedules[entry.second.first].passes[entry.second.second]);
        });
        if (first == end)
          first = distinct.emplace(hash, std::pair(int(kernel), int(number)));
        twins.back().push_back({first->second.first, first->second.second, std::move(shifts)});
      }
    }
  }

  Commands prologue() const {
    Commands commands;
    auto requireAligned = [&](Place place, int64_t alignment) {
      commands.push_back({SNUG_GPU_ALIGNED, {place.base, place.number, 0, alignment}});
    };
    if (program.footprint.tempBytes > 0)
      requireAligned({SNUG_GPU_ARENA}, kAlignedBufferBytes);
    const Signature &signature = program.signature;
    for (auto [base, ports] :
         {std::pair(SNUG_GPU_ARGUMENT, &signature.arguments), {SNUG_GPU_OUTPUT, &signature.outputs}})
      for (auto [number, port] : llvm::enumerate(*ports))
        if (port.bytes() >= kAlignedBufferBytes)
          requireAligned({base, int64_t(number)}, kGpuVectorBytes);
    for (Alias alias : signature.aliases)
      if (int64_t bytes = signature.outputs[alias.output].bytes())
        commands.push_back(copyCommand({SNUG_GPU_OUTPUT, alias.output}, {SNUG_GPU_ARGUMENT, alias.argument}, bytes));
    return commands;
  }

  Place placeOf(BufferId id) const {
    if (auto counter = counters.find(id); counter != counters.end())
      return {SNUG_GPU_COUNTER, counter->second};
    const Buffer &buffer = program.buffers[id];
    switch (buffer.storage) {
    case Storage::Argument:
      return {SNUG_GPU_ARGUMENT, buffer.index};
    case Storage::Output:
      return {SNUG_GPU_OUTPUT, buffer.index};
    case Storage::Constant:
      return {SNUG_GPU_CONSTANTS, 0, plan.constantOffsets[buffer.index]};
    case Storage::Arena:
      return {SNUG_GPU_ARENA, 0, buffer.offset};
    case Storage::Borrowed:
      return {SNUG_GPU_OUTPUT, buffer.index, buffer.offset};
    case Storage::Frame:
      break;
    }
    SNUG_UNREACHABLE("a GPU program has no frames");
  }

  Place placeOf(const Step &step, GpuBinding binding) const {
    Place place = placeOf(binding.slot < 0 ? step.workspace : step.buffers[binding.slot]);
    place.offset += binding.offset;
    return place;
  }

  Place newCounter(const Step &loop) { return {SNUG_GPU_COUNTER, counters[loop.buffers[0]] = plan.counterCount++}; }

  /// The function that runs one pass of a launch, and its arguments.
  ResidentStep bind(const Step &step, int number, bool resident) {
    const GpuPass &pass = plan.schedules[step.kernel].passes[number];
    ResidentStep call;
    std::set<Place> written;
    for (auto [binding, slot] : llvm::zip_equal(pass.bindings, pass.slots)) {
      call.places.push_back(placeOf(step, binding));
      if (slot.written)
        written.insert(call.places.back());
    }
    const Twin &twin = twins[step.kernel][number];
    PassFunction function{twin.kernel, twin.pass, {}, resident};
    for (const Place &place : call.places)
      function.uses.push_back(place.base == SNUG_GPU_COUNTER ? SlotUse::Counter
                              : written.contains(place)      ? SlotUse::Written
                                                             : SlotUse::ReadOnly);
    for (auto [place, shift] : llvm::zip_equal(call.places, twin.shifts)) {
      place.offset += shift;
      function.inArena.push_back(resident && place.base == SNUG_GPU_ARENA);
    }
    auto [known, isNew] = functionNumbers.try_emplace(function, int(plan.functions.size()));
    if (isNew)
      plan.functions.push_back(function);
    call.function = known->second;
    return call;
  }

  /// The largest grid in a step, and whether the host would have to wait for the GPU in it.
  struct Size {
    int64_t grid = 0;
    bool waits = false;
  };

  Size sizeOf(const Step &step) {
    if (auto known = sizes.find(&step); known != sizes.end())
      return known->second;
    bool needsHost = step.kind == Step::Kind::Launch && plan.schedules[step.kernel].needsHost;
    Size size{step.kind == Step::Kind::Call || needsHost ? kLargestGrid : 0,
              step.kind == Step::Kind::While || step.kind == Step::Kind::Case};
    if (step.kind == Step::Kind::Launch)
      for (const GpuPass &pass : plan.schedules[step.kernel].passes) {
        bool fitsBlock = pass.block == kGpuBlockSize && plan.schedules[step.kernel].rounds == 1 &&
                         !std::holds_alternative<ChainPass>(pass.body);
        size.grid = std::max(size.grid, fitsBlock ? pass.grid : kLargestGrid);
      }
    for (const Block &block : step.blocks)
      for (const Step &inner : block) {
        Size part = sizeOf(inner);
        size = {std::max(size.grid, part.grid), size.waits || part.waits};
      }
    return sizes[&step] = size;
  }

  bool isSmall(const Step &step) {
    Size size = sizeOf(step);
    auto ports = int64_t(program.signature.arguments.size() + program.signature.outputs.size());
    return size.grid <= (size.waits ? kBlocksPerWait : kBlocksPerLaunch) && 2 * ports < kMostParameters;
  }

  Commands commandsFor(ArrayRef<Step> steps, Commands commands = {}) {
    while (!steps.empty()) {
      size_t small = 0;
      while (small < std::min(steps.size(), kMostResidentSteps) && isSmall(steps[small]))
        ++small;
      if (small > 1 || (small == 1 && steps[0].kind != Step::Kind::Launch))
        commands.push_back(launchResident(steps.take_front(small)));
      else if (steps[0].kind == Step::Kind::Launch)
        addPasses(steps[0], commands);
      else
        commands.push_back(commandFor(steps[0]));
      steps = steps.drop_front(std::max<size_t>(small, 1));
    }
    return commands;
  }

  /// The caller gets only addresses, so that index must be in memory.
  bool passesIndexToCall(const Step &loop) const {
    bool passes = false;
    forEachStep(loop.blocks[0], [&](const Step &step) {
      passes |= step.kind == Step::Kind::Launch && llvm::is_contained(step.buffers, loop.buffers[0]) &&
                std::holds_alternative<OpaqueKernel>(program.kernels[step.kernel].body);
    });
    return passes;
  }

  Command commandFor(const Step &step) {
    if (step.kind == Step::Kind::Call)
      return {SNUG_GPU_CALL, {step.function}};
    Command command;
    if (step.kind != Step::Kind::For) {
      command.kind = step.kind == Step::Kind::While ? SNUG_GPU_WHILE : SNUG_GPU_CASE;
      command.add(placeOf(step.buffers[0]));
    } else if (LoopForm form = loopForms.at(&step); form == LoopForm::OnDevice || passesIndexToCall(step)) {
      command.kind = SNUG_GPU_COUNT;
      command.add(placeOf(step.buffers[0]));
      command.words.push_back(step.trips);
    } else {
      command = {SNUG_GPU_FOR, {newCounter(step).number, step.trips}, {}, form == LoopForm::OnHost};
    }
    for (const Block &block : step.blocks)
      command.blocks.push_back(commandsFor(block));
    return command;
  }

  void addPasses(const Step &step, Commands &commands) {
    const GpuSchedule &schedule = plan.schedules[step.kernel];
    const Kernel &kernel = program.kernels[step.kernel];
    if (const auto *external = std::get_if<OpaqueKernel>(&kernel.body)) {
      commands.push_back({SNUG_GPU_HANDLE, {external->call, int64_t(firstWrittenSlot(kernel))}});
      for (BufferId buffer : step.buffers)
        commands.back().add(placeOf(buffer));
    }
    auto placeOfBinding = [&](GpuBinding binding) { return placeOf(step, binding); };
    if (schedule.solver)
      addSolverCommands(*schedule.solver, placeOfBinding, commands);
    Commands own = launchesOf(step, 0, schedule.vendor ? schedule.vendor->replacedPasses : schedule.passes.size());
    if (auto product =
            schedule.vendor ? productCommand(*schedule.vendor, placeOfBinding, plan.products) : std::nullopt) {
      size_t before = schedule.vendor->replacedPasses, after = before + schedule.vendor->passesBefore;
      product->blocks = {std::move(own), launchesOf(step, before, after),
                         launchesOf(step, after, schedule.passes.size())};
      commands.push_back(std::move(*product));
    } else {
      llvm::move(own, std::back_inserter(commands));
    }
  }

  /// For some of a step's passes, through all rounds.
  Commands launchesOf(const Step &step, size_t first, size_t end) {
    const GpuSchedule &schedule = plan.schedules[step.kernel];
    Commands round;
    Place counter{SNUG_GPU_COUNTER, schedule.rounds > 1 ? plan.counterCount++ : 0};
    for (size_t number = first; number < end; ++number) {
      const GpuPass &pass = schedule.passes[number];
      ResidentStep call = bind(step, int(number), false);
      auto [known, isNew] = entryNumbers.try_emplace(call.function, plan.entries.size());
      if (isNew)
        plan.entries.push_back(
            {entryName(describe(pass)), step.source, call.function, pass.grid, pass.block, pass.sharedBytes});
      if (schedule.vendor && number == 0)
        plan.entries[known->second].yieldsTo = schedule.vendor->convolution ? "cuDNN" : "cuBLASLt";
      if (schedule.rounds > 1)
        call.places.push_back(counter);
      round.push_back(launch(known->second, call.places));
    }
    return schedule.rounds > 1 ? Commands{{SNUG_GPU_FOR, {counter.number, schedule.rounds}, {std::move(round)}}}
                               : round;
  }

  std::string entryName(std::string kind) const {
    llvm::replace(kind, ' ', '_');
    return fmt::format("{}_{}", kind, plan.entries.size());
  }

  Command launch(size_t number, ArrayRef<Place> places) {
    const Entry &entry = plan.entries[number];
    Command command{SNUG_GPU_LAUNCH, {int64_t(number), entry.grid, entry.block, entry.sharedBytes}};
    for (const Place &place : places)
      command.add(place);
    plan.mostParameters = std::max(plan.mostParameters, int64_t(places.size()));
    return command;
  }

  Command launchResident(ArrayRef<Step> steps) {
    Entry entry{entryName("resident"), steps[0].source};
    int64_t outerCounters = plan.counterCount;
    std::set<Place> bases;
    entry.steps = makeResident(steps, entry, bases);
    for (const Place &base : bases)
      if (base.base != SNUG_GPU_COUNTER || base.number < outerCounters)
        entry.parameters.push_back(base);
    plan.entries.push_back(std::move(entry));
    return launch(plan.entries.size() - 1, plan.entries.back().parameters);
  }

  std::vector<ResidentStep> makeResident(ArrayRef<Step> steps, Entry &entry, std::set<Place> &bases) {
    std::vector<ResidentStep> all;
    for (const Step &step : steps) {
      if (step.kind == Step::Kind::Launch) {
        for (auto [number, pass] : llvm::enumerate(plan.schedules[step.kernel].passes)) {
          all.push_back(bind(step, int(number), true));
          entry.sharedBytes = std::max(entry.sharedBytes, pass.sharedBytes);
        }
        continue;
      }
      Place place = step.kind == Step::Kind::For ? newCounter(step) : placeOf(step.buffers[0]);
      all.push_back({.kind = step.kind, .places = {place}, .trips = step.trips});
      for (const Block &block : step.blocks)
        all.back().blocks.push_back(makeResident(block, entry, bases));
    }
    for (const ResidentStep &step : all)
      for (const Place &place : step.places)
        bases.insert({place.base, place.number});
    return all;
  }

  const Program &program;
  LaunchPlan plan;
  /// By kernel, then by pass.
  std::vector<std::vector<Twin>> twins;
  std::map<const Step *, LoopForm> loopForms;
  std::map<BufferId, int64_t> counters;
  std::map<PassFunction, int> functionNumbers;
  std::map<int, size_t> entryNumbers;
  std::map<const Step *, Size> sizes;
};

} // namespace

LaunchPlan planLaunches(const Program &program) { return LaunchPlanner(program).run(); }

void requireRunnable(const Program &program, const LaunchPlan &plan) {
  std::set<std::string> problems;
  for (auto [kernel, schedule] : llvm::zip_equal(program.kernels, plan.schedules)) {
    for (const GpuPass &pass : schedule.passes)
      if (pass.grid > kLargestGrid || int64_t(pass.slots.size()) >= kMostParameters ||
          pass.sharedBytes > gpuModelOf(program.target).blockSharedBytes())
        problems.insert(
            fmt::format("a {} of {} arrays is too large for a launch", kindOf(kernel), kernel.slots.size()));
  }
  Diagnostic diagnostic;
  for (const std::string &problem : problems)
    diagnostic.push_back({"snug", problem + " on a GPU"});
  diagnostic.push_back(note("compile with " + Option{"target", "cpu"}));
  if (!problems.empty())
    throw Error(ExitCode::Unsupported, std::move(diagnostic));
}

} // namespace snug
