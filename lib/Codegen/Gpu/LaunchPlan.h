//===- LaunchPlan.h - Divides a program between the host and the GPU ------===//
//
// Each pass of a kernel is normally a launch. But neighbouring steps that need
// only a block or two become one *resident* entry: a single block that runs
// them, loops included, with barriers in between. The index of a `For` reaches
// a kernel as a parameter, unless the loop's form is `OnDevice`.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Commands.h"

#include "snug/Program/Program.h"
#include "snug/Target/GpuSchedule.h"

namespace snug {

enum class SlotUse : uint8_t {
  ReadOnly, ///< Nothing writes it during the pass.
  Written,  ///< By the pass, perhaps through another slot.
  Counter,  ///< Its one element is passed by value.
};

/// One pass of one kernel, as a function of its slots and, if there are several, the round.
struct PassFunction {
  int kernel = 0, pass = 0;
  std::vector<SlotUse> uses;
  /// It is called by resident entries, with the number of the block to play.
  bool resident = false;
  /// Which slots a resident function takes as offsets into the arena. Being constants, those need no registers.
  std::vector<bool> inArena;
  auto operator<=>(const PassFunction &) const = default;
};

/// A step of a resident entry: as `Step`, but a launch calls one of `LaunchPlan::functions` for each block of its grid.
struct ResidentStep {
  Step::Kind kind = Step::Kind::Launch;
  int function = 0;
  std::vector<Place> places;
  int64_t trips = 0;
  std::vector<std::vector<ResidentStep>> blocks;
};

struct Entry {
  std::string name;
  SourceId source = 0;
  /// Negative for a resident entry.
  int function = -1;
  int64_t grid = 1;
  int block = kGpuBlockSize;
  int64_t sharedBytes = 0;
  /// A library that runs in its place where it can.
  std::string yieldsTo;
  /// For a resident entry. Every place in the steps is an offset from a parameter, or the counter of a loop inside.
  std::vector<ResidentStep> steps;
  std::vector<Place> parameters;
};

struct LaunchPlan {
  /// For each kernel.
  std::vector<GpuSchedule> schedules;
  std::vector<PassFunction> functions;
  std::vector<Entry> entries;
  EncodedCommands commands;
  std::vector<SnugGpuProduct> products;
  int64_t counterCount = 0, mostParameters = 0;
  /// Where each constant lies in one allocation.
  std::vector<int64_t> constantOffsets;
  int64_t constantBytes = 0;

  const GpuPass &passOf(const PassFunction &function) const { return schedules[function.kernel].passes[function.pass]; }
};

LaunchPlan planLaunches(const Program &program);

/// Throws Unsupported, naming every kernel that cannot run on a GPU.
void requireRunnable(const Program &program, const LaunchPlan &plan);

} // namespace snug
