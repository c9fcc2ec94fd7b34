//===- Movement.cpp - Operations that only move elements ------------------===//

#include "Operations.h"

#include "snug/Support/Error.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

namespace snug::reference {
namespace {

/// A U64 too large for an int64_t is still past the end of any array.
int64_t indexAt(const Tensor &indices, int64_t position) {
  int64_t index = indices.integerAt(position);
  return index < 0 && isUnsigned(indices.shape().type) ? INT64_MAX : index;
}

int64_t clampedOffset(const Shape &whole, const Shape &part, ArrayRef<Tensor> starts) {
  Dims strides = stridesOf(whole.dims);
  int64_t offset = 0;
  for (int d = 0; d < whole.rank(); ++d)
    offset += std::clamp<int64_t>(indexAt(starts[d], 0), 0, whole.dims[d] - part.dims[d]) * strides[d];
  return offset;
}

/// Copies all of `part` into `whole`, with its first element at `base`.
void place(const Tensor &part, const Tensor &whole, int64_t base) {
  int64_t position = 0;
  for (int64_t offset : offsetsOf(part.shape().dims, stridesOf(whole.shape().dims), base))
    store(whole, offset, load(part, position++));
}

/// Visits each point of a gather's result or a scatter's updates with the offset that it names in `x`, after clamping,
/// and whether no clamping was needed.
void forEachIndexed(const IndexingAttrs &attrs, const Shape &x, const Shape &points, ArrayRef<Tensor> indices,
                    llvm::function_ref<void(int64_t position, int64_t offset, bool inside)> visit) {
  if (x.elements() == 0)
    return;
  Dims strides = stridesOf(x.dims), indexStrides = indices.empty() ? Dims() : stridesOf(indices.front().shape().dims);
  forEachIndex(points.dims, [&](ArrayRef<int64_t> point, int64_t position) {
    int64_t offset = 0, indexOffset = 0;
    bool inside = true;
    for (int d = 0; d < x.rank(); ++d)
      if (attrs.windowDims[d] >= 0)
        offset += point[attrs.windowDims[d]] * strides[d];
    for (size_t d = 0; d < indexStrides.size(); ++d)
      indexOffset += point[attrs.indexDims[d]] * indexStrides[d];
    for (auto [index, d] : llvm::zip_equal(indices, attrs.indexedDims)) {
      int64_t size = attrs.windowDims[d] >= 0 ? points.dims[attrs.windowDims[d]] : 1;
      int64_t start = indexAt(index, indexOffset), clamped = std::clamp<int64_t>(start, 0, x.dims[d] - size);
      inside &= start == clamped;
      offset += clamped * strides[d];
    }
    visit(position, offset, inside);
  });
}

} // namespace

Tensor iota(const Node &node) {
  Tensor result(node.shape());
  forEachIndex(node.shape().dims, [&](ArrayRef<int64_t> index, int64_t position) {
    store(result, position, convert({uint64_t(index[node.dim()])}, DType::S64, node.shape().type));
  });
  return result;
}

Tensor poisoned(const Shape &shape) {
  return filled(shape, shape.type == DType::Pred ? Element{1} : Element{UINT64_MAX, UINT64_MAX});
}

Tensor stridedView(const Node &node, ArrayRef<Tensor> operands) {
  const Tensor &x = operands.front();
  const Shape &shape = node.shape();
  Dims dense = stridesOf(x.shape().dims), strides = dense;
  int64_t base = 0;
  switch (node.op) {
  case Op::Broadcast:
    strides.assign(shape.rank(), 0);
    for (int d = 0; d < x.shape().rank(); ++d) {
      SNUG_CHECK(shape.dims[node.dims()[d]] == x.shape().dims[d], "a broadcast must keep its operand's extents");
      strides[node.dims()[d]] = dense[d];
    }
    break;
  case Op::Transpose:
    for (int d = 0; d < shape.rank(); ++d)
      strides[d] = dense[node.dims()[d]];
    break;
  case Op::Slice:
    for (int d = 0; d < shape.rank(); ++d) {
      base += node.as<SliceAttrs>().starts[d] * dense[d];
      strides[d] *= node.as<SliceAttrs>().strides[d];
    }
    break;
  case Op::Reverse:
    for (int64_t d : node.dims()) {
      base += (shape.dims[d] - 1) * dense[d];
      strides[d] = -dense[d];
    }
    break;
  case Op::DynamicSlice:
    base = clampedOffset(x.shape(), shape, operands.drop_front());
    break;
  default:
    SNUG_UNREACHABLE("not a strided view");
  }

  Tensor result(shape);
  int64_t position = 0, available = x.shape().elements();
  for (int64_t offset : offsetsOf(shape.dims, strides, base)) {
    SNUG_CHECK(offset >= 0 && offset < available, "a view reaches outside its operand");
    store(result, position++, load(x, offset));
  }
  return result;
}

Tensor shifted(const Node &node, ArrayRef<Tensor> operands) {
  const Tensor &x = operands.front();
  const Shape &shape = node.shape();
  PadAttrs pad{Dims(shape.rank(), 0), Dims(shape.rank(), 0)};
  if (node.op == Op::Pad)
    pad = node.as<PadAttrs>();
  else
    pad.low[node.dim()] = -operands[1].integerAt(0);

  Tensor result = node.op == Op::Pad ? filled(shape, load(operands[1], 0)) : poisoned(shape);
  Dims strides = stridesOf(x.shape().dims);
  forEachIndex(shape.dims, [&](ArrayRef<int64_t> index, int64_t position) {
    int64_t offset = 0;
    for (int d = 0; d < shape.rank(); ++d) {
      int64_t spread = index[d] - pad.low[d], step = pad.interior[d] + 1;
      if (spread < 0 || spread % step != 0 || spread / step >= x.shape().dims[d])
        return;
      offset += spread / step * strides[d];
    }
    store(result, position, load(x, offset));
  });
  return result;
}

Tensor concatenate(const Node &node, ArrayRef<Tensor> operands) {
  Tensor result(node.shape());
  int64_t start = 0, stride = stridesOf(node.shape().dims)[node.dim()];
  for (const Tensor &operand : operands) {
    place(operand, result, start * stride);
    start += operand.shape().dims[node.dim()];
  }
  return result;
}

Tensor dynamicUpdateSlice(ArrayRef<Tensor> operands) {
  Tensor result = copyOf(operands[0]);
  place(operands[1], result, clampedOffset(result.shape(), operands[1].shape(), operands.drop_front(2)));
  return result;
}

Tensor gather(const Node &node, ArrayRef<Tensor> operands) {
  const Tensor &x = operands.front();
  Tensor result = filled(node.shape(), {});
  forEachIndexed(node.as<IndexingAttrs>(), x.shape(), node.shape(), operands.drop_front(),
                 [&](int64_t position, int64_t offset, bool) { store(result, position, load(x, offset)); });
  return result;
}

Tensors scatter(const Node &node, ArrayRef<Tensor> operands) {
  int count = node.resultCount();
  ArrayRef<Tensor> updates = operands.slice(count, count);
  Tensors results;
  for (const Tensor &x : operands.take_front(count))
    results.push_back(copyOf(x));
  ScalarRegion combine(*node.regions.front());
  std::vector<Element> arguments(2 * count);
  auto update = [&](int64_t position, int64_t offset, bool inside) {
    if (!inside)
      return;
    for (int r = 0; r < count; ++r) {
      arguments[r] = load(results[r], offset);
      arguments[count + r] = load(updates[r], position);
    }
    for (auto [result, element] : llvm::zip_equal(results, combine(arguments)))
      store(result, offset, element);
  };
  forEachIndexed(node.as<IndexingAttrs>(), node.shape(), updates.front().shape(), operands.drop_front(2 * count),
                 update);
  return results;
}

} // namespace snug::reference
