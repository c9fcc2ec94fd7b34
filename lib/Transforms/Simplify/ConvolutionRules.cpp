//===- ConvolutionRules.cpp - Skips the zeros of a dilated input ----------===//
//
// A transposed convolution, such as the gradient of a strided one, puts s - 1
// zeros between its input's elements. Each output then meets only every s-th
// tap, and which ones depends on its position modulo s:
//
//   y = conv(dilate(x, 2), w)    =>    y[0::2] = conv(x, w[0::2])
//                                      y[1::2] = conv(x, w[1::2])
//
// An infinite tap no longer turns those zeros into NaNs.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"

#include "snug/Support/Arithmetic.h"

namespace snug {
namespace {

/// Each phase is a kernel of its own, which only enough multiply-adds repay.
constexpr int64_t kMostPhases = 16, kFewestTerms = 1 << 16;

/// The outputs whose position along each spatial dimension d is `phase[d]` modulo `periods[d]`.
Value convolvePhase(Simplifier &s, const Node &node, const Shape &shape, const Dims &periods, const Dims &phase) {
  ConvolutionAttrs attrs = node.as<ConvolutionAttrs>();
  WindowAttrs &window = attrs.window;
  Value x = node.operands[0], taps = node.operands[1];
  for (auto [d, period] : llvm::enumerate(periods)) {
    if (period == 1)
      continue;
    int64_t firstTap = ((window.low[d] - phase[d]) % period + period) % period;
    if (firstTap >= window.sizes[d])
      return s.splat(shape, 0);
    taps = s.sliceDim(taps, attrs.kernel[d + 2], firstTap, window.sizes[d], period);
    window.sizes[d] = ceilDiv(window.sizes[d] - firstTap, period);
    window.baseDilations[d] = 1;
    window.low[d] = (window.low[d] - phase[d] - firstTap) / period;
    int64_t padded = shape.dims[attrs.output[d + 2]] + window.sizes[d] - 1;
    window.high[d] = padded - s.shapeOf(x).dims[attrs.input[d + 2]] - window.low[d];
  }
  return s.add(Op::Convolution, {x, taps}, {shape}, attrs)[0];
}

/// From [phases, extents...] to the array in which each phase comes in turn along its dimension.
Value interleavePhases(Simplifier &s, Value stacked, Dims extents, const Dims &periods, ArrayRef<int64_t> spatial) {
  Dims split = periods, order;
  llvm::append_range(split, extents);
  for (int64_t dim = 0; dim < int64_t(extents.size()); ++dim) {
    order.push_back(int64_t(periods.size()) + dim);
    if (int64_t d = positionOf(spatial, dim); d >= 0) {
      order.push_back(d);
      extents[dim] *= periods[d];
    }
  }
  return s.reshape(s.transpose(s.reshape(stacked, split), order), extents);
}

} // namespace

Value splitIntoPhases(Simplifier &s, const Node &node) {
  const auto &attrs = node.as<ConvolutionAttrs>();
  const Shape &whole = node.shape();
  ArrayRef<int64_t> spatial = ArrayRef(attrs.output).drop_front(2);
  Shape shape = whole;
  Dims periods = attrs.window.baseDilations;
  for (auto [d, period] : llvm::enumerate(periods)) {
    if (attrs.window.strides[d] != 1 || attrs.window.windowDilations[d] != 1 || period > kMostPhases)
      period = 1;
    shape.dims[spatial[d]] = ceilDiv(shape.dims[spatial[d]], period);
  }
  int64_t count = product(periods), depth = s.shapeOf(node.operands[1]).elements() / whole.dims[attrs.output[1]];
  if (count == 1 || count > kMostPhases || whole.elements() < kFewestTerms / depth ||
      !s.allows(isInteger(whole.type) ? Freedom::Reorder : Freedom::FiniteMath))
    return {};
  Values parts;
  for (int64_t number = 0; number < count; ++number) {
    Dims phase = stridesOf(periods);
    for (auto [position, period] : llvm::zip_equal(phase, periods))
      position = number / position % period;
    parts.push_back(convolvePhase(s, node, shape, periods, phase));
  }
  Value all = interleavePhases(s, stackAlong(s, parts, 0), shape.dims, periods, spatial);
  return s.slice(all, Dims(whole.rank(), 0), whole.dims, Dims(whole.rank(), 1));
}

} // namespace snug
