//===- Effects.h - Operations that must run once each, and in order -------===//
//
// As imported, effects are *loose*: they happen in the order of their nodes, and
// are never dead. Before any rewrite, `threadEffects` makes that order data flow:
//
//   %2 = token[] parameter()
//   %3 = token[] opaque(%0, %2) "custom call 'print'" effect
//   %4 = f32[8] token[] for(%1, %3) trips=5 workers=1 {...}
//   return %4#0, %4#1
//
// A graph with effects takes one token and returns one. The verifier requires that
// each token is read exactly once, and that a loop carries its own. So a pass that
// dropped, repeated or reordered an effect would make a graph that does not verify.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Graph/Graph.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {

inline bool isToken(const Shape &shape) { return shape.type == DType::Token; }

/// Whether a token passes through it. No pass may copy such a node, or move it into a loop.
inline bool hasEffect(const Node &node) { return node.op != Op::Parameter && llvm::any_of(node.shapes, isToken); }

/// Nothing is known of what an opaque call costs, or of whether it gives the same twice.
inline bool runsOnce(const Node &node) { return node.op == Op::Opaque || hasEffect(node); }

inline bool hasLooseEffect(const Node &node) {
  if (node.op == Op::Opaque)
    return node.as<OpaqueAttrs>().hasEffect && !hasEffect(node);
  return llvm::any_of(node.regions, [](const Region &region) { return region->hasLooseEffects; });
}

/// Adds a last parameter and a last result to each graph that has loose effects.
Graph threadEffects(const Graph &graph);

} // namespace snug
