//===- InnerLoops.cpp - Writes out short loops of maps inside other loops -===//
//
// On a GPU each step of a loop passes through global memory and a barrier, however
// small its arrays. The five rounds of a random-number generator are forty such
// steps, most of them copies that rotate its keys. Written out, they are one map.
//
//===----------------------------------------------------------------------===//

#include "Loops/Loops.h"
#include "Rewriting.h"
#include "snug/Transforms/Passes.h"

namespace snug {
namespace {

/// For one loop, and for the module: past that, loops stay rolled so that the compile stays quick.
constexpr int64_t kMostTrips = 8, kMostNodes = 512, kMostNodesInAll = 16384;

Values writeOut(Builder &b, Loop loop, int64_t &nodesLeft) {
  int64_t nodes = loop.trips() * loop.body().size();
  if (loop.trips() > kMostTrips || nodes > std::min(kMostNodes, nodesLeft) ||
      !llvm::all_of(loop.body().nodes, [](const Node &node) { return isSource(node.op) || isMap(node.op); }))
    return {};
  nodesLeft -= nodes;
  return unrolled(b, loop, loop.trips());
}

} // namespace

Graph unrollInnerLoops(Graph graph) {
  int64_t nodesLeft = kMostNodesInAll;
  graph = rewriteNodes(std::move(graph), {Op::For, Op::While}, [&](Builder &outside, Node outer) {
    Region &body = outer.regions.back();
    body = std::make_shared<const Graph>(
        rewriteNodes(*body, Op::For, [&](Builder &b, const Node &inner) { return writeOut(b, {inner}, nodesLeft); }));
    return outside.add(std::move(outer));
  });
  return nodesLeft < kMostNodesInAll ? simplify(std::move(graph)) : graph;
}

} // namespace snug
