//===- BodyBuilder.cpp - Builds a chain's body, and knows when each value is ready -===//

#include "BodyBuilder.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

Values BodyBuilder::add(Node node) {
  auto isSame = [&](const Node &old) {
    return old.op == node.op && old.operands == node.operands && old.shapes == node.shapes &&
           *old.attributes == *node.attributes;
  };
  const std::vector<Node> &nodes = graph().nodes;
  if (auto old = node.op == Op::Parameter ? nodes.end() : llvm::find_if(nodes, isSame); old != nodes.end())
    return {{NodeId(old - nodes.begin()), 0}};
  Facts own;
  for (Value operand : node.operands)
    own = {own.varies || varies(operand), std::max(own.ready, readyAt(operand))};
  facts.push_back(own);
  return Builder::add(std::move(node));
}

Value BodyBuilder::parameter(DType type, bool varies, int64_t ready) {
  Value value = Builder::parameter({type, {}});
  facts.back() = {varies, ready};
  return value;
}

bool BodyBuilder::is(Value value, double number) const {
  const Node &node = (*this)[value];
  return node.op == Op::Constant && node.as<Tensor>().numberAt(0) == number;
}

} // namespace snug
