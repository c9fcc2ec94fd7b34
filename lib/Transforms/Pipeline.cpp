//===- Pipeline.cpp - The rewrites that come before planning, in order ----===//

#include "snug/Transforms/Pipeline.h"

#include "Expand/FirstNan.h"
#include "Rewriting.h"
#include "snug/Transforms/Checkpoint.h"
#include "snug/Transforms/Passes.h"
#include "snug/Transforms/OnlineSoftmax.h"

namespace snug {
namespace {

Graph expand(const Graph &graph, const TransformOptions &options) {
  return preferFirstNan(expandCompounds(expandComplex(formScans(graph), options)));
}

} // namespace

Graph reshapeUnitBroadcasts(Graph graph) {
  return rewriteNodes(std::move(graph), Op::Broadcast, [](Builder &builder, const Node &node) -> Values {
    if (!llvm::is_sorted(node.dims()) || node.shape().elements() != builder.shapeOf(node.operands[0]).elements())
      return {};
    Value x = node.operands[0];
    return {builder.reshape(builder[x].op == Op::Reshape ? builder[x].operands[0] : x, node.shape().dims)};
  });
}

Graph prepareForPlanning(const Graph &graph, const TransformOptions &options) {
  // Shrinking asks who else reads a value, so repeats are merged first.
  Graph result = shrink(simplify(expand(rollScanTrees(graph, options), options)), options);
  result = moveIntoLoops(std::move(result), options);
  // This hides the dots and products that the rules above look for.
  result = unrollShortDims(std::move(result), options);
  return reshapeUnitBroadcasts(std::move(result));
}

ArrayRef<NamedPass> transformPasses() {
  using Options = const TransformOptions &;
  static constexpr NamedPass passes[] = {
      {"expand", "Expand complex numbers, FFTs and select-and-scatter", expand},
      {"simplify", "Expand, then merge repeats, fold constants and tidy loops",
       [](const Graph &graph, Options options) { return simplify(expand(graph, options)); }},
      {"shrink", "Simplify, then apply the rewrites that compute or store less",
       [](const Graph &graph, Options options) { return shrink(simplify(expand(graph, options)), options); }},
      {"prepare", "Run everything that comes before planning", prepareForPlanning},
      {"running-maximum", "Prepare, then read each long softmax row once",
       [](const Graph &graph, Options options) {
         Graph prepared = prepareForPlanning(graph, options);
         return withOnlineSoftmax(prepared).value_or(prepared);
       }},
      {"checkpoint", "Prepare, then replay loops in the way that recomputes least",
       [](const Graph &graph, Options options) {
         Graph prepared = prepareForPlanning(graph, options);
         return CheckpointedVersions(prepared).next().value_or(prepared);
       }},
  };
  return passes;
}

} // namespace snug
