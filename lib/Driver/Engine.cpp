//===- Engine.cpp - The ways in which `snug run` can make a call ----------===//

#include "Engine.h"

#include "snug/Interpreter/Interpreter.h"
#include "snug/Runtime/GpuDevice.h"
#include "snug/Support/Phase.h"

#include <algorithm>

namespace snug {

Engine interpreterEngine(const Graph &graph) {
  return [&graph](CallMemory &memory) {
    std::vector<Tensor> arguments;
    for (auto [i, data] : llvm::enumerate(memory.arguments)) {
      Tensor &argument = arguments.emplace_back(graph[NodeId(i)].shape());
      std::copy_n(static_cast<std::byte *>(data), argument.shape().bytes(), argument.data());
    }
    Stopwatch stopwatch;
    std::vector<Tensor> results = interpret(graph, arguments);
    double seconds = stopwatch.seconds();
    for (auto [result, data] : llvm::zip_equal(results, memory.outputs))
      std::copy_n(result.data(), result.shape().bytes(), static_cast<std::byte *>(data));
    return seconds;
  };
}

Engine cpuEngine(const Library &library, int threads) {
  auto *run = reinterpret_cast<int (*)(void *const *, void *const *, void *, int)>(library.symbol("run"));
  return [&library, run, threads](CallMemory &memory) {
    Stopwatch stopwatch;
    library.check(run(memory.arguments.data(), memory.outputs.data(), memory.arena, threads));
    return stopwatch.seconds();
  };
}

Engine gpuEngine(const Library &library) {
  const Description &description = library.description();
  const Signature &signature = description.signature;
  auto device = std::make_shared<GpuDevice>(description.sm);
  device->requireFree(description.footprint.totalBytes());
  std::vector<void *> arguments, outputs(signature.outputs.size());
  for (const Port &port : signature.arguments)
    arguments.push_back(device->allocate(port.shape.bytes()));
  for (Alias alias : signature.aliases)
    outputs[alias.output] = arguments[alias.argument];
  for (auto [port, output] : llvm::zip_equal(signature.outputs, outputs))
    if (!output)
      output = device->allocate(port.shape.bytes());
  void *arena = device->allocate(description.footprint.tempBytes);
  library.check(reinterpret_cast<int (*)()>(library.symbol("prepare"))());
  auto *run = reinterpret_cast<int (*)(void *const *, void *const *, void *, void *)>(library.symbol("run"));

  return [=, &library, &signature](CallMemory &memory) {
    for (auto [port, to, from] : llvm::zip_equal(signature.arguments, arguments, memory.arguments))
      device->upload(to, from, port.shape.bytes());
    device->synchronize();
    Stopwatch stopwatch;
    library.check(run(arguments.data(), outputs.data(), arena, nullptr));
    device->synchronize();
    double seconds = stopwatch.seconds();
    for (auto [port, to, from] : llvm::zip_equal(signature.outputs, memory.outputs, outputs))
      device->download(to, from, port.shape.bytes());
    return seconds;
  };
}

} // namespace snug
