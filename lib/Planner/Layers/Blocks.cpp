//===- Blocks.cpp - The graphs that the passes over a layering run --------===//

#include "Blocks.h"

#include "Spine.h"
#include "snug/Graph/Builder.h"
#include "snug/Graph/Effects.h"
#include "snug/Transforms/Pinning.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <llvm/ADT/SmallVectorExtras.h>
#include <map>
#include <set>

namespace snug {
namespace {

using enum Layering::Kind;

/// The largest sum that is kept, over the layer's state: row statistics, projections, hidden activations, and all.
constexpr double kKeptShares[Blocks::kKeepsAll + 1] = {1.0 / 16, 1, 4, INFINITY};
/// The sums that are never replayed may add up to this many of the largest state.
constexpr double kStatesOfStatistics = 0.5;

/// For a backward pass that directly follows its forward pass, and takes over that one's work.
constexpr int kKeepsNothing = -1;

bool isSum(const Traits &traits) { return traits.role == Role::Fold || traits.role == Role::Whole; }

} // namespace

Blocks::Blocks(const Draft &draft, const Setting &setting, Layering layers)
    : layering(std::move(layers)), draft(draft), graph(draft.graph), setting(setting), backwardNodes(layering.layers),
      stateBytes(layering.layers, 1), madeOnce(graph.size()), owned(llvm::from_range, setting.dying) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    auto [kind, layer, lastReader] = layering.places[id];
    if (kind == Backward)
      backwardNodes[layer].push_back(id);
    if (kind == Forward && lastReader > layer)
      for (int touched : {layer, layer + 1})
        stateBytes[touched] = std::max(stateBytes[touched], snug::bytesOf(graph[id]));
  }
  for (auto [number, result] : llvm::enumerate(graph.results))
    if (!setting.isHeld(number))
      delivered.try_emplace(result, setting.tieOf(number));
  findMadeOnce();
}

void Blocks::findMadeOnce() {
  std::map<double, std::vector<NodeId>> statistics;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (layering.is(id, Forward)) {
      madeOnce[id] = runsOnce(graph[id]);
      if (isSum(draft.traits[id]) && snug::bytesOf(graph[id]) <= kKeptShares[0] * stateBytes[layering.places[id].layer])
        statistics[snug::bytesOf(graph[id])].push_back(id);
    }
  for (Value result : graph.results)
    madeOnce[result.node] = true;
  double room = kStatesOfStatistics * *llvm::max_element(stateBytes);
  for (const auto &[bytes, ids] : statistics)
    if ((room -= bytes * double(ids.size())) >= 0)
      for (NodeId id : ids)
        madeOnce[id] = true;
}

double Blocks::bytesOf(Value value) const {
  bool isTemporary = layering.isInLayer(value.node) ? !delivered.contains(value) : owned.contains(value.node);
  return isTemporary ? double(graph.shapeOf(value).bytes()) : 0;
}

bool Blocks::isKept(NodeId id, int keeping) const {
  const Layering::Place &place = layering.places[id];
  if (madeOnce[id] || keeping == kKeepsNothing)
    return madeOnce[id];
  return place.lastReader > place.layer ||
         (isSum(draft.traits[id]) && snug::bytesOf(graph[id]) <= kKeptShares[keeping] * stateBytes[place.layer]);
}

void Blocks::gather(LayerBlock &block, ArrayRef<NodeId> roots, llvm::function_ref<bool(NodeId)> isInside) const {
  llvm::DenseSet<NodeId> seen;
  llvm::DenseSet<Value> taken;
  SmallVector<std::pair<NodeId, size_t>> stack;
  for (NodeId root : roots) {
    if (seen.insert(root).second)
      stack.emplace_back(root, 0);
    while (!stack.empty()) {
      auto &[id, next] = stack.back();
      if (next == graph[id].operands.size()) {
        block.nodes.push_back(stack.pop_back_val().first);
        continue;
      }
      Value operand = graph[id].operands[next++];
      if (layering.is(operand.node, Repeated) || isInside(operand.node)) {
        if (seen.insert(operand.node).second)
          stack.emplace_back(operand.node, 0);
      } else if (taken.insert(operand).second) {
        block.inputs.push_back(operand);
      }
    }
  }
}

LayerBlock Blocks::backwardBlock(int layer, int keeping) const {
  LayerBlock block{.pass = {layer, true}};
  gather(block, backwardNodes[layer], [&](NodeId id) {
    return layering.isInLayer(id) && layering.places[id].layer == layer &&
           (layering.is(id, Backward) || !isKept(id, keeping));
  });
  return block;
}

Blocks::Replay Blocks::replayOf(int layer, int keeping) const {
  LayerBlock block = backwardBlock(layer, keeping);
  Replay replay;
  for (NodeId id : block.nodes)
    if (layering.is(id, Forward) && isSum(draft.traits[id]) && draft.grouping.home[id] >= 0)
      replay.seconds += draft.steps[draft.grouping.home[id]].seconds;
  for (Value input : block.inputs)
    if (layering.is(input.node, Forward) && layering.places[input.node].lastReader == layer &&
        layering.places[input.node].layer == layer)
      replay.bytes += bytesOf(input);
  return replay;
}

std::vector<LayerBlock> Blocks::of(ArrayRef<Pass> passes, ArrayRef<int> keeping) const {
  // What later passes read, by the half of the layer that makes it. Given values stay in a last set.
  std::vector<std::set<Value>> wanted(2 * size_t(layering.layers) + 1);
  double waiting = 0;
  auto want = [&](Value value) {
    const Layering::Place &place = layering.places[value.node];
    bool isNew = wanted[place.kind == Given ? wanted.size() - 1 : 2 * place.layer + (place.kind == Backward)]
                     .insert(value)
                     .second;
    waiting += isNew ? bytesOf(value) : 0;
    return isNew;
  };
  llvm::for_each(graph.results, want);
  std::vector<int> passesLeft(layering.layers);
  for (Pass pass : passes)
    passesLeft[pass.layer] += !pass.isBackward;

  std::vector<LayerBlock> blocks;
  for (size_t number = passes.size(); number-- > 0;) {
    Pass pass = passes[number];
    bool turns = pass.isBackward && passes[number - 1].layer == pass.layer;
    bool isReplay = !pass.isBackward && --passesLeft[pass.layer] > 0;
    LayerBlock block = pass.isBackward ? backwardBlock(pass.layer, turns ? kKeepsNothing : keeping[pass.layer])
                                       : LayerBlock{.pass = pass};
    std::erase_if(wanted[2 * pass.layer + pass.isBackward], [&](Value value) {
      if (isReplay && madeOnce[value.node])
        return false;
      block.outputs.push_back(value);
      waiting -= bytesOf(value);
      return true;
    });
    if (block.outputs.empty())
      continue;
    if (!pass.isBackward) {
      auto isInside = [&](NodeId id) {
        return layering.is(id, Forward) && layering.places[id].layer == pass.layer && !(isReplay && madeOnce[id]);
      };
      // The first walk finds the nodes, and the second keeps their order.
      LayerBlock found;
      gather(found, llvm::map_to_vector(block.outputs, [](Value value) { return value.node; }), isInside);
      llvm::erase_if(found.nodes, [&](NodeId id) { return layering.is(id, Repeated); });
      llvm::sort(found.nodes);
      gather(block, found.nodes, isInside);
    }
    block.passingBytes = waiting;
    for (auto [number, input] : llvm::enumerate(block.inputs))
      if (want(input) && bytesOf(input) > 0)
        block.dying.push_back(int(number));
    blocks.push_back(std::move(block));
  }
  std::ranges::reverse(blocks);
  return blocks;
}

Fragment Blocks::fragmentOf(const LayerBlock &block, ArrayRef<int> copies) const {
  Builder b;
  llvm::DenseMap<Value, Value> inside;
  for (Value input : block.inputs)
    inside[input] = b.parameter(graph.shapeOf(input));
  auto lookUp = [&](Value value) { return inside.lookup(value); };
  for (NodeId id : block.nodes) {
    Values operands(llvm::map_range(graph[id].operands, lookUp));
    for (Value made : copies[id] > 1 ? b.clone(pinned(graph, graph[id]), operands) : b.clone(graph[id], operands))
      inside[{id, made.result}] = made;
  }
  Setting own{.threads = setting.threads, .dying = block.dying};
  for (Value output : block.outputs) {
    int tie = delivered.lookup_or(output, -1);
    own.ties.push_back(tie < 0 ? -1 : lookUp({tie, 0}).node);
    own.held.push_back(!delivered.contains(output));
  }
  return {b.finish(Values(llvm::map_range(block.outputs, lookUp))), std::move(own)};
}

std::vector<Fragment> Blocks::fragmentsOf(ArrayRef<LayerBlock> blocks) const {
  std::vector<int> copies(graph.size());
  for (const LayerBlock &block : blocks)
    for (NodeId id : block.nodes)
      copies[id] += layering.isInLayer(id);
  std::vector<Fragment> fragments;
  fragments.reserve(blocks.size());
  for (const LayerBlock &block : blocks)
    fragments.push_back(fragmentOf(block, copies));
  return fragments;
}

Graph Blocks::join(ArrayRef<LayerBlock> blocks, ArrayRef<DraftRef> drafts) const {
  Builder b;
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id)
    if (layering.is(id, Given) && graph[id].op != Op::Slice)
      map[id] = b.clone(graph[id], {});
  auto argument = [&](Value input) {
    bool isSlice = layering.is(input.node, Given) && graph[input].op == Op::Slice;
    return isSlice ? b.clone(graph[input], map(graph[input].operands)).front() : map(input);
  };
  auto stored = [&](Value value) { return b.add(Op::Materialize, {value}, {Shape(b.shapeOf(value))}).front(); };
  for (auto [block, part] : llvm::zip_equal(blocks, drafts)) {
    Values made = b.inlineGraph(part->graph, Values(llvm::map_range(block.inputs, argument)));
    for (auto [number, output, value] : llvm::enumerate(block.outputs, made)) {
      b.source = graph[output].source;
      // A result that had to be made elsewhere is copied now, and not at the end of the graph.
      if (const Shape &shape = graph.shapeOf(output);
          llvm::is_contained(part->copiedResults, int(number)) && shape.rank() > 0)
        value = b.add(Op::Transpose, {stored(value)}, {shape}, sequence(shape.rank())).front();
      // Fusion then treats each block as the search did, and equal blocks get the same kernels.
      else if (!delivered.contains(output) && (isMap(b[value].op) || isFold(b[value].op)))
        value = stored(value);
      map[output.node].resize(graph[output].resultCount());
      map[output.node][output.result] = value;
    }
  }
  return b.finish(Values(llvm::map_range(graph.results, argument)));
}

} // namespace snug
