//===- BlockedScans.cpp - Lets tiles run along a long scan ----------------===//
//
//   y = cumsum(x)       =>      totals = sum(x[block], within it)
//                               y[block] = cumsum(x[block]) + sum(totals[:block])
//
// Blocks then depend on each other only through their totals, so x can be made twice,
// tile by tile, and y need never be whole.
//
//===----------------------------------------------------------------------===//

#include "Rewriting.h"
#include "snug/Graph/DimMap.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Transforms/Passes.h"

#include <cmath>

namespace snug {
namespace {

constexpr int64_t kShortestLine = 4096, kLeastBytes = kMiB;
constexpr int64_t kShortestBlock = 64, kFewestBlocks = 16;
constexpr int kMostMapsPassed = 8;

/// The rows of the array that was flattened into the line, or else a divisor near its square root.
int64_t blockLength(const Graph &graph, Value x, int64_t dim) {
  int64_t length = graph.shapeOf(x).dims[dim], root = int64_t(std::sqrt(double(length)));
  for (int maps = 0; maps < kMostMapsPassed && graph[x].op == Op::Elementwise; ++maps)
    x = graph[x].operands[0];
  if (graph[x].op == Op::Reshape) {
    const Dims &from = graph.shapeOf(graph[x].operands[0]).dims;
    for (const ReshapeGroup &group : reshapeGroups(from, graph.shapeOf(x).dims))
      if (group.to == Dims{dim}) {
        int64_t blocks = 1;
        for (int64_t d : group.from)
          blocks *= blocks < kFewestBlocks ? from[d] : 1;
        if (length / blocks >= kShortestBlock)
          return length / blocks;
      }
  }
  root = std::min(root, kShortestLine);
  for (int64_t block = root; block >= kShortestBlock; --block)
    if (length % block == 0)
      return block;
  return root;
}

Values scanInBlocks(Builder &b, const Node &node) {
  auto [dim, reverse] = node.as<ScanAttrs>();
  const Shape &shape = node.shape();
  std::optional<ScalarOp> op = simpleCombiner(*node.regions[0]);
  // A block's product could overflow where no running one does.
  if (!op || (op == ScalarOp::Mul && isFloat(shape.type)) || node.rounding != Rounding::Free ||
      shape.dims[dim] < kShortestLine || shape.bytes() < kLeastBytes)
    return {};
  DType wide = (*node.regions[0])[0].shape().type;
  int64_t length = shape.dims[dim], block = blockLength(b.graph(), node.operands[0], dim),
          blocks = ceilDiv(length, block);
  Value identity = b.constant(identityOf(*op, wide));
  auto padded = [&](Value x, int64_t before, int64_t after) {
    Dims none(shape.rank()), low = none, high = none;
    std::tie(low[dim], high[dim]) = std::pair(before, after);
    return before + after == 0 ? x : b.pad(x, identity, low, high, none);
  };
  auto scan = [&](Value x, int64_t along) {
    return b.add(Op::Scan, {x}, {Shape(b.shapeOf(x))}, ScanAttrs{along, reverse}, node.regions)[0];
  };

  Dims flat = shape.dims, cut = shape.dims;
  flat[dim] = blocks * block;
  cut[dim] = blocks;
  cut.insert(cut.begin() + dim + 1, block);
  Value x = b.reshape(padded(b.convert(node.operands[0], wide), 0, flat[dim] - length), cut);
  Value running = scan(b.reduce(x, {dim + 1}, *op), dim);
  Value earlier = padded(b.sliceDim(running, dim, reverse, blocks - !reverse), !reverse, reverse);
  Value y = b.apply(*op, {b.broadcast(earlier, cut, otherDims(shape.rank() + 1, {dim + 1})), scan(x, dim + 1)});
  return {b.sliceDim(b.reshape(b.convert(y, shape.type), flat), dim, 0, length)};
}

} // namespace

std::optional<Graph> withScansInBlocks(const Graph &graph) {
  bool changed = false;
  Graph blocked = rewriteNodes(graph, Op::Scan, [&](Builder &b, const Node &node) {
    Values results = scanInBlocks(b, node);
    changed |= !results.empty();
    return results;
  });
  return changed ? std::optional(reshapeUnitBroadcasts(simplify(std::move(blocked)))) : std::nullopt;
}

} // namespace snug
