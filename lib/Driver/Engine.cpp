//===- Engine.cpp - The ways in which `snug run` can make a call ----------===//

#include "Engine.h"

#include "snug/Interpreter/Interpreter.h"
#include "snug/Runtime/GpuDevice.h"
#include "snug/Support/Phase.h"

#include <algorithm>

namespace snug {
namespace {

/// A module whose callbacks all lie in branches that are not taken runs to its end.
class NoCaller {
public:
  static int refuse(void *context, int call, void *const *, void *const *, void *) {
    static_cast<NoCaller *>(context)->reached = call;
    return 1;
  }

  void check(const Library &library, int status) const {
    if (reached >= 0)
      refuseToCall(library.description().signature.calls[reached].name);
    library.check(status);
  }

private:
  int reached = -1;
};

using Handler = decltype(NoCaller::refuse);

} // namespace

Engine interpreterEngine(const Graph &graph) {
  return [&graph](CallMemory &memory) {
    std::vector<Tensor> arguments;
    for (auto [i, data] : llvm::enumerate(memory.arguments)) {
      Tensor &argument = arguments.emplace_back(graph[NodeId(i)].shape());
      std::copy_n(static_cast<std::byte *>(data), argument.shape().bytes(), argument.data());
    }
    // A planned graph with effects also takes and returns a token.
    if (int(arguments.size()) < graph.parameterCount)
      arguments.emplace_back(Shape{DType::Token, {}});
    Stopwatch stopwatch;
    std::vector<Tensor> results = interpret(graph, arguments);
    double seconds = stopwatch.seconds();
    for (auto [data, result] : llvm::zip_first(memory.outputs, results))
      std::copy_n(result.data(), result.shape().bytes(), static_cast<std::byte *>(data));
    return seconds;
  };
}

Engine cpuEngine(const Library &library, int threads) {
  using Run = int(void *const *, void *const *, void *, int);
  using RunCalling = int(void *const *, void *const *, void *, int, const volatile int *, Handler *, void *);
  bool calls = !library.description().signature.calls.empty();
  void *run = library.symbol(calls ? "run_calling" : "run");
  return [=, &library](CallMemory &memory) {
    const int never = 0;
    NoCaller caller;
    void *const *arguments = memory.arguments.data(), *const *outputs = memory.outputs.data();
    Stopwatch stopwatch;
    caller.check(library, calls ? reinterpret_cast<RunCalling *>(run)(arguments, outputs, memory.arena, threads, &never,
                                                                      NoCaller::refuse, &caller)
                                : reinterpret_cast<Run *>(run)(arguments, outputs, memory.arena, threads));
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
    arguments.push_back(device->allocate(port.bytes()));
  for (Alias alias : signature.aliases)
    outputs[alias.output] = arguments[alias.argument];
  for (auto [port, output] : llvm::zip_equal(signature.outputs, outputs))
    if (!output)
      output = device->allocate(port.bytes());
  void *arena = device->allocate(description.footprint.tempBytes);
  library.check(reinterpret_cast<int (*)()>(library.symbol("prepare"))());
  using Run = int(void *const *, void *const *, void *, void *);
  using RunCalling = int(void *const *, void *const *, void *, void *, Handler *, void *);
  bool calls = !signature.calls.empty();
  void *run = library.symbol(calls ? "run_calling" : "run");

  return [=, &library, &signature](CallMemory &memory) {
    for (auto [port, to, from] : llvm::zip_equal(signature.arguments, arguments, memory.arguments))
      device->upload(to, from, port.bytes());
    device->synchronize();
    Stopwatch stopwatch;
    NoCaller caller;
    caller.check(library, calls ? reinterpret_cast<RunCalling *>(run)(arguments.data(), outputs.data(), arena, nullptr,
                                                                      NoCaller::refuse, &caller)
                                : reinterpret_cast<Run *>(run)(arguments.data(), outputs.data(), arena, nullptr));
    device->synchronize();
    double seconds = stopwatch.seconds();
    for (auto [port, to, from] : llvm::zip_equal(signature.outputs, memory.outputs, outputs))
      device->download(to, from, port.bytes());
    return seconds;
  };
}

} // namespace snug
