//===- FirstNan.cpp - Makes an argmax find the first NaN in any order -----===//

#include "FirstNan.h"

#include "Rewriting.h"

namespace snug {
namespace {

using enum ScalarOp;

/// The parameters of the combiner.
constexpr Value kLeft{0, 0}, kLeftIndex{1, 0}, kRight{2, 0}, kRightIndex{3, 0};

/// The test for a NaN on the left that, alone, makes `choice` keep `left` rather than `right`; else -1.
NodeId nanTestOf(const Graph &combiner, Value choice, Value left, Value right) {
  const Node &select = combiner[choice];
  if (!select.is(Select) || select.operands[1] != left || select.operands[2] != right)
    return -1;
  std::vector<bool> suffices(combiner.size());
  suffices[select.operands[0].node] = true;
  for (NodeId id = combiner.size(); id-- > 0;) {
    const Node &node = combiner[id];
    if (suffices[id] && node.is(Ne) && node.operands[0] == kLeft && node.operands[1] == kLeft)
      return id;
    if (suffices[id] && node.is(Or))
      suffices[node.operands[0].node] = suffices[node.operands[1].node] = true;
  }
  return -1;
}

Region withOrderedNans(const Graph &combiner, NodeId nanTest) {
  Builder builder;
  ValueMap map(combiner);
  for (NodeId id = 0; id < combiner.size(); ++id) {
    map[id] = builder.clone(combiner[id], map(combiner[id].operands));
    if (id != nanTest)
      continue;
    Value isNumber = builder.apply(Eq, {map(kRight), map(kRight)});
    Value isEarlier = builder.apply(Lt, {map(kLeftIndex), map(kRightIndex)});
    map[id] = {builder.apply(And, {map[id][0], builder.apply(Or, {isNumber, isEarlier})})};
  }
  return builder.finishRegion(map(combiner.results));
}

} // namespace

Graph preferFirstNan(Graph graph) {
  return rewriteNodes(std::move(graph), Op::Reduce, [](Builder &builder, const Node &node) -> Values {
    if (node.resultCount() != 2 || !isFloat(node.shapes[0].type) || !isInteger(node.shapes[1].type))
      return {};
    const Graph &combiner = *node.regions[0];
    NodeId nanTest = nanTestOf(combiner, combiner.results[1], kLeftIndex, kRightIndex);
    if (nanTest < 0 || nanTest != nanTestOf(combiner, combiner.results[0], kLeft, kRight))
      return {};
    Node ordered = node;
    ordered.regions = {withOrderedNans(combiner, nanTest)};
    return builder.add(std::move(ordered));
  });
}

} // namespace snug
