//===- RunSummary.cpp - What `snug run` prints for people -----------------===//

#include "RunSummary.h"

#include "snug/Runtime/Description.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <cstring>

namespace snug {
namespace {

constexpr int64_t kShownElements = 6;
constexpr size_t kShownLaunches = 30;

std::string printElement(DType type, const std::byte *data) {
  DType real = realType(type);
  uint64_t bits[2] = {};
  for (int part = 0; part < (isComplex(type) ? 2 : 1); ++part)
    std::memcpy(&bits[part], data + part * byteWidth(real), byteWidth(real));
  if (isComplex(type))
    return fmt::format("{:g}{:+g}j", decodeNumber(real, bits[0]), decodeNumber(real, bits[1]));
  if (isFloat(type))
    return fmt::format("{:g}", decodeNumber(type, bits[0]));
  return isSigned(type) ? fmt::to_string(decodeInteger(type, bits[0])) : fmt::to_string(bits[0]);
}

/// The element that numpy lists at `index`.
std::string printElement(const Port &port, const std::byte *data, int64_t index) {
  Dims strides = stridesOf(port);
  int64_t offset = 0;
  for (int dim = port.shape.rank(); dim-- > 0; index /= port.shape.dims[dim])
    offset += index % port.shape.dims[dim] * strides[dim];
  DType type = port.shape.type;
  if (!isPacked(type))
    return printElement(type, data + offset * byteWidth(type));
  std::byte element{packedElement(type, data, offset)};
  return printElement(type, &element);
}

std::string describeLaunch(const Module &module, const Program &program, const Step &step) {
  const Kernel &kernel = program.kernels[step.kernel];
  std::string text = fmt::format("{} {}", kindOf(kernel), step.kernel);
  for (auto [slot, buffer] : llvm::zip(kernel.slots, step.buffers))
    if (slot.written) {
      text += " -> " + program.buffers[buffer].shape.str();
      break;
    }
  if (const SourcePosition &source = module.sources[step.source]; !source.file.empty())
    text += fmt::format("  {}:{}", source.file, source.line);
  return text;
}

} // namespace

std::string printOutputs(ArrayRef<Port> ports, ArrayRef<void *> arrays) {
  std::string text;
  for (auto [i, port, data] : llvm::enumerate(ports, arrays)) {
    text += fmt::format("out{} {}:", i, port.shape.str());
    for (int64_t index = 0; index < std::min(port.shape.elements(), kShownElements); ++index)
      text += " " + printElement(port, static_cast<const std::byte *>(data), index);
    text += port.shape.elements() > kShownElements ? " ...\n" : "\n";
  }
  return text;
}

std::string printTimes(std::vector<double> seconds) {
  llvm::sort(seconds);
  if (seconds.size() == 1)
    return fmt::format("1 call: {:.3f} ms\n", seconds[0] * 1e3);
  return fmt::format("{} calls: fastest {:.3f} ms, median {:.3f} ms, slowest {:.3f} ms\n", seconds.size(),
                     seconds.front() * 1e3, seconds[seconds.size() / 2] * 1e3, seconds.back() * 1e3);
}

std::string printProfile(const Module &module, const Program &program, const uint64_t *counters, int calls) {
  struct Row {
    const Step *step;
    double nanoseconds, launches;
  };
  std::vector<Row> rows;
  double total = 0;
  for (auto [i, step] : llvm::enumerate(launchesInOrder(program)))
    if (counters[2 * i + 1]) {
      rows.push_back({step, std::max(1.0, double(counters[2 * i])), double(counters[2 * i + 1])});
      total += rows.back().nanoseconds;
    }
  llvm::stable_sort(rows, [](const Row &a, const Row &b) { return a.nanoseconds > b.nanoseconds; });

  std::string text = "    ms/call  share  launches  GFLOP/s     GB/s  kernel\n";
  for (const Row &row : ArrayRef(rows).take_front(kShownLaunches))
    text += fmt::format(
        "{:11.3f} {:5.1f}% {:9.0f} {:8.1f} {:8.1f}  {}\n", row.nanoseconds / 1e6 / calls, 100 * row.nanoseconds / total,
        row.launches / calls, row.step->flops * row.launches / row.nanoseconds,
        row.step->bytesMoved * row.launches / row.nanoseconds, describeLaunch(module, program, *row.step));
  return text +
         fmt::format("{:11.3f} in all; a tile loop's kernels count the time of every thread\n", total / 1e6 / calls);
}

} // namespace snug
