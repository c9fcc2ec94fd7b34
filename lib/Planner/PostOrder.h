//===- PostOrder.h - Visits what a node needs before the node -------------===//

#pragma once

#include "snug/Graph/Graph.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

/// A depth-first walk with a stack of its own. Over all calls, each item is finished once.
class PostOrder {
public:
  explicit PostOrder(size_t items) : states(items, State::New) {}

  /// `needs(item, push)` pushes what must be finished first.
  void visit(int root, llvm::function_ref<void(int, llvm::function_ref<void(int)>)> needs,
             llvm::function_ref<void(int)> finish) {
    for (stack.push_back(root); !stack.empty();) {
      int item = stack.back();
      if (states[item] == State::New) {
        states[item] = State::Open;
        size_t first = stack.size();
        needs(item, [&](int needed) {
          if (states[needed] == State::New)
            stack.push_back(needed);
        });
        std::reverse(stack.begin() + first, stack.end());
        continue;
      }
      stack.pop_back();
      if (std::exchange(states[item], State::Finished) == State::Open)
        finish(item);
    }
  }

  /// The same, along a graph's operands.
  void visit(const Graph &graph, NodeId root, llvm::function_ref<void(int)> finish) {
    auto operands = [&](int id, llvm::function_ref<void(int)> push) {
      for (Value operand : graph[id].operands)
        push(operand.node);
    };
    visit(root, operands, finish);
  }

private:
  enum class State : uint8_t { New, Open, Finished };
  std::vector<State> states;
  std::vector<int> stack;
};

} // namespace snug
