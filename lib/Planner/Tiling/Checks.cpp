//===- Checks.cpp - Tests of a whole batch that each tile may make for itself -===//

#include "Checks.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

bool onlyFails(const Graph &branch) {
  return !branch.results.empty() && llvm::all_of(branch.results, [&](Value result) {
    return branch[result].op == Op::Opaque && branch[result].as<OpaqueAttrs>().onlyFails;
  });
}

} // namespace

bool onlyDecidesFailure(const Graph &graph, ArrayRef<SmallVector<NodeId, 2>> users, NodeId id) {
  using enum ScalarOp;
  const Node &test = graph[id];
  if (test.op != Op::Reduce || test.shape() != Shape{DType::Pred, {}})
    return false;
  std::optional<ScalarOp> combiner = simpleCombiner(*test.regions[0]);
  if (combiner != Or && combiner != And)
    return false;
  // What one element is enough to make the value.
  bool decisive = combiner == Or;
  while (users[id].size() == 1 && !llvm::is_contained(graph.results, Value{id, 0})) {
    const Node &user = graph[users[id].front()];
    if (user.op == Op::Case)
      return user.operands.front().node == id && llvm::count(user.operands, user.operands.front()) == 1 &&
             user.regions.size() == 2 && onlyFails(*user.regions[decisive]);
    bool isPred = graph[id].shape().type == DType::Pred;
    if (isPred && user.is(Not))
      decisive = !decisive;
    else if (!user.is(Convert) && !(isPred && user.is(decisive ? Or : And)))
      return false;
    id = users[id].front();
  }
  return false;
}

} // namespace snug
