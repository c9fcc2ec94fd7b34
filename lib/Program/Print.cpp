//===- Print.cpp - Programs as text ---------------------------------------===//

#include "snug/Program/Program.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

std::string spell(const Program &program, BufferId id) {
  const Buffer &buffer = program.buffers[id];
  switch (buffer.storage) {
  case Storage::Argument:
    return fmt::format("arg{}", buffer.index);
  case Storage::Output:
    return fmt::format("out{}", buffer.index);
  case Storage::Constant:
    return fmt::format("const{}", buffer.index);
  case Storage::Arena:
  case Storage::Borrowed:
  case Storage::Frame:
    break;
  }
  return fmt::format("b{}", id);
}

std::string describeLaunch(const Program &program, const Step &step) {
  const Kernel &kernel = program.kernels[step.kernel];
  std::string reads, writes;
  for (auto [slot, buffer] : llvm::zip_equal(kernel.slots, step.buffers))
    (slot.written ? writes : reads) += " " + spell(program, buffer);
  return fmt::format("{} k{}{} ->{}", kindOf(kernel), step.kernel, reads, writes);
}

std::string describe(const Program &program, const Step &step) {
  switch (step.kind) {
  case Step::Kind::Launch:
    return describeLaunch(program, step);
  case Step::Kind::While:
    return "while " + spell(program, step.buffers[0]);
  case Step::Kind::For:
    return fmt::format("for {} < {}{}", spell(program, step.buffers[0]), step.trips,
                       step.workers > 1 ? fmt::format(" on {} workers", step.workers) : "");
  case Step::Kind::Case:
    return "case " + spell(program, step.buffers[0]);
  case Step::Kind::Call:
    break;
  }
  return fmt::format("call f{}", step.function);
}

void printBlock(const Program &program, const Block &block, int depth, std::string &text) {
  for (const Step &step : block) {
    text += fmt::format("{:4}{:{}}{}\n", step.time, "", 2 * depth, describe(program, step));
    for (const Block &inner : step.blocks) {
      if (&inner != &step.blocks.front())
        text += fmt::format("{:{}}--\n", "", 4 + 2 * depth);
      printBlock(program, inner, depth + 1, text);
    }
  }
}

} // namespace

std::string printProgram(const Program &program, bool withKernels) {
  std::string text = fmt::format("temp {} bytes, {} live\n", program.footprint.tempBytes, program.footprint.liveBytes);
  for (auto [id, buffer] : llvm::enumerate(program.buffers))
    if (buffer.isTemporary())
      text += fmt::format("buffer {} b{} {} at {}{}, times {}-{}\n", buffer.shape.str(), id, buffer.origin,
                          buffer.storage == Storage::Frame      ? "frame+"
                          : buffer.storage == Storage::Borrowed ? fmt::format("out{}+", buffer.index)
                                                                : "",
                          buffer.offset, buffer.first, buffer.last);
  for (auto [number, function] : llvm::enumerate(program.functions)) {
    text += fmt::format("function f{}\n", number);
    printBlock(program, function, 1, text);
  }
  text += "entry\n";
  printBlock(program, program.entry, 1, text);
  if (withKernels)
    for (auto [number, kernel] : llvm::enumerate(program.kernels))
      text += fmt::format("k{} = {}", number, printKernel(kernel));
  return text;
}

} // namespace snug
