//===- RandomPlanTest.cpp - Every plan of a random graph keeps its values -===//

#include "Dice.h"
#include "RandomGraph.h"
#include "snug/Codegen/Codegen.h"
#include "snug/Compiler/Compilation.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Planner/Planner.h"
#include "snug/Runtime/CallMemory.h"
#include "snug/Runtime/Library.h"

#include <gtest/gtest.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

using Tensors = std::vector<Tensor>;

Module moduleOf(Graph graph) {
  Module module{.entry = std::move(graph)};
  for (NodeId id = 0; id < module.entry.parameterCount; ++id)
    module.signature.arguments.push_back({.shape = module.entry[id].shape()});
  for (Value result : module.entry.results)
    module.signature.outputs.push_back({.shape = module.entry.shapeOf(result)});
  return module;
}

/// Whether another order of additions could already count as a mismatch.
bool isChaotic(const Graph &graph, uint64_t seed, const Tensors &expected) {
  Tensors nudged = randomArguments(graph, seed);
  for (const Tensor &argument : nudged)
    for (double &element : std::span(argument.as<double>(), argument.shape().elements()))
      element *= 1 + 1e-14;
  return !mismatch(interpret(graph, nudged), expected).empty();
}

Tensors runCompiled(const Program &program, const Tensors &arguments) {
  std::string description = printDescription(describe(program, "test", "native"));
  Library library = Library::fromBytes(generateCpu(program, {.name = "test", .description = description}));
  CallMemory memory(program.signature, program.footprint.tempBytes, /*guarded=*/true);
  for (auto [argument, place] : llvm::zip_equal(arguments, memory.arguments))
    std::copy_n(argument.data(), argument.shape().bytes(), static_cast<std::byte *>(place));
  memory.sealArguments();
  auto *run = reinterpret_cast<int (*)(void *const *, void *const *, void *, int)>(library.symbol("run"));
  library.check(run(memory.arguments.data(), memory.outputs.data(), memory.arena, /*threads=*/2));
  Tensors results;
  for (auto [port, place] : llvm::zip_equal(program.signature.outputs, memory.outputs))
    std::copy_n(static_cast<std::byte *>(place), port.shape.bytes(), results.emplace_back(port.shape).data());
  return results;
}

class RandomPlans : public testing::TestWithParam<uint64_t> {};

TEST_P(RandomPlans, KeepTheirValues) {
  uint64_t seed = uint64_t(GTEST_FLAG_GET(random_seed)) << 32 | GetParam();
  Module module = moduleOf(randomFields(seed));
  Tensors arguments = randomArguments(module.entry, seed), expected = interpret(module.entry, arguments);
  if (isChaotic(module.entry, seed, expected))
    GTEST_SKIP();

  Dice dice(~seed);
  Target target = dice.oneIn(6) ? Target::cuda(89) : Target();
  target.threads = dice.oneOf({1, 1, 2, 3});
  std::vector<Plan> plans = sweepModule(module, {target});
  for (const Plan &plan : plans)
    ASSERT_EQ(mismatch(interpret(plan.graph, arguments), expected), "") << printGraph(module.entry) << "became\n"
                                                                        << printGraph(plan.graph);
  const Plan &chosen = plans[dice.below(plans.size())];
  if (!target.processor->isDevice)
    EXPECT_EQ(mismatch(runCompiled(chosen.program, arguments), expected), "") << printGraph(chosen.graph);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomPlans, testing::Range<uint64_t>(0, scaled(20)));

} // namespace
} // namespace snug
