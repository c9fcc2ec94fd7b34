//===- SkipMaskedTrips.cpp - Skips the trips of a loop that a mask removes -===//

#include "snug/Transforms/Masks.h"

#include "MaskBounds.h"
#include "Rewriting.h"
#include "UniformMask.h"
#include "snug/Graph/Folds.h"

#include <cmath>
#include <llvm/ADT/SetVector.h>

namespace snug {
namespace {

/// The tests take a few launches, which a smaller tile would not repay.
constexpr int64_t kFewestMaskedElements = 1024;
/// A skipped trip may keep this share of the work.
constexpr double kMostWorkLeft = 1.0 / 6;
constexpr size_t kMostMasks = 3;
/// In a product, these many multiply-adds take as long as one element of a map.
constexpr double kTermsPerElement = 2;

/// In elements of maps.
double workOf(const Graph &graph) {
  double work = 0;
  for (const Node &node : graph.nodes) {
    if (isSource(node.op) || isReindex(node.op))
      continue;
    if (isControlFlow(node.op) || !isPure(node.op))
      work += node.op == Op::Materialize ? 0 : INFINITY;
    else if (node.op == Op::Dot || node.op == Op::Convolution)
      work += productSizeOf(graph, node).terms() / kTermsPerElement;
    else
      work += double(graph.shapeOf(node.operands[node.op == Op::DynamicUpdateSlice]).elements());
  }
  return work;
}

/// The conditions of large selects, and the masks that become numbers, behind any views.
llvm::SmallSetVector<NodeId, 4> findMasks(const Graph &body) {
  llvm::SmallSetVector<NodeId, 4> masks;
  for (const Node &node : body.nodes) {
    if ((!node.is(ScalarOp::Select) && !node.is(ScalarOp::Convert)) || node.shape().type == DType::Pred ||
        node.shape().elements() < kFewestMaskedElements || body.shapeOf(node.operands[0]).type != DType::Pred)
      continue;
    Value mask = node.operands[0];
    while (body[mask].op == Op::Broadcast || body[mask].op == Op::Reshape || body[mask].op == Op::Transpose)
      mask = body[mask].operands[0];
    if (masks.size() < 2 * kMostMasks && body[mask].resultCount() == 1)
      masks.insert(mask.node);
  }
  return masks;
}

/// Whether the mask moves with the loop's index, across a tile that is short beside all that the loop covers. No tile
/// of whole rows lies outside a triangle.
bool mayBeUniform(const Graph &body, int64_t trips, NodeId mask) {
  std::vector<bool> isNeeded = coneOf(body, {{mask, 0}}), moves(body.size());
  moves[0] = true;
  int64_t step = 0;
  for (NodeId id = body.parameterCount; id <= mask; ++id)
    for (auto [number, operand] : llvm::enumerate(body[id].operands)) {
      moves[id] = moves[id] || moves[operand.node];
      if (isNeeded[id] && body[id].op == Op::DynamicSlice && number > 0 && moves[operand.node])
        step = std::max(step, body[id].shape().dims[number - 1]);
    }
  return moves[mask] && (step == 0 || 2 * (body[mask].shape().elements() / step) <= trips * step);
}

Graph specialise(const Graph &body, UniformMask uniform) {
  Builder b;
  return b.finish(inlineWithUniformMask(b, body, parametersLike(b, body), uniform).results);
}

class Skipper {
public:
  Skipper(const Graph &body, bool strictMath)
      : body(body), strictMath(strictMath), work(workOf(body)), arguments(parametersLike(b, body)) {}

  std::optional<Graph> run(ArrayRef<NodeId> masks) {
    for (NodeId mask : masks)
      for (bool value : {false, true})
        if (std::isfinite(work) && skipped.size() < kMostMasks && trySkipping({mask, value, !strictMath}))
          break;
    if (skipped.empty())
      return std::nullopt;
    // A trip that one mask removes is skipped, whatever the others are.
    SmallVector<Region> branches;
    Value index = b.scalar(DType::S32, -1);
    if (unmasked)
      skipped.push_back(std::move(*unmasked));
    for (const Branch &branch : skipped)
      branches.push_back(branch.region);
    for (size_t number = skipped.size(); number-- > 0;)
      index = b.apply(ScalarOp::Select, {skipped[number].isTaken, b.scalar(DType::S32, double(number)), index});
    branches.push_back(std::make_shared<const Graph>(body));
    Values operands{index};
    llvm::append_range(operands, arguments);
    return b.finish(b.add(Op::Case, operands, shapesOf(body, body.results), {}, branches));
  }

private:
  struct Branch {
    Value isTaken;
    Region region;
  };

  bool trySkipping(UniformMask uniform) {
    Graph rest = specialise(body, uniform);
    if (workOf(rest) > kMostWorkLeft * work)
      return false;
    b.source = body[uniform.mask].source;
    Value mask = inlineCone(b, body, {{uniform.mask, 0}}, [&](int number) { return arguments[number]; }).front();
    std::optional<MaskVerdict> verdict = boundMask(b, mask, tileElements());
    if (!verdict)
      return false;
    Value isTaken = uniform.value ? verdict->isAllTrue : verdict->isAllFalse;
    for (Value assumption : inlineWithUniformMask(b, body, arguments, uniform).assumptions)
      isTaken = b.apply(ScalarOp::And, {isTaken, assumption});
    // An assumption that takes a product to test would cost what it saves.
    if (workOf(withoutDeadNodes(finishInPlace(b, {isTaken}))) > kMostWorkLeft * work)
      return false;
    skipped.push_back({isTaken, std::make_shared<const Graph>(std::move(rest))});
    if (!unmasked)
      unmasked = {uniform.value ? verdict->isAllFalse : verdict->isAllTrue,
                  std::make_shared<const Graph>(specialise(body, {uniform.mask, !uniform.value}))};
    return true;
  }

  int64_t tileElements() const {
    int64_t most = 0;
    for (const Node &node : body.nodes)
      if (node.op == Op::Elementwise)
        most = std::max(most, node.shape().elements());
    return most;
  }

  const Graph &body;
  bool strictMath;
  double work;
  Builder b;
  Values arguments;
  SmallVector<Branch> skipped;
  std::optional<Branch> unmasked;
};

} // namespace

std::optional<Graph> withMaskedTripsSkipped(const Graph &body, int64_t trips, bool strictMath) {
  // Each layer of a halo has a mask, which removes only its edges.
  if (llvm::any_of(body.nodes, [](const Node &node) { return node.op == Op::Convolution; }))
    return std::nullopt;
  llvm::SmallSetVector<NodeId, 4> masks = findMasks(body);
  masks.remove_if([&](NodeId mask) { return !mayBeUniform(body, trips, mask); });
  return masks.empty() ? std::nullopt : Skipper(body, strictMath).run(masks.getArrayRef());
}

} // namespace snug
