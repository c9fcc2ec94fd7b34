//===- Effects.cpp - Orders effects by tokens -----------------------------===//

#include "snug/Graph/Effects.h"

#include "snug/Graph/Builder.h"

#include <llvm/ADT/DenseMap.h>

namespace snug {
namespace {

class Threader {
public:
  /// The token is parameter `position`, and the last result.
  Graph thread(const Graph &graph, int position) {
    Builder builder;
    Values arguments = addParameters(builder, graph, position, {{DType::Token, {}}});
    Value token{position, 0};
    Values results = inlineThreaded(builder, graph, arguments, token);
    results.push_back(token);
    return builder.finish(results);
  }

private:
  /// Returns the graph's own, having put `extra` before parameter `position`.
  static Values addParameters(Builder &builder, const Graph &graph, int position, ArrayRef<Shape> extra) {
    Values own;
    for (NodeId id = 0; id <= graph.parameterCount; ++id) {
      for (const Shape &shape : id == position ? extra : ArrayRef<Shape>())
        builder.parameter(shape);
      if (id < graph.parameterCount) {
        builder.source = graph[id].source;
        own.push_back(builder.parameter(graph[id].shape()));
      }
    }
    return own;
  }

  Values inlineThreaded(Builder &builder, const Graph &graph, ArrayRef<Value> arguments, Value &token) {
    ValueMap map(graph);
    for (NodeId id = 0; id < graph.parameterCount; ++id)
      map[id] = {arguments[id]};
    for (NodeId id = graph.parameterCount; id < graph.size(); ++id) {
      Node node = graph[id];
      node.operands = map(node.operands);
      builder.source = node.source;
      map[id] = hasLooseEffect(node) ? addThreaded(builder, std::move(node), token) : builder.add(std::move(node));
    }
    return map(graph.results);
  }

  Values addThreaded(Builder &builder, Node node, Value &token) {
    int count = node.resultCount();
    if (node.op == Op::While) {
      addToWhile(builder, node, token);
    } else {
      for (Region &region : node.regions) {
        int position = node.op == Op::For ? 1 + count : region->parameterCount;
        std::pair key(region.get(), position);
        if (!threaded.contains(key)) {
          Region made = std::make_shared<const Graph>(thread(*region, position));
          threaded[key] = std::move(made);
        }
        region = threaded[key];
      }
      node.operands.insert(node.op == Op::For ? node.operands.begin() + count : node.operands.end(), token);
    }
    node.shapes.push_back({DType::Token, {}});
    Values results = builder.add(std::move(node));
    token = results.back();
    results.truncate(count);
    return results;
  }

  /// A condition returns no token. One with effects runs before the loop and after each body, and is carried.
  void addToWhile(Builder &outer, Node &loop, Value &token) {
    Region condition = loop.regions[0], body = loop.regions[1];
    int count = loop.resultCount();
    bool rotates = condition->hasLooseEffects;
    Values added;
    if (rotates) {
      added = inlineThreaded(outer, *condition, loop.operands, token);
      loop.shapes.push_back({DType::Pred, {}});
    }
    added.push_back(token);
    loop.operands.insert(loop.operands.begin() + count, added.begin(), added.end());
    SmallVector<Shape, 2> extra = shapesOf(outer.graph(), added);

    Builder test;
    Values tested = addParameters(test, *condition, count, extra);
    loop.regions[0] = test.finishRegion(rotates ? Values{{count, 0}} : test.inlineGraph(*condition, tested));

    Builder step;
    Values arguments = addParameters(step, *body, count, extra);
    Value inner{count + rotates, 0};
    Values next = inlineThreaded(step, *body, arguments, inner);
    if (rotates) {
      llvm::copy(next, arguments.begin());
      next.append(inlineThreaded(step, *condition, arguments, inner));
    }
    next.push_back(inner);
    loop.regions[1] = step.finishRegion(next);
  }

  llvm::DenseMap<std::pair<const Graph *, int>, Region> threaded;
};

} // namespace

Graph threadEffects(const Graph &graph) {
  return graph.hasLooseEffects ? Threader().thread(graph, graph.parameterCount) : graph;
}

} // namespace snug
