//===- OwnConstants.cpp - Lets layers that differ only in constants share their code -===//

#include "OwnConstants.h"

#include "snug/Graph/Builder.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

namespace snug {
namespace {

constexpr size_t kFewestAlike = 4;

/// A constant of one element would be written into the kernels that read it, so the table has two.
Value fromMemory(Builder &b, const Tensor &scalar) {
  Tensor table({scalar.shape().type, {2}});
  for (int64_t bytes = scalar.shape().bytes(); int64_t offset : {int64_t(0), bytes})
    std::copy_n(scalar.data(), bytes, table.data() + offset);
  return b.reshape(b.sliceDim(b.constant(std::move(table)), 0, 0, 1), scalar.shape().dims);
}

class OwnConstants {
public:
  explicit OwnConstants(const Graph &graph) : graph(graph), map(graph) {
    for (const Node &node : graph.nodes)
      if (isSliceOfParameter(node))
        slices[keyOf(node)].push_back(&node.as<SliceAttrs>().starts);
      else
        for (size_t operand = 0; operand < node.operands.size(); ++operand)
          if (Value scalar = scalarOperandOf(node, operand))
            scalars[{keyOf(node), operand}].insert(scalar);
  }

  Graph run() {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node &node = graph[id];
      b.source = node.source;
      Values operands = map(node.operands);
      for (auto [number, operand] : llvm::enumerate(operands))
        if (Value scalar = scalarOperandOf(node, number);
            scalar && scalars[{keyOf(node), number}].size() >= kFewestAlike)
          operand =
              b.broadcast(fromMemory(b, graph[scalar].as<Tensor>()), graph.shapeOf(node.operands[number]).dims, {});
      bool varies = isSliceOfParameter(node) && slices[keyOf(node)].size() >= kFewestAlike;
      map[id] = varies ? Values{sliceDynamically(node)} : b.clone(node, operands);
    }
    return b.finish(map(graph.results));
  }

private:
  using Key = std::tuple<SourceId, int, Dims>;

  static Key keyOf(const Node &node) {
    if (node.op == Op::Slice)
      return {0, node.operands[0].node, node.shape().dims};
    return {node.source, node.op == Op::Elementwise ? int(node.as<ScalarOp>()) : -1, node.shape().dims};
  }

  bool isSliceOfParameter(const Node &node) const {
    return node.op == Op::Slice && graph[node.operands[0]].op == Op::Parameter &&
           llvm::all_of(node.as<SliceAttrs>().strides, [](int64_t stride) { return stride == 1; });
  }

  /// Only the starts of an update, and the operands of arithmetic that is no faster for knowing them.
  Value scalarOperandOf(const Node &node, size_t operand) const {
    using enum ScalarOp;
    if (!(node.op == Op::DynamicUpdateSlice && operand >= 2) && !node.is(Add) && !node.is(Sub) && !node.is(Mul) &&
        !node.is(Xor))
      return {};
    Value x = node.operands[operand];
    x = graph[x].op == Op::Broadcast ? graph[x].operands[0] : x;
    return graph[x].op == Op::Constant && graph.shapeOf(x).rank() == 0 ? x : Value();
  }

  Value sliceDynamically(const Node &node) {
    const auto &all = slices[keyOf(node)];
    Values starts;
    for (auto [d, start] : llvm::enumerate(node.as<SliceAttrs>().starts)) {
      Tensor number = Tensor::fromBits(DType::S64, start);
      bool varies = start != (*all.front())[d] || start != (*all.back())[d];
      starts.push_back(varies ? fromMemory(b, number) : b.constant(number));
    }
    return b.dynamicSlice(map(node.operands[0]), starts, node.shape().dims);
  }

  const Graph &graph;
  Builder b;
  ValueMap map;
  std::map<Key, std::vector<const Dims *>> slices;
  std::map<std::pair<Key, size_t>, std::set<Value>> scalars;
};

} // namespace

Graph withOwnConstantsInMemory(const Graph &graph) { return OwnConstants(graph).run(); }

} // namespace snug
