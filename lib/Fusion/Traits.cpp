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
/// A pinned one cannot run its vectors along its terms.
constexpr float kGatheredCost = 4;
/// A loop widens its factors again for each few terms.
constexpr float kWideningProductCost = 2;
/// Two comparisons of the index, and a select.
constexpr float kChoiceCost = 3;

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
  } else if (isProduct && (isFloat(node.shape().type) || isSummedInWords(node))) {
    ProductSize size = productSizeOf(graph, node);
    int64_t side = std::min(size.rows, size.columns);
    traits.isContraction =
        node.rounding == Rounding::Free ? side > kUnrolledExtent : node.rounding == Rounding::MicroKernel && side > 1;
    if (node.op == Op::Convolution && !traits.isContraction && size.batch == 1)
      traits.ownCost = kNarrowConvolutionCost * (node.rounding == Rounding::Free ? 1 : kGatheredCost);
    else if (!traits.isContraction && side > 1 && byteWidth(graph.shapeOf(node.operands[0]).type) < 4)
      traits.ownCost = kWideningProductCost;
  }
}

/// Beyond reading its operands, for one element.
float costOfMap(const Graph &graph, const Node &node) {
  if (isReindex(node.op) || isSource(node.op))
    return 0;
  if (node.op == Op::Elementwise)
    return float(costOf(node.as<ScalarOp>(), graph.shapeOf(node.operands.back()).type));
  if (node.op == Op::Concatenate)
    return node.shape().dims[node.dim()] <= kUnrolledExtent ? 0 : 2 * float(node.operands.size());
  return node.op == Op::Gather ? costOfGather(node) : kChoiceCost;
}

Traits classify(const Graph &graph, const Node &node, bool broadcasts) {
  if (node.op == Op::Reshape || node.op == Op::Barrier || node.op == Op::Materialize)
    return {.role = Role::Rename};
  if (isMap(node.op) || node.op == Op::Iota || (node.op == Op::Constant && node.shape().elements() == 1))
    return {.role = Role::Map, .ownCost = costOfMap(graph, node)};
  if (isSource(node.op) || (node.op == Op::Opaque && node.as<OpaqueAttrs>().isConstant))
    return {.role = Role::Leaf};
  if (node.op == Op::DynamicUpdateSlice)
    return rewritesMost(graph, node) ? Traits{.role = Role::Map, .ownCost = kChoiceCost} : Traits{.role = Role::Update};
  if (node.op == Op::Scatter)
    return {.role = Role::Update, .ownCost = 2 + costOfGather(node)};
  Traits traits{.role = Role::Whole};
  if (isFold(node.op))
    classifyFold(graph, node, broadcasts, traits);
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
    bool isInCone = graph[operand].op != Op::Barrier && graph[operand].op != Op::Materialize &&
                    nodes[storageOf(operand).node].role == Role::Map;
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
