//===- PartialSums.cpp - Values that are sums over the tiles of a batch ---===//

#include "PartialSums.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Each pass follows sums through one more carry, and a gradient needs two.
constexpr int kMostPasses = 4;

class SumFinder {
public:
  SumFinder(const Node &loop, const llvm::DenseMap<NodeId, Factor> &factors)
      : body(*loop.regions.back()), firstCarry(loop.op == Op::For), factors(factors) {}

  std::optional<SmallVector<bool, 0>> run() {
    for (int pass = 0; pass < kMostPasses; ++pass) {
      size_t known = sums.size();
      bool isLinear = true;
      for (NodeId id = body.parameterCount; id < body.size(); ++id)
        isLinear &= visit(id);
      SmallVector<bool, 0> summed;
      for (auto [carry, result] : llvm::enumerate(body.results)) {
        Value parameter{NodeId(carry) + firstCarry, 0};
        if (sums.contains(result))
          sums.insert(parameter);
        summed.push_back(sums.contains(parameter));
        isLinear &= !summed.back() || isTerm(result);
      }
      if (sums.size() == known)
        return isLinear ? std::optional(summed) : std::nullopt;
    }
    return std::nullopt;
  }

private:
  bool isTerm(Value value) const { return sums.contains(value) || addsNothing(body, value); }
  bool areTerms(ArrayRef<Value> values) const {
    return llvm::all_of(values, [&](Value value) { return isTerm(value); });
  }
  int countSums(ArrayRef<Value> values) const {
    return int(llvm::count_if(values, [&](Value value) { return sums.contains(value); }));
  }
  static bool adds(const Node &node) { return simpleCombiner(*node.regions[0]) == ScalarOp::Add; }

  bool isLinearOperation(const Node &node) const {
    ArrayRef<Value> operands = node.operands;
    switch (node.op) {
    case Op::Materialize:
    case Op::Reshape:
    case Op::Transpose:
    case Op::Broadcast:
    case Op::Slice:
    case Op::Reverse:
    case Op::Pad:
    case Op::Concatenate:
      return areTerms(operands);
    case Op::DynamicSlice:
      return countSums(operands.drop_front()) == 0;
    case Op::DynamicUpdateSlice:
      return areTerms(operands.take_front(2)) && countSums(operands.drop_front(2)) == 0;
    case Op::Reduce:
      return adds(node) && areTerms(operands);
    case Op::Elementwise:
      break;
    default:
      return false;
    }
    if (node.is(ScalarOp::Mul) || node.is(ScalarOp::Fma))
      return countSums(operands.take_front(2)) == 1 && areTerms(operands.drop_front(2));
    if (node.is(ScalarOp::Div))
      return countSums(operands.drop_front()) == 0;
    // A sum of integers wraps, and its parts would wrap elsewhere.
    if (node.is(ScalarOp::Convert))
      return isFloat(body.shapeOf(operands[0]).type);
    return (node.is(ScalarOp::Add) || node.is(ScalarOp::Sub) || node.is(ScalarOp::Neg)) && areTerms(operands);
  }

  /// Marks the node's results, and says whether it treats sums linearly.
  bool visit(NodeId id) {
    const Node &node = body[id];
    ArrayRef<Value> operands = node.operands;
    auto known = factors.find(id);
    if (known == factors.end()) {
      if (countSums(operands) == 0)
        return true;
      sums.insert({id, 0});
      return isFloat(node.shape().type) && isLinearOperation(node);
    }
    const Factor &factor = known->second;
    if (factor.kind == Factor::Kind::Reduced) {
      sums.insert({id, 0});
      if (node.op == Op::Scatter)
        return adds(node) && isTerm(operands[0]) && countSums(operands.drop_front()) == 0;
      return countSums(operands) == 0 && (node.op != Op::Reduce || (adds(node) && addsNothing(body, operands[1])));
    }
    bool isLinear = true;
    for (auto [number, operand] : llvm::enumerate(operands)) {
      if (factor.isSummed(int(number)))
        sums.insert({id, int(number)});
      isLinear &= factor.isSummed(int(number)) ? isTerm(operand) : !sums.contains(operand);
    }
    return isLinear;
  }

  const Graph &body;
  const NodeId firstCarry;
  const llvm::DenseMap<NodeId, Factor> &factors;
  llvm::DenseSet<Value> sums;
};

} // namespace

bool addsNothing(const Graph &graph, Value value) {
  while (graph[value].op == Op::Broadcast || graph[value].op == Op::Reshape)
    value = graph[value].operands[0];
  const Node &node = graph[value];
  return node.op == Op::Undefined ||
         (node.op == Op::Constant && node.shape().elements() == 1 && node.as<Tensor>().bitsAt(0) == 0);
}

std::optional<SmallVector<bool, 0>> findSummedCarries(const Node &loop, const llvm::DenseMap<NodeId, Factor> &factors) {
  std::optional<SmallVector<bool, 0>> summed = SumFinder(loop, factors).run();
  if (summed && loop.op == Op::While) {
    std::vector<bool> isTested = coneOf(*loop.regions[0], loop.regions[0]->results);
    for (auto [carry, isSummed] : llvm::enumerate(*summed))
      if (isSummed && isTested[carry])
        return std::nullopt;
  }
  return summed;
}

} // namespace snug
