//===- Passes.cpp - The rewrites, in pipelines and one at a time ----------===//

#include "Steps.h"

#include "snug/Fusion/Explicit.h"
#include "snug/Transforms/Checkpoint.h"
#include "snug/Transforms/Masks.h"
#include "snug/Transforms/OnlineSoftmax.h"
#include "snug/Transforms/Passes.h"
#include "snug/Transforms/Phases.h"
#include "snug/Transforms/Pinning.h"
#include "snug/Transforms/Updates.h"

namespace snug::opt {
namespace {

using In = const Context &;

TransformOptions optionsOf(In c) { return PlanOptions{c.settings.target(), c.strictMath}.forTransforms(); }
Graph simplified(In c) { return simplify(gatherWindows(expand(expandSmallTypes(c.graph), optionsOf(c)))); }
Graph prepared(In c) { return prepareForPlanning(c.graph, optionsOf(c)); }
Graph online(const Graph &graph) { return withOnlineSoftmax(graph).value_or(graph); }

Graph checkpointed(const Graph &graph, const Settings &settings) {
  CheckpointedVersions versions(graph);
  Graph last = graph;
  for (int64_t left = settings.integer("version", INT32_MAX, 1); left > 0; --left) {
    std::optional<Graph> next = versions.next();
    if (!next)
      break;
    last = std::move(*next);
  }
  return last;
}

Graph inPhases(const Graph &graph) {
  std::optional<Phases> phases = splitAtTotals(graph);
  return phases ? joinPhases(phases->totals, phases->rest) : graph;
}

Graph skippingTrips(Graph graph, bool strictMath) {
  for (Node &node : graph.nodes)
    if (node.op == Op::For)
      if (auto body = withMaskedTripsSkipped(*node.regions[0], node.as<ForAttrs>().trips, strictMath))
        node.regions[0] = std::make_shared<const Graph>(std::move(*body));
  return graph;
}

Graph withSumsPinned(Graph graph) {
  for (NodeId id = 0; id < graph.size(); ++id)
    pin(graph, id);
  return graph;
}

} // namespace

std::vector<Step> pipelines() {
  using enum Form;
  return {
      {"--snug-expand", "", "Expand scans, complex numbers, FFTs and select-and-scatter", Imported,
       [](In c) { return expand(expandSmallTypes(c.graph), optionsOf(c)); }},
      {"--snug-simplify", "", "Expand, then merge repeats, fold constants and tidy loops", Imported, simplified},
      {"--snug-shrink", "target", "Simplify, then apply the rewrites that compute or store less", Imported,
       [](In c) { return shrink(simplified(c), optionsOf(c)); }},
      {"--snug-prepare", "target", "Run everything that comes before planning", Imported, prepared},
      {"--snug-running-maximum", "target", "Prepare, then make each long softmax online", Imported,
       [](In c) { return online(prepared(c)); }},
      {"--snug-checkpoint", "target version", "Prepare, then checkpoint loops; later versions hold less", Imported,
       [](In c) { return checkpointed(prepared(c), c.settings); }},
  };
}

std::vector<Step> singlePasses() {
  using enum Form;
  return {
      {"--pass-roll-scan-trees", "target", "Turn a prefix tree into one pass", Imported,
       [](In c) { return rollScanTrees(c.graph, optionsOf(c)); }},
      {"--pass-expand-small-types", "", "Turn 8-bit floats and narrower types into bytes", Imported,
       [](In c) { return expandSmallTypes(c.graph); }},
      {"--pass-defer-effects", "", "Move effects out of loops, into loops of their own", Prepared,
       [](In c) { return withEffectsDeferred(c.graph).value_or(c.graph); }},
      {"--pass-form-scans", "", "Turn cumulative windows into scans or loops", Imported,
       [](In c) { return formScans(c.graph); }},
      {"--pass-expand-complex", "", "Split complex arrays and FFTs", Imported,
       [](In c) { return expandComplex(c.graph, optionsOf(c)); }},
      {"--pass-expand-compounds", "", "Expand select-and-scatter; widen scans and factors", Imported,
       [](In c) { return expandCompounds(c.graph); }},
      {"--pass-small-floats-as-halves", "", "Multiply small floats as halves", Imported,
       [](In c) { return multiplySmallFloatsAsHalves(c.graph); }},
      {"--pass-expand-prime-ffts", "", "Turn an FFT with a large prime factor into a convolution", Prepared,
       [](In c) { return expandPrimeFfts(c.graph); }},
      {"--pass-repeatable-scatters", "", "Make the order of a marked scatter's updates invisible", Prepared,
       [](In c) { return makeScattersRepeatable(c.graph); }},
      {"--pass-unroll-inner-loops", "", "Write out short loops of maps inside other loops", Prepared,
       [](In c) { return unrollInnerLoops(c.graph); }},
      {"--pass-gather-windows", "", "Turn stacked windows into a gather, and their gradient into a scatter", Imported,
       [](In c) { return gatherWindows(c.graph); }},
      {"--pass-simplify", "", "Merge repeats, fold constants and tidy loops", Prepared,
       [](In c) { return simplify(c.graph); }},
      {"--pass-shrink", "target", "Also apply the rewrites that compute or store less", Prepared,
       [](In c) { return shrink(c.graph, optionsOf(c)); }},
      {"--pass-multiply-by-groups", "target", "Multiply ragged products block by block", Prepared,
       [](In c) { return multiplyByGroups(c.graph, optionsOf(c)); }},
      {"--pass-scans-in-blocks", "", "Cut long scans into blocks", Prepared,
       [](In c) { return withScansInBlocks(c.graph).value_or(c.graph); }},
      {"--pass-copy-mirrors", "", "Make a matrix again for its transposed reader", Prepared,
       [](In c) { return withMirrorsCopied(c.graph).value_or(c.graph); }},
      {"--pass-move-into-loops", "target", "Make a loop's inputs, and reduce its outputs, a step at a time", Prepared,
       [](In c) { return moveIntoLoops(c.graph, optionsOf(c)); }},
      {"--pass-unroll-short-dims", "target", "Write out sums and sorts along short dimensions", Prepared,
       [](In c) { return unrollShortDims(c.graph, optionsOf(c)); }},
      {"--pass-reshape-unit-broadcasts", "", "Spell a new unit dimension as a reshape", Imported,
       [](In c) { return reshapeUnitBroadcasts(c.graph); }},
      {"--pass-online-softmax", "", "Read each long softmax row once", Prepared, [](In c) { return online(c.graph); }},
      {"--pass-skip-masked-trips", "", "Let a loop skip the trips that a mask removes", Prepared,
       [](In c) { return skippingTrips(c.graph, c.strictMath); }},
      {"--pass-drop-barriers", "", "Drop the barriers of the program's own checkpoints", Prepared,
       [](In c) { return withoutBarriers(c.graph); }},
      {"--pass-results-in-loops", "target", "Finish each slice of a result in the loop that feeds it", Prepared,
       [](In c) { return withResultsMadeInLoops(c.graph, optionsOf(c)).value_or(c.graph); }},
      {"--pass-split-at-totals", "", "Find the totals that large results wait for by a run of their own", Prepared,
       [](In c) { return inPhases(c.graph); }},
      {"--pass-unroll-stacks", "", "Write out a scan and its gradient", Prepared,
       [](In c) { return withStackingLoopsUnrolled(c.graph).value_or(c.graph); }},
      {"--pass-checkpoint", "version", "Replay loops from checkpoints", Prepared,
       [](In c) { return checkpointed(c.graph, c.settings); }},
      {"--pass-make-explicit", "", "Make padding and copies into nodes of their own", Prepared,
       [](In c) { return makeExplicit(c.graph); }},
      {"--pass-pin", "", "Pin the order of every sum", Prepared, [](In c) { return withSumsPinned(c.graph); }},
      {"--pass-settle-pins", "", "Spell out the pinned orders that kernels do not know", Prepared,
       [](In c) { return settlePinnedSumsThroughout(c.graph); }},
  };
}

} // namespace snug::opt
