//===- LoopForms.cpp - Chooses how a CUDA graph holds each counted loop ---===//

#include "LoopForms.h"

#include "Commands.h"

namespace snug {

namespace {

/// Follows the sizes in Commands.cpp. Small steps may yet be merged, so it is an upper bound.
struct Chooser {
  struct Size {
    double nodes = 0;
    bool waits = false, needsHost = false;

    Size operator+(Size other) const {
      return {nodes + other.nodes, waits || other.waits, needsHost || other.needsHost};
    }
  };

  Size sizeOf(ArrayRef<Step> block) {
    Size size;
    for (const Step &step : block)
      size = size + sizeOf(step);
    return size;
  }

  Size sizeOf(const Step &step) {
    if (isResident(step))
      return {1};
    if (step.kind == Step::Kind::Launch) {
      const GpuSchedule &schedule = schedules[step.kernel];
      return {double(schedule.passes.size()) * double(schedule.rounds), false, schedule.needsHost};
    }
    if (step.kind == Step::Kind::Call)
      return functions[step.function];
    if (step.kind == Step::Kind::For)
      return sizeOfLoop(step);
    if (step.kind == Step::Kind::While) {
      Size condition = sizeOf(step.blocks[0]);
      return condition + condition + sizeOf(step.blocks[1]) + Size{3, true};
    }
    Size size;
    for (const Block &branch : step.blocks)
      size = size + sizeOf(branch) + Size{2, true};
    return size;
  }

  Size sizeOfLoop(const Step &loop) {
    Size body = sizeOf(loop.blocks[0]);
    double unrolled = body.nodes * double(loop.trips), rolled = body.nodes + 3;
    if (!body.needsHost && unrolled <= std::max(longestUnrolled, rolled)) {
      forms[&loop] = LoopForm::Unrolled;
      return {unrolled, body.waits};
    }
    bool isOnDevice = !body.needsHost && (body.waits || body.nodes >= kLeastNodesInLoop);
    forms[&loop] = isOnDevice ? LoopForm::OnDevice : LoopForm::OnHost;
    return {rolled, body.waits, !isOnDevice};
  }

  ArrayRef<GpuSchedule> schedules;
  llvm::function_ref<bool(const Step &)> isResident;
  double longestUnrolled = 0;
  std::vector<Size> functions;
  std::map<const Step *, LoopForm> forms;
};

} // namespace

std::map<const Step *, LoopForm> chooseLoopForms(const Program &program, ArrayRef<GpuSchedule> schedules,
                                                 llvm::function_ref<bool(const Step &)> isResident) {
  for (int64_t longest = kMostGraphNodes;; longest /= 2) {
    Chooser chooser{schedules, isResident, double(longest)};
    for (const Block &function : program.functions)
      chooser.functions.push_back(chooser.sizeOf(function));
    if (chooser.sizeOf(program.entry).nodes <= kMostGraphNodes || longest <= kLeastNodesInLoop)
      return std::move(chooser.forms);
  }
}

} // namespace snug
