//===- Blocks.h - The graphs that the passes over a layering run ----------===//

#pragma once

#include "Layering.h"
#include "Segments.h"
#include <llvm/ADT/DenseSet.h>

namespace snug {

/// What one pass computes, in terms of the whole graph.
struct LayerBlock {
  Pass pass;
  /// In the order in which they run.
  std::vector<NodeId> nodes;
  Values inputs, outputs;
  /// The inputs in temporaries that nothing reads later.
  SmallVector<int, 4> dying;
  /// Of the temporaries that wait across it.
  double passingBytes = 0;
};

/// A block as a graph of its own.
struct Fragment {
  Graph graph;
  Setting setting;
};

class Blocks {
public:
  /// A layer's `keeping` says which of its sums are kept for its backward pass, and not made again. At 0 only
  /// statistics are, and at `kKeepsAll` all are. Maps are always made again.
  static constexpr int kKeepsAll = 3;

  Blocks(const Draft &draft, const Setting &setting, Layering layering);

  /// Each pass makes only what later ones read, and one with nothing to make is left out.
  std::vector<LayerBlock> of(ArrayRef<Pass> passes, ArrayRef<int> keeping) const;
  /// The sums that several of the blocks make are pinned.
  std::vector<Fragment> fragmentsOf(ArrayRef<LayerBlock> blocks) const;
  /// The whole graph, with each block replaced by a draft from its inputs to its outputs.
  Graph join(ArrayRef<LayerBlock> blocks, ArrayRef<DraftRef> drafts) const;

  /// The time that a layer's backward pass spends on making forward values, and the bytes that are kept for it.
  struct Replay {
    double seconds = 0, bytes = 0;
  };
  Replay replayOf(int layer, int keeping) const;
  /// Nothing for a value that is not a temporary.
  double bytesOf(Value value) const;
  bool isMadeOnce(NodeId id) const { return madeOnce[id]; }

  const Layering layering;

private:
  bool isKept(NodeId id, int keeping) const;
  /// Fills in a block's nodes and inputs.
  void gather(LayerBlock &block, ArrayRef<NodeId> roots, llvm::function_ref<bool(NodeId)> isInside) const;
  LayerBlock backwardBlock(int layer, int keeping) const;
  Fragment fragmentOf(const LayerBlock &block, ArrayRef<int> copies) const;
  void findMadeOnce();

  const Draft &draft;
  const Graph &graph;
  const Setting &setting;
  /// For each layer: its backward nodes, and the largest value that it takes from a layer or hands to one.
  std::vector<std::vector<NodeId>> backwardNodes;
  std::vector<double> stateBytes;
  /// Forward nodes that no replay repeats: effects, results, and the smallest sums.
  std::vector<bool> madeOnce;
  /// The results that are not temporaries, with the parameter that each overwrites, or -1.
  llvm::DenseMap<Value, int> delivered;
  llvm::DenseSet<NodeId> owned;
};

} // namespace snug
