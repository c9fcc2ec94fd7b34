//===- PlanTest.cpp - Budgets, and the checker that every plan passes -----===//

#include "snug/Compiler/Compilation.h"
#include "snug/Graph/Builder.h"
#include "snug/Memory/Bufferize.h"
#include "snug/Planner/Planner.h"
#include "snug/Report/PlanReport.h"
#include "snug/Support/Error.h"

#include <gtest/gtest.h>

namespace snug {
namespace {

const PlanOptions kOptions{.target = {.threads = 2}};

/// tanh(tanh(x @ x.T) @ y) @ z, where both hidden values are `size` by `size`.
Module twoLayers(int64_t size) {
  Builder b;
  Module module;
  auto argument = [&](Dims dims) {
    module.signature.arguments.push_back({.shape = {DType::F32, dims}});
    return b.parameter({DType::F32, dims});
  };
  Value x = argument({size, 16}), y = argument({size, size}), z = argument({size, 16});
  Value first = b.apply(ScalarOp::Tanh, {b.dot(x, x, {{0, 2}, {1, 2}}, 2, DType::F32)});
  Value second = b.apply(ScalarOp::Tanh, {b.dot(first, y, {{0, 2}, {2, 1}}, 2, DType::F32)});
  Value result = b.dot(second, z, {{0, 2}, {2, 1}}, 2, DType::F32);
  module.signature.outputs.push_back({.shape = b.shapeOf(result)});
  module.entry = b.finish({result});
  return module;
}

TEST(Compilation, TakesBytesAndGivesAReportOrADiagnostic) {
  const char *text = "ENTRY main {\n  x = f32[100] parameter(0)\n  ROOT y = f32[100] negate(x)\n}\n";
  EXPECT_EQ(Compilation(text, {.inputName = "m.hlo"}).report().totalBytes(), 800);
  try {
    Compilation(text, {.inputName = "m.hlo", .budget = {.totalBytes = 799}}).plan();
    FAIL() << "800 bytes fitted in 799";
  } catch (const Error &error) {
    EXPECT_EQ(error.diagnostic.front().place, "m.hlo");
    const auto &smallest = std::get<Option>(error.diagnostic.back().text.parts.back());
    EXPECT_EQ(smallest.name + " " + smallest.value, "memory-limit 800");
  }
}

TEST(Budgets, EachPlanOfTheSweepIsFoundByItsOwnSize) {
  Module module = twoLayers(512);
  std::vector<Plan> plans = sweepModule(module, kOptions);
  ASSERT_GT(plans.size(), 3U);
  for (const Plan &plan : plans) {
    PlanResult result = planModule(module, kOptions, {.tempBytes = plan.program.footprint.tempBytes});
    EXPECT_EQ(result.verdict, PlanResult::Verdict::Fits);
    EXPECT_EQ(result.plan.program.footprint.tempBytes, plan.program.footprint.tempBytes);
  }
  int64_t smallest = plans.back().program.footprint.tempBytes;
  PlanResult refusal = planModule(module, kOptions, {.tempBytes = smallest - 1});
  EXPECT_EQ(refusal.verdict, PlanResult::Verdict::TooLarge);
  EXPECT_EQ(refusal.plan.program.footprint.tempBytes, smallest);
}

TEST(Budgets, NoPlanOfTheSweepIsFasterThanALargerOne) {
  std::vector<Plan> plans = sweepModule(twoLayers(2048), kOptions);
  EXPECT_TRUE(std::ranges::is_sorted(plans, {}, &Plan::seconds));
}

TEST(Budgets, ARefusalSaysWhenTheSearchWasCutShort) {
  Module module = twoLayers(64);
  Budget budget{.tempBytes = 1};
  PlanResult result = planModule(module, kOptions, budget);
  auto mentionsWork = [&] {
    try {
      requireFit(module, result, budget, "m.hlo");
    } catch (const Error &error) {
      return std::string_view(error.what()).find("allowance of work") != std::string_view::npos;
    }
    ADD_FAILURE() << "the plan fitted in one byte";
    return false;
  };
  EXPECT_FALSE(mentionsWork());
  result.ranOutOfWork = true;
  EXPECT_TRUE(mentionsWork());
}

TEST(Budgets, ASlowdownIsBounded) {
  Module module = twoLayers(512);
  EXPECT_EQ(planModule(module, kOptions, {.tempBytes = 8192}).verdict, PlanResult::Verdict::Fits);
  EXPECT_EQ(planModule(module, kOptions, {.tempBytes = 8192, .slowdown = 1.1}).verdict, PlanResult::Verdict::TooSlow);
}

TEST(Budgets, OneBufferIsBounded) {
  PlanResult result = planModule(twoLayers(512), kOptions, {.bufferBytes = 20000});
  EXPECT_EQ(result.verdict, PlanResult::Verdict::Fits);
  for (const Buffer &buffer : result.plan.program.buffers)
    if (buffer.isTemporary() && buffer.shape.type == DType::F32)
      EXPECT_LE(buffer.bytes, 20000);
}

class Checker : public testing::Test {
protected:
  Checker() : program(planModule(twoLayers(12), kOptions, {}).plan.program) {
    for (Buffer &buffer : program.buffers)
      if (buffer.storage == Storage::Arena && buffer.shape.dims == Dims{12, 12})
        hidden.push_back(&buffer);
  }

  bool finds(std::string_view fault) const { return findMemoryFault(program).find(fault) != std::string::npos; }

  Program program;
  std::vector<Buffer *> hidden;
};

TEST_F(Checker, FindsAnOverlap) {
  ASSERT_EQ(findMemoryFault(program), "");
  hidden.at(1)->offset = hidden.at(0)->offset;
  EXPECT_TRUE(finds("overlaps a live buffer"));
}

TEST_F(Checker, FindsALifetimeCutShort) {
  --hidden.at(0)->last;
  EXPECT_TRUE(finds("is used while it is not alive"));
}

TEST_F(Checker, FindsAnArenaCutShort) {
  --program.footprint.tempBytes;
  EXPECT_TRUE(finds("lies outside the arena"));
}

TEST_F(Checker, FindsAnOutputThatIsLentTooLong) {
  hidden.at(1)->storage = Storage::Borrowed;
  hidden.at(1)->index = 0;
  EXPECT_TRUE(finds("borrows an output that is in use"));
}

TEST_F(Checker, FindsAWrittenArgument) {
  hidden.at(0)->storage = Storage::Argument;
  EXPECT_TRUE(finds("is read-only, but written"));
}

} // namespace
} // namespace snug
