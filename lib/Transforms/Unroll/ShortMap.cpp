//===- ShortMap.cpp - Takes a map apart along a short dimension -----------===//

#include "ShortMap.h"

#include "Rewriting.h"

namespace snug {
namespace {

/// The most nodes in one term.
constexpr size_t kLargestTerm = 12;
/// Each array that is sliced must be read this many times over.
constexpr int64_t kLeastReuse = 4;

} // namespace

ShortMap::ShortMap(Builder &builder, Value x, int64_t dim) : builder(builder), root(x), rootDim(dim) {
  found = collect(x, dim);
  if (!found)
    opened.clear();
}

bool ShortMap::collect(Value x, int64_t dim) {
  const Node &node = builder[x];
  if (node.op == Op::Broadcast) {
    int64_t own = positionOf(node.dims(), dim);
    size_t before = opened.size();
    if (own < 0 || (builder[node.operands[0]].op == Op::Elementwise && collect(node.operands[0], own)))
      return true;
    opened.truncate(before);
    return builder.shapeOf(node.operands[0]).elements() <= node.shape().elements() / kLeastReuse;
  }
  if (node.op == Op::Concatenate && node.dim() == dim && int64_t(node.operands.size()) == node.shape().dims[dim])
    return hasStack = true;
  if (llvm::is_contained(opened, std::pair(x, dim)))
    return true;
  opened.emplace_back(x, dim);
  return node.op == Op::Elementwise && opened.size() <= kLargestTerm &&
         llvm::all_of(node.operands, [&](Value operand) { return collect(operand, dim); });
}

Value ShortMap::at(Value x, int64_t dim, int64_t position) {
  Value &result = made[{x, dim, position}];
  if (result)
    return result;
  Node node = builder[x];
  if (node.op != Op::Broadcast && !llvm::is_contained(opened, std::pair(x, dim)))
    return result = unstack(builder, x, dim, position);
  node.shapes[0].dims.erase(node.shapes[0].dims.begin() + dim);
  if (node.op == Op::Elementwise) {
    for (Value &operand : node.operands)
      operand = at(operand, dim, position);
    return result = builder.add(std::move(node))[0];
  }
  Value source = node.operands[0];
  Dims dims = node.dims();
  if (int64_t own = positionOf(dims, dim); own >= 0) {
    dims.erase(dims.begin() + own);
    source = at(source, own, position);
  }
  for (int64_t &d : dims)
    d -= d > dim;
  return result = builder.broadcast(source, node.shape().dims, dims);
}

} // namespace snug
