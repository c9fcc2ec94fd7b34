//===- SortScanTest.cpp - Sort keys, sorts, top-k and scans ---------------===//

#include "Harness.h"

#include "snug/Interpreter/Compare.h"
#include "snug/Kernel/SortKey.h"
#include "snug/Target/CpuLibrary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

namespace snug::testing {
namespace {

using enum ScalarOp;
using enum DType;
using Types = std::vector<DType>;

Region regionOf(const Types &types, const std::function<Values(Builder &, const Values &)> &body) {
  Builder b;
  Values parameters;
  for (DType type : types)
    parameters.push_back(b.parameter({type, {}}));
  return b.finishRegion(body(b, parameters));
}

/// Compares the first `keys` operands in turn, as JAX writes it.
Region comparatorOf(const Types &operands, ScalarOp order = Lt, int keys = 1) {
  Types pairs;
  for (DType type : operands)
    pairs.insert(pairs.end(), 2, type);
  return regionOf(pairs, [&](Builder &b, const Values &x) {
    Value before;
    for (int key = keys - 1; key >= 0; --key) {
      Values pair{x[2 * key], x[2 * key + 1]};
      Value decides = b.apply(order, pair);
      before = before ? b.apply(Or, {decides, b.apply(And, {b.apply(Eq, pair), before})}) : decides;
    }
    return Values{before};
  });
}

void setElement(Tensor &x, int64_t index, double value) {
  int64_t width = byteWidth(x.shape().type);
  std::memcpy(x.data() + index * width, Tensor::scalar(x.shape().type, value).data(), width);
}

/// Signed integers and floats take both signs.
Tensors inputsOf(const Types &types, Lines lines) {
  Tensors inputs;
  for (DType type : types) {
    inputs.push_back(randomTensor({type, {lines.outer, lines.length, lines.inner}}, inputs.size()));
    for (int64_t i = 0; isSigned(type) && i < inputs.back().shape().elements(); ++i)
      setElement(inputs.back(), i, inputs.back().numberAt(i) - 4);
  }
  return inputs;
}

Lines linesOf(const Tensors &inputs) {
  const Dims &dims = inputs.front().shape().dims;
  return {dims[0], dims[1], dims[2]};
}

void checkSort(const Tensors &inputs, const Region &comparator, int64_t keep = 0) {
  Lines lines = linesOf(inputs);
  SCOPED_TRACE(inputs.front().shape().str());
  keep = keep ? keep : lines.length;
  SmallVector<Shape> shapes;
  for (const Tensor &input : inputs)
    shapes.push_back({input.shape().type, {lines.outer, keep, lines.inner}});
  expectKernelGives({.inPlace = keep == lines.length, .body = SortKernel{lines, keep, functionOf(*comparator)}}, inputs,
                    interpretOne(Op::Sort, inputs, shapes, Dims{1}, {comparator}));
}

TEST(SortKey, FindsEachKeyOfAChain) {
  std::optional<ScalarFunction> keys = sortKeysOf(functionOf(*comparatorOf({S8, F64, F32}, Gt, 2)));
  ASSERT_TRUE(keys);
  ASSERT_EQ(keys->results.size(), 2);
  EXPECT_EQ(keys->exprs[keys->results[0]].type, U32);
  EXPECT_EQ(keys->exprs[keys->results[1]].type, U64);
}

TEST(SortKey, DeclinesWhatIsNotAStrictOrderOfOneKey) {
  EXPECT_FALSE(sortKeysOf(functionOf(*comparatorOf({F32}, Le))));
  auto lopsided = [](Builder &b, const Values &x) { return Values{b.apply(Lt, {b.apply(Abs, {x[0]}), x[1]})}; };
  EXPECT_FALSE(sortKeysOf(functionOf(*regionOf({F32, F32}, lopsided))));
  auto crossed = [](Builder &b, const Values &x) { return Values{b.apply(Lt, {x[0], x[3]})}; };
  EXPECT_FALSE(sortKeysOf(functionOf(*regionOf({F32, F32, F32, F32}, crossed))));
}

TEST(Sort, KeysAloneAtEveryCountOfVectors) {
  for (int64_t length : {2, 17, 47, 64, 70, 81, 100, 128, 129, 1000, 5003})
    checkSort(inputsOf({F32}, {5, length, 1}), comparatorOf({F32}, length % 2 ? Lt : Gt));
}

TEST(Sort, ManyShortLines) {
  for (int64_t length : {2, 16, 29, 81, 500})
    checkSort(inputsOf({length == 29 ? S32 : F32}, {37, length, 1}),
              comparatorOf({length == 29 ? S32 : F32}, length % 2 ? Lt : Gt));
}

TEST(Sort, IsStableForEveryTypeOfKey) {
  for (DType type : {S8, U16, S32, U32, S64, U64, F16, BF16, F64})
    checkSort(inputsOf({type, F32}, {2, 301, 1}), comparatorOf({type, F32}, isSigned(type) ? Gt : Lt));
}

TEST(Sort, KeepsTheOrderOfZerosThatCompareEqual) {
  Tensors inputs = inputsOf({F32}, {20, 40, 1});
  for (int64_t i = 40; i < 120; i += 3)
    setElement(inputs[0], i, i % 2 ? 0.0 : -0.0);
  Region comparator = comparatorOf({F32});
  checkSort(inputs, comparator);
  // A tolerance cannot tell zeros apart, so their bits are also sorted as integers.
  Region onBits = regionOf({S32, S32}, [](Builder &b, const Values &x) {
    return Values{b.apply(Lt, {b.bitcast(x[0], F32), b.bitcast(x[1], F32)})};
  });
  checkSort({inputs[0].viewedAs({S32, inputs[0].shape().dims})}, onBits);
}

TEST(Sort, SeveralKeysAlongAMiddleDimension) {
  Types types{S32, S64, F64, Pred};
  checkSort(inputsOf(types, {2, 700, 3}), comparatorOf(types, Lt, 3));
}

TEST(Sort, AnyOtherComparator) {
  Region byDifference = regionOf({S32, S32, F32, F32}, [](Builder &b, const Values &x) {
    return Values{b.apply(Lt, {b.apply(Sub, {x[0], x[1]}), b.scalar(S32, 0)})};
  });
  ASSERT_FALSE(sortKeysOf(functionOf(*byDifference)));
  checkSort(inputsOf({S32, F32}, {2, 133, 2}), byDifference);
}

TEST(Sort, TopK) {
  checkSort(inputsOf({F32, S32}, {4, 3001, 1}), comparatorOf({F32, S32}, Gt), 8);
  checkSort(inputsOf({S32, F32}, {2, 1500, 2}), comparatorOf({S32, F32}), 100);
  checkSort(inputsOf({F64, S32}, {2, 999, 1}), comparatorOf({F64, S32}), 5);
  checkSort(inputsOf({F32}, {3, 81, 1}), comparatorOf({F32}), 41);
}

TEST(Sort, ThreadsShareALongLine) {
  constexpr int64_t kLong = cpu::SortPlan::kShortestShared;
  for (int64_t length : {kLong, kLong + 1, kLong + 9001})
    checkSort(inputsOf({F32}, {1, length, 1}), comparatorOf({F32}));
  checkSort(inputsOf({S16, F32}, {1, kLong + 77, 2}), comparatorOf({S16, F32}, Gt));
  checkSort(inputsOf({S64, F64}, {2, kLong + 5000, 1}), comparatorOf({S64, F64}, Lt, 2), kLong / 2);
}

TEST(Sort, TheFirstFewOfManyShortLines) {
  for (auto [length, keep] : {std::pair(64, 2), {3, 3}, {8, 8}, {9, 5}, {500, 1}})
    checkSort(inputsOf({S8, F64}, {37, length, 1}), comparatorOf({S8, F64}, length % 2 ? Lt : Gt), keep);
}

TEST(Sort, TheLargestKeyIsSelectedToo) {
  Tensors inputs = inputsOf({U32, F32}, {16, 6, 1});
  for (int64_t i = 0; i < 96; ++i)
    inputs[0].as<uint32_t>()[i] = i % 5 == 3 ? 7 : UINT32_MAX;
  checkSort(inputs, comparatorOf({U32, F32}), 4);
}

TEST(Sort, TopKWhereEveryElementBeatsThoseBefore) {
  Tensors inputs = inputsOf({F32}, {1, 2500, 1});
  for (int64_t i = 0; i < 2500; ++i)
    setElement(inputs[0], i, double(i));
  checkSort(inputs, comparatorOf({F32}, Gt), 3);
}

TEST(Sort, TopKNeedsNoRoomForTheLine) {
  Kernel kernel{.slots = {{F32}, {F32}}, .body = SortKernel{{1, 1 << 30, 1}, 8, functionOf(*comparatorOf({F32}))}};
  EXPECT_LT(planSort(kernel).workerBytes(), 8192);
}

void checkScan(const Tensors &inputs, const Region &combiner, bool reverse) {
  SCOPED_TRACE(inputs.front().shape().str());
  SmallVector<Shape> shapes;
  for (const Tensor &input : inputs)
    shapes.push_back(input.shape());
  ScanKernel scan{linesOf(inputs), reverse, {functionOf(*combiner), simpleCombiner(*combiner)}};
  expectKernelGives({.inPlace = true, .body = scan}, inputs,
                    interpretOne(Op::Scan, inputs, shapes, ScanAttrs{1, reverse}, {combiner}));
}

TEST(Scan, SimpleCombinersAlongAnyDimension) {
  bool reverse = false;
  for (auto [op, type] : {std::pair(Add, F32), {Max, F64}, {Add, BF16}, {Add, S8}, {Xor, Pred}})
    for (Lines lines : {Lines{7, 77, 1}, Lines{2, 33, 5}, Lines{1, 3, 2100}})
      checkScan(inputsOf({type}, lines), combinerRegion(op, isHalf(type) ? F32 : type), reverse = !reverse);
}

TEST(Scan, KeepsTheOrderOfACombinerThatDoesNotCommute) {
  Region composeAffine = regionOf({U32, U32, U32, U32}, [](Builder &b, const Values &x) {
    return Values{b.apply(Mul, {x[0], x[2]}), b.apply(Add, {b.apply(Mul, {x[1], x[2]}), x[3]})};
  });
  for (bool reverse : {false, true})
    for (Lines lines : {Lines{3, 50, 1}, Lines{2, 9, 19}})
      checkScan(inputsOf({U32, U32}, lines), composeAffine, reverse);
}

TEST(Scan, LongSumsDoNotDrift) {
  for (Lines lines : {Lines{1, 1'000'000, 1}, Lines{1, 100'000, 2}}) {
    Tensors inputs = inputsOf({F32}, lines);
    std::fill_n(inputs[0].as<float>(), inputs[0].shape().elements(), 0.1F);
    checkScan(inputs, combinerRegion(Add, F64), false);
  }
}

} // namespace
} // namespace snug::testing
