//===- Traits.cpp - How each node can take part in a kernel ---------------===//

#include "snug/Fusion/Traits.h"

#include "snug/Kernel/Expr.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Folds up to these lengths are written out term by term. The longer limit is for those whose terms lie in vectors
/// of their own: elsewhere they would be gathered.
constexpr int64_t kShortFold = 4, kShortProduct = 8, kShortStridedFold = 32, kShortWindow = 9;
constexpr int kLargestCountedCone = 1000;
constexpr size_t kInputsTracked = 4;
/// With too few features for a micro-kernel, a term is loaded for each multiply-add, and vectors are summed across.
constexpr float kNarrowConvolutionCost = 8;

float costOfRegion(const Graph &region) {
  float cost = 0;
  for (const Node &node : region.nodes)
    if (node.op == Op::Elementwise)
      cost += float(costOf(node.as<ScalarOp>(), node.shape().type));
  return cost;
}

/// Rewriting most of an array costs no more than copying it, and frees the update to read any of the old elements.
bool rewritesMost(const Graph &graph, const Node &node) {
  auto isConstant = [&](Value start) { return graph[start].op == Op::Constant; };
  return llvm::all_of(ArrayRef(node.operands).drop_front(2), isConstant) &&
         2 * graph.shapeOf(node.operands[1]).elements() > node.shape().elements();
}

float costOfGather(const Node &node) {
  const auto &attrs = node.as<IndexingAttrs>();
  bool readsRows = !attrs.windowDims.empty() && attrs.windowDims.back() == node.shape().rank() - 1 &&
                   !llvm::is_contained(attrs.indexDims, attrs.windowDims.back());
  return readsRows ? 2 : 16;
}

void classifyFold(const Graph &graph, const Node &node, bool broadcasts, Traits &traits) {
  int64_t count = foldedCount(graph, node), limit = kShortWindow;
  bool isProduct = node.op == Op::Dot || node.op == Op::Convolution;
  if (isProduct) {
    limit = kShortProduct;
  } else if (node.op == Op::Reduce) {
    bool foldsLast = llvm::is_contained(node.dims(), graph.shapeOf(node.operands[0]).rank() - 1);
    limit = foldsLast && broadcasts && node.shape().elements() >= kShortStridedFold ? kShortStridedFold : kShortFold;
  }
  traits.role = count <= limit ? Role::Map : Role::Fold;
  traits.ownCost = isProduct ? 1 : costOfRegion(*node.regions[0]);
  if (traits.role == Role::Map) {
    traits.ownCost *= float(count);
  } else if (isProduct && isFloat(node.shape().type)) {
    ProductSize size = productSizeOf(graph, node);
    int64_t side = std::min(size.rows, size.columns);
    traits.isContraction =
        node.rounding == Rounding::Free ? side > kUnrolledExtent : node.rounding == Rounding::MicroKernel && side > 1;
    if (node.op == Op::Convolution && !traits.isContraction && size.batch == 1)
      traits.ownCost = kNarrowConvolutionCost;
  }
}

Traits classify(const Graph &graph, const Node &node, bool broadcasts) {
  Traits traits{.role = Role::Map};
  switch (node.op) {
  case Op::Constant:
    traits.role = node.shape().elements() == 1 ? Role::Map : Role::Leaf;
    break;
  case Op::Parameter:
  case Op::Undefined:
    traits.role = Role::Leaf;
    break;
  case Op::Reshape:
  case Op::Barrier:
    traits.role = Role::Rename;
    break;
  case Op::Broadcast:
  case Op::Transpose:
  case Op::Slice:
  case Op::Reverse:
  case Op::DynamicSlice:
  case Op::UnclampedSlice:
  case Op::Iota:
    break;
  case Op::Elementwise:
    traits.ownCost = float(costOf(node.as<ScalarOp>(), graph.shapeOf(node.operands.back()).type));
    break;
  case Op::Pad:
    traits.ownCost = 3;
    break;
  case Op::Concatenate:
    traits.ownCost = node.shape().dims[node.dim()] <= kUnrolledExtent ? 0 : 2 * float(node.operands.size());
    break;
  case Op::Gather:
    traits.ownCost = costOfGather(node);
    break;
  case Op::Reduce:
  case Op::ReduceWindow:
  case Op::Dot:
  case Op::Convolution:
    classifyFold(graph, node, broadcasts, traits);
    break;
  case Op::DynamicUpdateSlice:
    traits = rewritesMost(graph, node) ? Traits{.role = Role::Map, .ownCost = 3} : Traits{.role = Role::Update};
    break;
  case Op::Scatter:
    traits = {.role = Role::Update, .ownCost = 2 + costOfGather(node)};
    break;
  case Op::Opaque:
    traits.role = node.as<OpaqueAttrs>().isConstant ? Role::Leaf : Role::Whole;
    break;
  case Op::Scan:
  case Op::SelectAndScatter:
  case Op::Sort:
  case Op::Fft:
  case Op::PlanarFft:
  case Op::TriangularSolve:
  case Op::Cholesky:
  case Op::Lapack:
  case Op::While:
  case Op::For:
  case Op::Case:
  case Op::Call:
    traits.role = Role::Whole;
    break;
  }
  return traits;
}

} // namespace

void GraphTraits::gatherCone(const Graph &graph, NodeId id, ArrayRef<int> userCounts) {
  const Node &node = graph[id];
  Traits &traits = nodes[id];
  auto repeats = float(traits.role == Role::Map && isFold(node.op) ? foldedCount(graph, node) : 1);
  float size = 1;
  int64_t untracked = 0;
  traits.coneCost = traits.ownCost;
  SmallVector<Value, 8> inputs;
  for (Value operand : node.operands) {
    bool isInCone = graph[operand].op != Op::Barrier && nodes[storageOf(operand).node].role == Role::Map;
    operand = storageOf(operand);
    const Traits &inner = nodes[operand.node];
    if (graph.shapeOf(operand).elements() > 1)
      traits.coneCost += repeats * (isInCone ? inner.coneCost / float(userCounts[operand.node]) : 0.5F);
    if (!isInCone) {
      inputs.push_back(operand);
      continue;
    }
    size += repeats * float(inner.coneSize);
    llvm::append_range(inputs, inner.inputs);
    int64_t rest = inner.inputBytes;
    for (Value input : inner.inputs)
      rest -= graph.shapeOf(input).bytes();
    untracked = std::max(untracked, rest);
  }
  traits.coneSize = node.op == Op::Constant ? 0 : int(std::min(size, float(kLargestCountedCone)));

  auto bytesOf = [&](Value value) { return graph.shapeOf(value).bytes(); };
  llvm::sort(inputs, [&](Value a, Value b) { return std::pair(bytesOf(a), a) > std::pair(bytesOf(b), b); });
  inputs.erase(llvm::unique(inputs), inputs.end());
  traits.inputBytes = untracked;
  for (Value input : inputs)
    traits.inputBytes = std::min(traits.inputBytes + bytesOf(input), INT64_MAX / 4);
  traits.inputs.assign(inputs.begin(), inputs.begin() + std::min(inputs.size(), kInputsTracked));
}

GraphTraits::GraphTraits(const Graph &graph) : lastUser(graph.size(), -1), firstRenamed(graph.size()) {
  nodes.reserve(graph.size());
  std::vector<int> userCounts(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node &node = graph[id];
    bool broadcasts = node.op == Op::Broadcast && graph.shapeOf(node.operands[0]).elements() > 1;
    for (Value operand : node.operands) {
      broadcasts |= nodes[operand.node].broadcasts;
      lastUser[storageOf(operand).node] = id;
      userCounts[storageOf(operand).node] += node.op != Op::Reshape;
    }
    Traits &traits = nodes.emplace_back(classify(graph, node, broadcasts));
    traits.broadcasts = broadcasts && !isFold(node.op) && (traits.role == Role::Map || node.op == Op::Reshape);
    firstRenamed[id] = int(renamed.size());
    if (traits.role == Role::Rename)
      for (Value operand : node.operands)
        renamed.push_back(storageOf(operand));
  }
  for (Value result : graph.results)
    lastUser[storageOf(result).node] = graph.size();
  for (NodeId id = 0; id < graph.size(); ++id)
    if (nodes[id].role == Role::Map || nodes[id].role == Role::Fold)
      gatherCone(graph, id, userCounts);
}

} // namespace snug
