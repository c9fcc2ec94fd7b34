//===- Planner.cpp - Forces the planner's moves, and prints its analyses --===//

#include "Steps.h"

#include "Moves/LoopMoves.h"
#include "Moves/Rematerialize.h"
#include "Moves/Reorder.h"
#include "Tiling/TileLoops.h"
#include "snug/Compiler/Compilation.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/StringSet.h>

namespace snug::opt {
namespace {

using In = const Context &;

NodeId chosenNode(In c) { return NodeId(c.settings.integer("node", c.graph.size() - 1)); }

DraftRef draftOf(In c) {
  Target target = c.settings.target();
  return Estimator({target}, Measure::Arena).draft(c.graph, {target.hostThreads(), {}});
}

TileGroup tileGroupOf(In c) {
  Value seed{chosenNode(c), 0};
  if (c.graph[seed].shapes.empty())
    c.settings.fail("that node has no result");
  const Shape &shape = c.graph.shapeOf(seed);
  TileOptions options{.dim = int(c.settings.integer("dim", shape.rank() - 1)),
                      .largeBytes = weightOf(shape) / kLargeShareOfSeed,
                      .global = c.settings.has("global"),
                      .recompute = !c.settings.has("store"),
                      .halos = c.settings.has("halos")};
  std::optional<TileGroup> group = findTileGroup(c.graph, GraphTraits(c.graph), usersOf(c.graph), seed, options);
  if (!group)
    c.settings.fail("that dimension cannot be tiled");
  return std::move(*group);
}

Graph tile(In c) {
  TileGroup group = tileGroupOf(c);
  int64_t units = std::max<int64_t>(c.settings.integer("size", group.units), 1);
  int workers = std::max(int(c.settings.integer("workers", group.units / units, 1)), 1);
  std::vector<Graph> stages;
  for (const TileGroup::Stage &stage : group.stages)
    stages.push_back(buildStage(c.graph, group, stage, {units, canRunInParallel(c.graph, group, stage) ? workers : 1}));
  return spliceStages(c.graph, group, llvm::to_vector(llvm::make_pointer_range(std::as_const(stages))));
}

Graph rematerialize(In c) {
  std::vector<Rewrite> rewrites = rematerializeAcrossPeak(*draftOf(c), c.settings.size("to").value_or(0));
  if (rewrites.empty())
    c.settings.fail("nothing that waits across the peak can be made again");
  return std::ranges::min(
             rewrites, {},
             [&](const Rewrite &rewrite) { return Estimator({}, Measure::Arena).draft(rewrite.graph, {})->peakBytes; })
      .graph;
}

Graph sink(In c) {
  NodeId id = chosenNode(c);
  std::optional<Graph> sunk = isControlFlow(c.graph[id].op) ? sinkInvariants(c.graph, GraphTraits(c.graph), id,
                                                                             c.settings.size("least").value_or(1))
                                                            : std::nullopt;
  if (!sunk)
    c.settings.fail("that node has no invariant to take in");
  return std::move(*sunk);
}

Graph unroll(In c) {
  if (c.graph[chosenNode(c)].op != Op::For)
    c.settings.fail("that node is not a for");
  return unrollTwice(c.graph, chosenNode(c));
}

std::string nameOf(NodeId id) { return fmt::format("%{}", id); }

std::string listOf(const Graph &graph, ArrayRef<Value> values) {
  std::string list;
  for (Value value : values)
    list += " " + nameOf(value.node) + (graph[value].resultCount() > 1 ? fmt::format("#{}", value.result) : "");
  return list;
}

void showSignature(In c) {
  const Signature &signature = c.module.signature;
  fmt::print("signature @{}\n", c.module.name);
  for (const std::vector<Port> *ports : {&signature.arguments, &signature.outputs})
    for (const Port &port : *ports)
      fmt::print("{} {}: {}{}\n", ports == &signature.arguments ? "argument" : "output", port.name, port.shape.str(),
                 port.layout.empty() ? "" : fmt::format("{{{}}}", fmt::join(port.layout, ",")));
  for (const Alias &alias : signature.aliases)
    fmt::print("output {} reuses argument {}\n", alias.output, alias.argument);
}

void showTileGroup(In c) {
  TileGroup group = tileGroupOf(c);
  fmt::print("tile group @{}: up to {} tiles\n", c.module.name, group.units);
  for (auto [number, stage] : llvm::enumerate(group.stages)) {
    fmt::print("stage {}: reads{}; delivers{}\n", number, listOf(c.graph, stage.inputs),
               listOf(c.graph, stage.outputs));
    for (NodeId id : stage.nodes) {
      const Factor &factor = group.members.at(id).factor;
      fmt::print("  %{} {}{}{}\n", id,
                 factor.kind == Factor::Kind::Reduced ? "accumulates"
                                                      : fmt::format("along {}", fmt::join(factor.resultDims, ",")),
                 factor.hasHalo ? ", with a halo" : "", group.repeated.contains(id) ? ", repeated" : "");
    }
  }
}

void showLiveness(In c) {
  DraftRef draft = draftOf(c);
  fmt::print("liveness @{}: {} bytes at kernel {}\n", c.module.name, draft->peakBytes, draft->peakStep);
  for (auto [number, group] : llvm::enumerate(draft->grouping.groups)) {
    Values reads(llvm::map_range(group.reads, [](const Group::Read &read) { return read.value; }));
    llvm::sort(reads);
    reads.erase(llvm::unique(reads), reads.end());
    auto written = llvm::map_range(group.outputs, [](const Group::Output &output) { return nameOf(output.node); });
    fmt::print("kernel {}: reads{}; writes {}; {} bytes live\n", number, listOf(draft->graph, reads),
               fmt::join(written, " "), draft->steps[number].liveBytes);
  }
  for (const Draft::Lifetime &life : draft->lifetimes)
    fmt::print("temporary{}: {} bytes, kernels {}-{}\n", listOf(draft->graph, life.value), life.bytes, life.first,
               life.last);
}

void showPlan(In c) {
  const Settings &settings = c.settings;
  Budget budget{settings.size("memory-limit"), settings.size("temp-limit"), settings.size("max-buffer")};
  PlanOptions options{settings.target(), c.strictMath};
  std::vector<std::string> rejections;
  llvm::StringSet<> seen;
  if (settings.has("rejected"))
    options.onRejection = [&](const Move &move, const std::string &reason) {
      if (std::string line = fmt::format("rejected: {}\n  since {}\n", move.description, reason);
          seen.insert(line).second)
        rejections.push_back(std::move(line));
    };
  PlanResult result = planModule(c.module, options, budget);
  const Plan &plan = result.plan;
  if (c.comparesValues)
    compareValues(c.graph, plan.graph, "the planner");
  bool fits = result.verdict == PlanResult::Verdict::Fits;
  fmt::print("plan @{}{}\n", c.module.name, fits ? "" : " does not fit");
  for (const Move &move : plan.moves)
    fmt::print("move: {}\n", move.description);
  fmt::print("{}{}{}\n", fmt::join(rejections, ""), settings.has("graph") ? printGraph(plan.graph) : "",
             printProgram(plan.program, settings.has("kernels")));
  if (!fits)
    throw Error(ExitCode::DoesNotFit, "", "that is the smallest plan, and it is over the budget");
}

auto printing(void (*show)(In)) {
  return [show](In c) -> std::optional<Graph> {
    show(c);
    return std::nullopt;
  };
}

} // namespace

void showGraph(const Module &module) { fmt::print("graph @{}\n{}\n", module.name, printGraph(module.entry)); }

std::vector<Step> plannerMoves() {
  using enum Form;
  return {
      {"--move-tile", "node dim size workers halos global store", "Loop over tiles of one node's dimension", Explicit,
       tile},
      {"--move-rematerialize", "to target threads", "Drop what waits across the peak, and make it again", Explicit,
       rematerialize},
      {"--move-sink", "node least", "Make a loop's large invariants inside it", Explicit, sink},
      {"--move-unroll", "node", "Give a for two steps in each trip", Explicit, unroll},
      {"--move-eager-consumers", "target threads", "Run what frees memory as soon as it can run", Explicit,
       [](In c) { return withEagerConsumers(*draftOf(c)); }},
      {"--move-order-of-demand", "", "Make each value just before it is needed", Explicit,
       [](In c) { return inOrderOfDemand(c.graph); }},
      {"--move-readers-first", "", "Let an array's readers go before an update in place", Explicit,
       [](In c) { return withReadersFirst(c.graph, {}); }},
  };
}

std::vector<Step> printers() {
  using enum Form;
  return {
      {"--snug-print-graph", "", "The graph", Imported, printing([](In c) { showGraph(c.module); })},
      {"--snug-print-signature", "", "The arguments, outputs and donations", Imported, printing(showSignature)},
      {"--snug-print-tile-group", "node dim halos global store", "What would share a loop over tiles", Explicit,
       printing(showTileGroup)},
      {"--snug-print-liveness", "target threads", "The kernels, and the temporaries that the planner expects", Explicit,
       printing(showLiveness)},
      {"--snug-print-plan", "memory-limit temp-limit max-buffer target threads rejected graph kernels",
       "The moves, buffers and steps of the plan; exit 3 if none fits", Imported, printing(showPlan)},
  };
}

} // namespace snug::opt
