//===- TransformsTest.cpp - Rewrites keep the interpreter's values --------===//

#include "Dice.h"
#include "RandomGraph.h"
#include "snug/Graph/Builder.h"
#include "snug/Graph/Text.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Transforms/Checkpoint.h"
#include "snug/Transforms/OnlineSoftmax.h"
#include "snug/Transforms/Passes.h"

#include <gtest/gtest.h>
#include <llvm/ADT/STLExtras.h>

#include <array>
#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

bool has(const Graph &graph, Op op) {
  return llvm::any_of(graph.nodes, [&](const Node &node) { return node.op == op; });
}

/// The largest array that a loop of the graph carries.
int64_t largestCarry(const Graph &graph) {
  int64_t bytes = 0;
  for (const Node &node : graph.nodes)
    for (const Shape &shape : node.shapes)
      bytes = std::max(bytes, node.op == Op::For ? shape.bytes() : 0);
  return bytes;
}

std::vector<Graph> checkpointLoops(const Graph &graph) {
  std::vector<Graph> all;
  for (CheckpointedVersions versions(graph); std::optional<Graph> next = versions.next();)
    all.push_back(std::move(*next));
  return all;
}

void expectRoundTrip(const Graph &graph, const std::vector<Tensor> &arguments, const std::vector<Tensor> &results) {
  Graph parsed = parseGraph(printGraph(graph), "printed").entry;
  EXPECT_EQ(printGraph(parsed), printGraph(graph));
  EXPECT_EQ(mismatch(interpret(parsed, arguments), results), "");
}

/// Checks the prepared graph against the original, and each checkpointed version against it bit for bit. Returns how
/// many of those there are.
size_t checkRewrites(const Graph &graph, uint64_t seed, TransformOptions options = {}) {
  std::vector<Tensor> arguments = randomArguments(graph, seed), expected = interpret(graph, arguments);
  Graph prepared = prepareForPlanning(graph, options);
  std::vector<Tensor> actual = interpret(prepared, arguments);
  EXPECT_EQ(mismatch(actual, expected), "") << printGraph(graph) << "became\n" << printGraph(prepared);
  expectRoundTrip(prepared, arguments, actual);
  std::vector<Graph> versions = checkpointLoops(prepared);
  for (const Graph &version : versions)
    EXPECT_TRUE(interpret(version, arguments) == actual) << printGraph(version);
  return versions.size();
}

TEST(Transforms, RandomAlgebraKeepsItsValues) {
  for (uint64_t seed = 0; seed < scaled(2000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = randomAlgebra(seed);
    ASSERT_NO_THROW(checkRewrites(graph, seed, {.strictMath = seed % 8 == 0})) << printGraph(graph);
  }
}

TEST(Transforms, StrictMathKeepsInfinitiesAndNansInPlace) {
  for (uint64_t seed = 0; seed < scaled(1000) && !HasFailure(); ++seed) {
    Dice dice(seed);
    Graph graph = randomAlgebra(seed), prepared = prepareForPlanning(graph, {.strictMath = true});
    std::vector<Tensor> arguments = randomArguments(graph, seed);
    for (const Tensor &argument : arguments)
      if (argument.shape().type == DType::F64 && dice.oneIn(2))
        argument.as<double>()[dice.below(argument.shape().elements())] = dice.oneOf({INFINITY, -INFINITY, NAN});
    EXPECT_EQ(mismatch(interpret(prepared, arguments), interpret(graph, arguments)), "")
        << "seed " << seed << "\n"
        << printGraph(graph) << "became\n"
        << printGraph(prepared);
  }
}

TEST(Transforms, RandomLoopsKeepTheirValues) {
  size_t versions = 0;
  for (uint64_t seed = 0; seed < scaled(40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ASSERT_NO_THROW(versions += checkRewrites(randomLoopPair(seed), seed));
  }
  EXPECT_GT(versions, scaled(40));
}

TEST(Transforms, LoopNestsKeepTheirValues) {
  for (uint64_t seed = 0; seed < scaled(10) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Graph graph = randomLoopNest(seed), prepared = prepareForPlanning(graph, {});
    ASSERT_GT(checkRewrites(graph, seed), 0U);
    EXPECT_LT(largestCarry(checkpointLoops(prepared).back()), largestCarry(prepared) / 2 + 1);
  }
}

TEST(Transforms, OnlyLinearUsesOfALargeSumMoveIntoItsLoop) {
  for (uint64_t seed = 0; seed < scaled(4); ++seed) {
    bool isLinear = seed % 4 != 0;
    Graph graph = randomAccumulation(seed, isLinear);
    checkRewrites(graph, seed);
    EXPECT_EQ(largestCarry(prepareForPlanning(graph, {})) <= 520 * 8, isLinear) << seed;
  }
}

using Combiner = llvm::function_ref<Values(const Values &earlier, const Values &later)>;

/// As `jax.lax.associative_scan`.
Values prefixTree(Builder &b, const Values &items, int64_t dim, Combiner combine) {
  int64_t count = b.shapeOf(items[0]).dims[dim];
  if (count < 2)
    return items;
  auto sliced = [&](Values arrays, int64_t start, int64_t limit, int64_t stride) {
    for (Value &array : arrays)
      array = b.sliceDim(array, dim, start, limit, stride);
    return arrays;
  };
  Values odd = prefixTree(b, combine(sliced(items, 0, count - 1, 2), sliced(items, 1, count, 2)), dim, combine);
  Values even = combine(sliced(odd, 0, (count - 1) / 2, 1), sliced(items, 2, count, 2)), first = sliced(items, 0, 1, 1);
  auto spread = [&](Value x, int64_t start) {
    Dims low(b.shapeOf(x).rank()), high = low, interior = low;
    low[dim] = start;
    high[dim] = (count + start + 1) % 2;
    interior[dim] = 1;
    return b.pad(x, b.scalar(b.shapeOf(x).type, 0), low, high, interior);
  };
  for (size_t k = 0; k < items.size(); ++k)
    odd[k] = b.apply(Add, {spread(b.concatenate({first[k], even[k]}, dim), 0), spread(odd[k], 1)});
  return odd;
}

TEST(Transforms, PrefixTreesAreRolledUnlessOneStepDiffers) {
  for (uint64_t seed = 0; seed < scaled(300) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Shape shape{dice.oneOf({DType::F32, DType::S32}), {8 + dice.below(40), 8 + dice.below(20)}};
    int64_t dim = dice.below(2), oddStep = dice.oneIn(3) ? dice.below(4) : -1, step = 0;
    bool isGated = dice.oneIn(2), isReversed = dice.oneIn(3);
    ScalarOp op = isGated ? Add : dice.oneOf({Add, Mul, Max, Min});
    Builder b;
    Values items{b.parameter(shape), b.parameter(shape)};
    for (Value &item : items)
      item = isReversed ? b.reverse(item, {dim}) : item;
    Graph graph = b.finish({prefixTree(b, items, dim, [&](const Values &earlier, const Values &later) {
      bool isOdd = step++ == oddStep && b.shapeOf(later[0]).elements() > 0;
      oddStep = step - 1 == oddStep && !isOdd ? -1 : oddStep;
      Value carried = isGated ? b.apply(Mul, {earlier[1], later[0]}) : earlier[1];
      return Values{b.apply(Mul, {earlier[0], later[0]}), b.apply(isOdd ? Sub : op, {carried, later[1]})};
    })[1]});
    checkRewrites(graph, seed, {.avoidsLoops = seed % 4 == 0});
    EXPECT_EQ(has(rollScanTrees(graph, {}), Op::Pad), oddStep >= 0);
  }
}

/// The comparator of `jnp.sort`, or with `isDescending` its opposite.
Region totalOrder(DType type, bool isDescending) {
  Builder b;
  Values keys{b.parameter({type, {}}), b.parameter({type, {}})};
  for (Value &key : keys) {
    if (!isFloat(type))
      continue;
    Value zero = b.scalar(type, 0), plain = b.apply(Select, {b.apply(Eq, {key, zero}), zero, key});
    Value bits = b.bitcast(b.apply(Select, {b.apply(Ne, {key, key}), b.scalar(type, NAN), plain}), DType::S32);
    key = b.apply(Select, {b.apply(Lt, {bits, b.scalar(DType::S32, 0)}),
                           b.apply(Xor, {bits, b.scalar(DType::S32, INT32_MAX)}), bits});
  }
  return b.finishRegion({b.apply(isDescending ? Gt : Lt, keys)});
}

TEST(Transforms, NetworksFindEveryOrderStatistic) {
  for (int64_t length : {2, 3, 5, 8, 9, 13, 25, 32}) {
    Shape shape{length % 3 == 0 ? DType::U8 : DType::F32, {4096, length}};
    Builder b;
    Value sorted =
        b.add(Op::Sort, {b.parameter(shape)}, {shape}, Dims{1}, {totalOrder(shape.type, length % 2 == 0)})[0];
    Values positions;
    for (int64_t k = 0; k < length; ++k)
      positions.push_back(b.sliceDim(sorted, 1, k, k + 1));
    Graph graph = b.finish(positions), prepared = prepareForPlanning(graph, {});
    std::vector<Tensor> arguments = randomArguments(graph, length);
    for (auto [k, special] : llvm::enumerate(std::array{NAN, -NAN, INFINITY, -INFINITY, 0.0F, -0.0F}))
      for (int64_t i = int64_t(k); isFloat(shape.type) && i < shape.elements(); i += 41 + 6 * int64_t(k))
        arguments[0].as<float>()[i] = special;
    EXPECT_FALSE(has(prepared, Op::Sort)) << length;
    EXPECT_EQ(mismatch(interpret(prepared, arguments), interpret(graph, arguments)), "") << length;
  }
}

TEST(Transforms, ARunningMaximumTreatsInfinitiesAlike) {
  constexpr int64_t kRows = 5, kLength = 16384 + 77;
  for (bool isGuarded : {false, true}) {
    Builder b;
    Shape scores{DType::F64, {kRows, kLength}};
    Value x = b.dot(b.parameter({scores.type, {kRows, 5}}), b.parameter({scores.type, {kLength, 5}}), {{0, 2}, {1, 2}},
                    2, scores.type);
    x = b.apply(Add, {x, b.parameter(scores)});
    Value shift = b.reduce(x, {1}, Max);
    if (isGuarded)
      shift = b.apply(Select, {b.apply(IsFinite, {shift}), shift, b.scalar(scores.type, 0)});
    Value e = b.apply(Exp, {b.apply(Sub, {x, b.broadcast(shift, scores.dims, {0})})});
    Value weighted = b.dot(b.parameter({scores.type, {2, kLength}}), e, {{0, 2}, {1, 2}}, 2, scores.type);
    Graph graph = b.finish({shift, b.reduce(e, {1}, Add), weighted});

    // Rows: a masked start and then very low scores; all masked; one infinity; one NaN; and a maximum that keeps
    // rising.
    std::vector<Tensor> arguments = randomArguments(graph, 1);
    auto *bias = arguments[2].as<double>();
    for (int64_t k = 0; k < kLength; ++k) {
      bias[k] = k < 3000 ? -double(INFINITY) : -5000;
      bias[kLength + k] = -double(INFINITY);
      bias[4 * kLength + k] = double(k) / 1000;
    }
    bias[2 * kLength + 5000] = INFINITY;
    bias[3 * kLength + 5000] = NAN;
    std::optional<Graph> streamed = withOnlineSoftmax(prepareForPlanning(graph, {}));
    ASSERT_TRUE(streamed);
    EXPECT_EQ(mismatch(interpret(*streamed, arguments), interpret(graph, arguments)), "") << isGuarded;
  }
}

} // namespace
} // namespace snug
