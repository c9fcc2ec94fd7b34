//===- Pipeline.cpp - The rewrites that come before planning, in order ----===//

#include "snug/Transforms/Pipeline.h"

#include "Expand/FirstNan.h"
#include "Rewriting.h"
#include "snug/Graph/Effects.h"
#include "snug/Graph/Verify.h"
#include "snug/Transforms/Passes.h"

namespace snug {

Graph expand(const Graph &graph, const TransformOptions &options) {
  Graph real = expandComplex(formScans(adaptToDevice(graph, options)), options);
  return preferFirstNan(expandCompounds(options.isDevice ? expandPrimeFfts(std::move(real)) : std::move(real)));
}

Graph reshapeUnitBroadcasts(Graph graph) {
  return rewriteNodes(std::move(graph), Op::Broadcast, [](Builder &builder, const Node &node) -> Values {
    if (!llvm::is_sorted(node.dims()) || node.shape().elements() != builder.shapeOf(node.operands[0]).elements())
      return {};
    Value x = node.operands[0];
    return {builder.reshape(builder[x].op == Op::Reshape ? builder[x].operands[0] : x, node.shape().dims)};
  });
}

Graph prepareForPlanning(const Graph &graph, const TransformOptions &options) {
  Graph result = expandSmallTypes(options.isDevice ? multiplySmallFloatsAsHalves(graph) : graph);
  result = gatherWindows(expand(rollScanTrees(threadEffects(std::move(result)), options), options));
  // Shrinking asks who else reads a value, so repeats are merged first.
  result = multiplyByGroups(shrink(simplify(std::move(result)), options), options);
  result = moveIntoLoops(std::move(result), options);
  if (options.isDevice)
    result = makeScattersRepeatable(unrollInnerLoops(std::move(result)));
  // This hides the dots and products that the rules above look for.
  result = unrollShortDims(std::move(result), options);
  result = reshapeUnitBroadcasts(std::move(result));
  verifyGraph(result, Form::Prepared, "rewriting");
  return result;
}

Graph withoutBarriers(Graph graph) {
  return rewriteNodes(std::move(graph), Op::Barrier, [](Builder &, const Node &node) { return node.operands; });
}

std::optional<Graph> prepareWithoutCheckpoints(const Graph &graph, const Graph &prepared,
                                               const TransformOptions &options) {
  auto sumsIn = [](const Graph &part) {
    return llvm::count_if(part.nodes, [](const Node &node) { return isFold(node.op) || isLoop(node.op); });
  };
  if (llvm::none_of(prepared.nodes, [](const Node &node) { return node.op == Op::Barrier; }))
    return std::nullopt;
  // From the start, since the rewrites that ask who reads a value would treat it and its replay differently.
  Graph merged = prepareForPlanning(withoutBarriers(graph), options);
  return sumsIn(merged) < sumsIn(prepared) ? std::optional(std::move(merged)) : std::nullopt;
}

} // namespace snug
