//===- Builder.cpp - Builds graphs, inferring shapes ----------------------===//

#include "snug/Graph/Builder.h"

#include "snug/Support/Arithmetic.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace snug {

Value Builder::parameter(Shape shape) {
  ++building.parameterCount;
  return addOne(Op::Parameter, {}, std::move(shape));
}

Graph Builder::finish(ArrayRef<Value> results) {
  building.results.assign(results.begin(), results.end());
  return withoutDeadNodes(std::move(building));
}

Values Builder::add(Node node) {
  if (!node.source)
    node.source = source;
  Values results;
  for (int r = 0; r < node.resultCount(); ++r)
    results.push_back({building.size(), r});
  // A vector that grew by itself would copy its nodes, since moving a SmallVector is not declared noexcept.
  if (std::vector<Node> &nodes = building.nodes; nodes.size() == nodes.capacity()) {
    std::vector<Node> roomier;
    roomier.reserve(2 * nodes.size() + 8);
    std::move(nodes.begin(), nodes.end(), std::back_inserter(roomier));
    nodes = std::move(roomier);
  }
  building.nodes.push_back(std::move(node));
  return results;
}

Values Builder::add(Op op, ArrayRef<Value> operands, ArrayRef<Shape> shapes, Attributes attributes,
                    ArrayRef<Region> regions) {
  Node node;
  node.op = op;
  node.operands.assign(operands.begin(), operands.end());
  node.shapes.assign(shapes.begin(), shapes.end());
  node.regions.assign(regions.begin(), regions.end());
  if (!std::holds_alternative<std::monostate>(attributes))
    node.set(std::move(attributes));
  return add(std::move(node));
}

Value Builder::addOne(Op op, ArrayRef<Value> operands, Shape shape, Attributes attributes) {
  return add(op, operands, {std::move(shape)}, std::move(attributes)).front();
}

Values Builder::clone(const Node &node, ArrayRef<Value> operands) {
  if (node.op == Op::Parameter)
    return {parameter(node.shape())};
  Node copy = node;
  copy.operands.assign(operands.begin(), operands.end());
  return add(std::move(copy));
}

Values Builder::inlineGraph(const Graph &graph, ArrayRef<Value> arguments) {
  ValueMap map(graph);
  for (NodeId id = 0; id < graph.size(); ++id)
    map[id] = id < graph.parameterCount ? Values{arguments[id]} : clone(graph[id], map(graph[id].operands));
  return map(graph.results);
}

Value Builder::constant(Tensor tensor) {
  Shape shape = tensor.shape();
  return addOne(Op::Constant, {}, std::move(shape), std::move(tensor));
}

Value Builder::splat(Shape shape, double value) {
  return broadcast(scalar(shape.type, value), std::move(shape.dims), {});
}

Value Builder::iota(Shape shape, int64_t dim) { return addOne(Op::Iota, {}, std::move(shape), Dims{dim}); }

Value Builder::undefined(Shape shape) { return addOne(Op::Undefined, {}, std::move(shape)); }

Value Builder::apply(ScalarOp op, ArrayRef<Value> operands) {
  SNUG_CHECK(int(operands.size()) == arityOf(op) && op != ScalarOp::Convert && op != ScalarOp::Bitcast,
             "bad elementwise operation");
  Shape shape = shapeOf(operands.back());
  for (Value operand : operands)
    if (shapeOf(operand).rank() > 0)
      shape.dims = shapeOf(operand).dims;
  Values sized;
  for (Value operand : operands)
    sized.push_back(shapeOf(operand).rank() == 0 ? broadcast(operand, shape.dims, {}) : operand);
  if (isComparison(op) || op == ScalarOp::IsFinite)
    shape.type = DType::Pred;
  else if (op == ScalarOp::Abs || op == ScalarOp::Real || op == ScalarOp::Imag)
    shape.type = realType(shape.type);
  else if (op == ScalarOp::Complex)
    shape.type = shape.type == DType::F64 ? DType::C128 : DType::C64;
  return addOne(Op::Elementwise, sized, std::move(shape), op);
}

Value Builder::convert(Value x, DType type) {
  return shapeOf(x).type == type ? x : addOne(Op::Elementwise, {x}, {type, shapeOf(x).dims}, ScalarOp::Convert);
}

Value Builder::bitcast(Value x, DType type) {
  return shapeOf(x).type == type ? x : addOne(Op::Elementwise, {x}, {type, shapeOf(x).dims}, ScalarOp::Bitcast);
}

Value Builder::broadcast(Value x, Dims extents, Dims dims) {
  Dims keptExtents, keptDims;
  for (auto [extent, dim] : llvm::zip_equal(shapeOf(x).dims, dims))
    if (extent == extents[dim]) {
      keptExtents.push_back(extent);
      keptDims.push_back(dim);
    }
  x = reshape(x, std::move(keptExtents));
  if (keptDims == sequence(int64_t(extents.size())))
    return x;
  return addOne(Op::Broadcast, {x}, {shapeOf(x).type, std::move(extents)}, std::move(keptDims));
}

Value Builder::transpose(Value x, Dims permutation) {
  if (llvm::is_sorted(permutation))
    return x;
  Shape shape{shapeOf(x).type, {}};
  for (int64_t dim : permutation)
    shape.dims.push_back(shapeOf(x).dims[dim]);
  return addOne(Op::Transpose, {x}, std::move(shape), std::move(permutation));
}

Value Builder::reshape(Value x, Dims extents) {
  return shapeOf(x).dims == extents ? x : addOne(Op::Reshape, {x}, {shapeOf(x).type, std::move(extents)});
}

Value Builder::slice(Value x, Dims starts, Dims limits, Dims strides) {
  Shape shape = shapeOf(x);
  for (int d = 0; d < shape.rank(); ++d)
    shape.dims[d] = ceilDiv(limits[d] - starts[d], strides[d]);
  if (shape == shapeOf(x))
    return x;
  return addOne(Op::Slice, {x}, std::move(shape), SliceAttrs{std::move(starts), std::move(strides)});
}

Value Builder::sliceDim(Value x, int64_t dim, int64_t start, int64_t limit, int64_t stride) {
  Dims limits = shapeOf(x).dims, starts(limits.size(), 0), strides(limits.size(), 1);
  starts[dim] = start;
  limits[dim] = limit;
  strides[dim] = stride;
  return slice(x, std::move(starts), std::move(limits), std::move(strides));
}

Value Builder::pad(Value x, Value padding, Dims low, Dims high, Dims interior) {
  Shape shape = shapeOf(x);
  bool changes = false;
  for (int d = 0; d < shape.rank(); ++d) {
    changes |= low[d] || high[d] || interior[d];
    shape.dims[d] += low[d] + high[d] + std::max<int64_t>(shape.dims[d] - 1, 0) * interior[d];
  }
  return changes ? addOne(Op::Pad, {x, padding}, std::move(shape), PadAttrs{std::move(low), std::move(interior)}) : x;
}

Value Builder::concatenate(ArrayRef<Value> operands, int64_t dim) {
  if (operands.size() == 1)
    return operands.front();
  Shape shape = shapeOf(operands.front());
  for (Value operand : operands.drop_front())
    shape.dims[dim] += shapeOf(operand).dims[dim];
  return addOne(Op::Concatenate, operands, std::move(shape), Dims{dim});
}

Value Builder::reverse(Value x, Dims dims) {
  return dims.empty() ? x : addOne(Op::Reverse, {x}, shapeOf(x), std::move(dims));
}

Value Builder::dynamicSlice(Value x, ArrayRef<Value> starts, Dims sizes) {
  if (sizes == shapeOf(x).dims)
    return x;
  Values operands{x};
  llvm::append_range(operands, starts);
  return addOne(Op::DynamicSlice, operands, {shapeOf(x).type, std::move(sizes)});
}

Value Builder::dynamicUpdateSlice(Value x, Value update, ArrayRef<Value> starts) {
  if (shapeOf(update) == shapeOf(x))
    return update;
  Values operands{x, update};
  llvm::append_range(operands, starts);
  return addOne(Op::DynamicUpdateSlice, operands, shapeOf(x));
}

Values Builder::reduce(ArrayRef<Value> operands, ArrayRef<Value> inits, Dims dims, Region combiner) {
  llvm::sort(dims);
  Dims kept;
  for (auto [d, extent] : llvm::enumerate(shapeOf(operands.front()).dims))
    if (!llvm::is_contained(dims, int64_t(d)))
      kept.push_back(extent);
  SmallVector<Shape, 1> shapes;
  for (Value init : inits)
    shapes.push_back({shapeOf(init).type, kept});
  Values all(operands);
  llvm::append_range(all, inits);
  return add(Op::Reduce, all, shapes, std::move(dims), {std::move(combiner)});
}

Value Builder::reduce(Value x, Dims dims, ScalarOp combiner) {
  if (dims.empty())
    return x;
  DType type = shapeOf(x).type;
  return reduce({x}, {constant(identityOf(combiner, type))}, std::move(dims), combinerRegion(combiner, type)).front();
}

Value Builder::dot(Value lhs, Value rhs, DotAttrs labels, int resultRank, DType type) {
  Shape shape{type, Dims(resultRank, 1)};
  for (auto [operand, operandLabels] : {std::pair(lhs, &labels.lhs), std::pair(rhs, &labels.rhs)})
    for (auto [label, extent] : llvm::zip_equal(*operandLabels, shapeOf(operand).dims))
      if (label < resultRank)
        shape.dims[label] = extent;
  return addOne(Op::Dot, {lhs, rhs}, std::move(shape), std::move(labels));
}

Region combinerRegion(ScalarOp op, DType type) {
  Builder builder;
  Value a = builder.parameter({type, {}}), b = builder.parameter({type, {}});
  return builder.finishRegion({builder.apply(op, {a, b})});
}

Tensor identityOf(ScalarOp combiner, DType type) {
  bool isLeast = combiner == ScalarOp::Max, isGreatest = combiner == ScalarOp::Min || combiner == ScalarOp::And;
  if (!isLeast && !isGreatest)
    return Tensor::scalar(type, combiner == ScalarOp::Mul ? 1 : 0);
  if (type == DType::Pred)
    return Tensor::scalar(type, isGreatest);
  if (!isInteger(type))
    return Tensor::scalar(type, isLeast ? -INFINITY : INFINITY);
  uint64_t sign = isSigned(type) && combiner != ScalarOp::And ? uint64_t(1) << (bitWidth(type) - 1) : 0;
  return Tensor::fromBits(type, isLeast ? sign : ~sign);
}

Values ValueMap::operator()(ArrayRef<Value> values) const {
  Values result;
  for (Value value : values)
    result.push_back((*this)(value));
  return result;
}

} // namespace snug
