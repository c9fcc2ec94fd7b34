//===- ContractionTest.cpp - Products, through every way of feeding and finishing them -===//

#include "Harness.h"

#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Kernel/ExprBuilder.h"
#include "snug/Target/CpuLibrary.h"
#include "snug/Target/Target.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace snug::testing {
namespace {

using cpu::Feed;

enum class Epilogue { None, Scale, AddInPlace };

/// An einsum whose labels are the kernel's axes: the first `rank` are the result's.
struct Product {
  Dims extents;
  int rank = 2;
  DotAttrs labels{{0, 2}, {2, 1}};
  DType type = DType::F32;
  bool absoluteLhs = false, absoluteRhs = false;
  Epilogue epilogue = Epilogue::None;

  Shape shapeOf(const Dims &axes) const {
    Shape shape{type, {}};
    for (int64_t axis : axes)
      shape.dims.push_back(extents[axis]);
    return shape;
  }
  double scale() const { return isInteger(type) ? 3 : 0.5; }
  Shape result() const { return shapeOf(sequence(rank)); }
};

ExprId indexOf(ExprBuilder &e, const Dims &extents, const Dims &axes, const Dims &strides) {
  SmallVector<ExprBuilder::Term> terms;
  for (auto [axis, stride] : llvm::zip_equal(axes, strides))
    terms.push_back({stride, e.axis(int(axis), extents[axis])});
  return e.linear(terms);
}

Kernel finishKernel(const ExprBuilder &e, const Dims &extents, int rank, ContractionKernel body) {
  for (auto [axis, extent] : llvm::enumerate(extents))
    body.axes.push_back({extent, int(axis) < rank ? AxisKind::Parallel : AxisKind::Reduced});
  body.exprs = extractExprs(e.all(), {&body.lhs, &body.rhs, &body.stores[0].index, &body.stores[0].values[0]});
  return {.body = body};
}

Kernel kernelOf(const Product &p) {
  ExprBuilder e;
  DType wide = isHalf(p.type) ? DType::F32 : isInteger(p.type) ? DType::S32 : p.type;
  auto index = [&](const Dims &axes) { return indexOf(e, p.extents, axes, stridesOf(p.shapeOf(axes).dims)); };
  auto read = [&](int slot, const Dims &axes, bool absolute) {
    ExprId x = e.convert(e.load(slot, p.type, p.shapeOf(axes).elements(), index(axes)), wide);
    return absolute ? e.apply(ScalarOp::Abs, {x}) : x;
  };
  ExprId value = e.argument(0, wide, (uint64_t(1) << p.rank) - 1);
  if (p.epilogue == Epilogue::Scale)
    value = e.apply(ScalarOp::Mul, {value, e.number(wide, p.scale())});
  if (p.epilogue == Epilogue::AddInPlace)
    value = e.apply(ScalarOp::Add, {value, read(2, sequence(p.rank), false)});
  Kernel kernel = finishKernel(
      e, p.extents, p.rank,
      {.lhs = read(0, p.labels.lhs, p.absoluteLhs),
       .rhs = read(1, p.labels.rhs, p.absoluteRhs),
       .type = wide,
       .stores = {{.slots = {3}, .values = {e.convert(value, p.type)}, .index = index(sequence(p.rank))}}});
  kernel.inPlace = p.epilogue == Epilogue::AddInPlace;
  return kernel;
}

Graph graphOf(const Product &p) {
  Builder b;
  auto read = [&](const Dims &axes, bool absolute) {
    Value x = b.parameter(p.shapeOf(axes));
    return absolute ? b.apply(ScalarOp::Abs, {x}) : x;
  };
  Value lhs = read(p.labels.lhs, p.absoluteLhs), rhs = read(p.labels.rhs, p.absoluteRhs);
  Value old = b.parameter(p.result()), value = b.dot(lhs, rhs, p.labels, p.rank, p.type);
  if (p.epilogue == Epilogue::Scale)
    value = b.apply(ScalarOp::Mul, {value, b.scalar(p.type, p.scale())});
  if (p.epilogue == Epilogue::AddInPlace)
    value = b.apply(ScalarOp::Add, {value, old});
  return b.finish({value});
}

Kernel withSlots(const Product &p, int threads) {
  Kernel kernel = kernelOf(p);
  kernel.slots.resize(4, {p.type});
  kernel.threads = threads;
  return kernel;
}

/// Returns the plan that was used.
cpu::ContractionPlan check(const Product &p) {
  Graph graph = graphOf(p);
  Tensors inputs = randomArguments(graph, 1);
  expectKernelGives(kernelOf(p), inputs, interpret(graph, inputs));
  Kernel kernel = withSlots(p, 3);
  return scheduleContraction(kernel, true, {possibleTerms(std::get<ContractionKernel>(kernel.body)).front()}).plan;
}

TEST(Contraction, SmallAlignedOperandsNeedNoWorkspace) {
  Product p{{50, 64, 20}};
  EXPECT_EQ(check(p).workerBytes(), 0);
}

TEST(Contraction, CopiesTransposedOperands) {
  cpu::ContractionPlan plan = check({.extents = {301, 70, 400}, .labels = {{2, 0}, {2, 1}}, .type = DType::F64});
  EXPECT_EQ(plan.aFeed, Feed::Copied);
  EXPECT_EQ(check({.extents = {301, 70, 400}, .labels = {{0, 2}, {1, 2}}}).bFeed, Feed::Transposed);
  EXPECT_EQ(check({.extents = {53, 270, 41}, .labels = {{2, 0}, {2, 1}}}).aFeed, Feed::Transposed);
}

TEST(Contraction, StreamsALargeFactorPastAFewRows) {
  EXPECT_EQ(check({.extents = {7, 640, 405}, .epilogue = Epilogue::AddInPlace}).bFeed, Feed::Streamed);
  EXPECT_EQ(check({{7, 640, 405}}).bFeed, Feed::Streamed);
}

TEST(Contraction, HoldsAllOfANarrowFactor) {
  cpu::ContractionPlan plan = check({.extents = {500, 21, 700}, .epilogue = Epilogue::AddInPlace});
  EXPECT_EQ(plan.depthSpan, 700);
  EXPECT_FALSE(plan.parksInWorkspace());
}

TEST(Contraction, KeepsLongSumsOutOfAResultThatIsAlsoRead) {
  EXPECT_TRUE(check({.extents = {260, 130, 610}, .epilogue = Epilogue::AddInPlace}).parksInWorkspace());
  EXPECT_TRUE(check({.extents = {60, 90, 900}, .epilogue = Epilogue::Scale}).parksInResult);
}

TEST(Contraction, SharesALongSumAmongThreads) {
  EXPECT_EQ(check({.extents = {7, 19, 20000}, .epilogue = Epilogue::Scale}).depthParts, 3);
}

TEST(Contraction, PutsVectorsAlongTheRowsOfANarrowResult) { EXPECT_EQ(check({{200, 2, 300}}).columns, 200); }

TEST(Contraction, NarrowFactorsTakeEveryWayOfSumming) {
  for (DType type : {DType::BF16, DType::S8}) {
    EXPECT_TRUE(check({.extents = {110, 270, 4200}, .type = type, .epilogue = Epilogue::AddInPlace}).isPacked());
    EXPECT_EQ(check({.extents = {7, 19, 20000}, .type = type, .epilogue = Epilogue::Scale}).depthParts, 3);
  }
  EXPECT_TRUE(check({.extents = {100, 130, 4500}, .type = DType::S32}).parksInResult);
}

TEST(Contraction, ReadsNarrowRowsWhereTheyLie) {
  for (DType type : {DType::BF16, DType::S16})
    EXPECT_TRUE(check({.extents = {110, 64, 1090}, .type = type}).aIsPacked);
  EXPECT_FALSE(check({.extents = {110, 64, 1091}, .type = DType::BF16}).aIsPacked);
}

TEST(Contraction, FinishesAlongTheResult) {
  EXPECT_TRUE(check({.extents = {301, 70, 400}, .labels = {{2, 0}, {1, 2}}, .type = DType::F64}).finishesByColumns);
}

TEST(Contraction, WorkspaceIsBounded) {
  for (DType type : {DType::F32, DType::BF16, DType::S8})
    for (Epilogue epilogue : {Epilogue::None, Epilogue::AddInPlace})
      for (int64_t depth : {8, 384, 5000}) {
        Product p{{9000, 9000, depth}, 2, {{0, 2}, {2, 1}}, type, true, true, epilogue};
        EXPECT_LE(cpuLibraryWorkspace(withSlots(p, 1)), 3 << 19);
      }
}

Product randomProduct(std::mt19937 &random) {
  auto below = [&](size_t count) { return int64_t(random() % count); };
  auto shuffle = [&](Dims &dims) {
    for (size_t i = dims.size(); i > 1; --i)
      std::swap(dims[i - 1], dims[below(i)]);
  };
  enum Role : int64_t { Batch, Row, Column, Depth };
  Dims roles{Row, Column};
  for (int64_t extra = below(3); extra > 0; --extra)
    roles.push_back(below(3));
  shuffle(roles);
  Product p{.rank = int(roles.size()), .labels = {}};
  roles.append(1 + below(2), Depth);
  constexpr int64_t kExtents[] = {2, 3, 7, 16, 17, 32, 53, 80, 131, 530}, kMostTerms = 2'000'000;
  do {
    p.extents.clear();
    for (size_t axis = 0; axis < roles.size(); ++axis)
      p.extents.push_back(kExtents[below(std::size(kExtents))]);
  } while (product(p.extents) > kMostTerms);
  for (auto [axis, role] : llvm::enumerate(roles)) {
    if (role != Column)
      p.labels.lhs.push_back(int64_t(axis));
    if (role != Row)
      p.labels.rhs.push_back(int64_t(axis));
  }
  shuffle(p.labels.lhs);
  shuffle(p.labels.rhs);
  p.type = std::array{DType::F32,  DType::F32, DType::F64, DType::F64, DType::BF16,
                      DType::BF16, DType::F16, DType::S8,  DType::S16, DType::S32}[below(10)];
  p.absoluteLhs = below(4) == 0;
  p.absoluteRhs = below(4) == 0;
  p.epilogue = Epilogue(below(3));
  return p;
}

TEST(Contraction, RandomEinsums) {
  std::mt19937 random(::testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  std::set<Feed> aFeeds, bFeeds;
  for (int trial = 0; trial < 80; ++trial) {
    Product p = randomProduct(random);
    SCOPED_TRACE(printGraph(graphOf(p)));
    cpu::ContractionPlan plan = check(p);
    aFeeds.insert(plan.aFeed);
    bFeeds.insert(plan.bFeed);
  }
  EXPECT_GE(aFeeds.size(), 3);
  EXPECT_GE(bFeeds.size(), 4);
}

TEST(Contraction, ReadsAConvolutionsWindowsInPlace) {
  // The axes are y, x, output feature, then the window's y, x and input feature.
  Dims extents{9, 13, 16, 3, 3, 5};
  Tensors inputs{randomTensor({DType::F32, {1, 11, 15, 5}}, 1), randomTensor({DType::F32, {3, 3, 5, 16}}, 2)};
  ExprBuilder e;
  Kernel kernel = finishKernel(
      e, extents, 3,
      {.lhs = e.load(0, DType::F32, 11 * 15 * 5, indexOf(e, extents, {0, 1, 3, 4, 5}, {75, 5, 75, 5, 1})),
       .rhs = e.load(1, DType::F32, 45 * 16, indexOf(e, extents, {2, 3, 4, 5}, {1, 240, 80, 16})),
       .stores = {{{2}, {e.argument(0, DType::F32, 7)}, indexOf(e, extents, {0, 1, 2}, {13 * 16, 16, 1})}}});
  ConvolutionAttrs attrs{{0, 3, 1, 2}, {3, 2, 0, 1}, {0, 3, 1, 2}, {{3, 3}, {1, 1}, {0, 0}, {0, 0}, {1, 1}, {1, 1}}};
  expectKernelGives(kernel, inputs, interpretOne(Op::Convolution, inputs, {{DType::F32, {1, 9, 13, 16}}}, attrs));
  kernel.slots.resize(3);
  EXPECT_EQ(cpuLibraryWorkspace(kernel), 0);
}

TEST(Contraction, ATileThatOverhangsItsArrayTouchesNothingOutside) {
  // Rows from `start` of a 10 by 16 array; those that lie outside it give 0.
  Dims extents{8, 16, 16};
  ExprBuilder e;
  ExprId row = e.add(e.load(2, DType::S64, 1, e.index(0), 10), e.axis(0, 8));
  ExprId value =
      e.apply(ScalarOp::Select, {e.inRange(row, 0, 10), e.argument(0, DType::F32, 3), e.number(DType::F32, 0)});
  Kernel kernel = finishKernel(e, extents, 2,
                               {.lhs = e.load(0, DType::F32, 160, e.linear({{16, row}, {1, e.axis(2, 16)}})),
                                .rhs = e.load(1, DType::F32, 256, indexOf(e, extents, {2, 1}, {16, 1})),
                                .stores = {{{3}, {value}, indexOf(e, extents, {0, 1}, {16, 1})}}});
  for (int64_t start : {2, 3}) {
    Builder b;
    Value lhs = b.parameter({DType::F32, {10, 16}}), rhs = b.parameter({DType::F32, {16, 16}});
    Value rows = b.pad(lhs, b.scalar(DType::F32, 0), {-start, 0}, {start - 2, 0}, {0, 0});
    Graph graph = b.finish({b.dot(rows, rhs, {{0, 2}, {2, 1}}, 2, DType::F32)});
    Tensors inputs = randomArguments(graph, 1), expected = interpret(graph, inputs);
    inputs.push_back(Tensor::scalar(DType::S64, double(start)));
    expectKernelGives(kernel, inputs, expected);
  }
}

} // namespace
} // namespace snug::testing
