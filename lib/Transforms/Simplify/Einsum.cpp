//===- Einsum.cpp - Finds and builds the best order for a product ---------===//
//
// Tries every way to split the factors in two, by dynamic programming over
// subsets: 3^n steps, for the few factors that a rule collects.
//
//===----------------------------------------------------------------------===//

#include "Einsum.h"

#include <bit>
#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

/// A micro-kernel needs this many rows, columns and terms, and then does this many multiply-adds in one unit of work.
constexpr double kSmallestMatrixSide = 4, kMatrixSpeed = 8;

double sizeOf(const Dims &extents, uint64_t labels) {
  double size = 1;
  for (; labels; labels &= labels - 1)
    size *= double(extents[std::countr_zero(labels)]);
  return size;
}

class Order {
public:
  explicit Order(const Einsum &einsum) : einsum(einsum), all((1U << einsum.factors.size()) - 1), steps(all + 1) {
    std::vector<uint64_t> present(all + 1);
    for (unsigned set = 1; set <= all; ++set)
      present[set] = present[set & (set - 1)] | maskOf(einsum.factors[std::countr_zero(set)].labels);
    for (unsigned set = 1; set <= all; ++set) {
      Step &step = steps[set];
      step.labels = present[set] & (present[all & ~set] | maskOf(einsum.result));
      if (std::has_single_bit(set))
        step.cost.work = step.labels == present[set] ? 0 : sizeOf(einsum.extents, present[set]);
      else
        split(set);
    }
  }

  EinsumCost cost() const { return steps[all].cost; }

  Value evaluate(Simplifier &s) const {
    Labelled product = multiplied(s, build(s, all));
    uint64_t present = maskOf(einsum.result);
    for (const Labelled &factor : einsum.factors)
      present |= maskOf(factor.labels);
    // A summed label that no factor has repeats every term.
    for (auto [label, extent] : llvm::enumerate(einsum.extents))
      if (!(present >> label & 1) && extent != 1)
        product.value = s.apply(Mul, {product.value, s.scalar(einsum.type, double(extent))});
    if (einsum.isNegated)
      product.value = s.apply(Neg, {product.value});
    return spread(s, product, einsum.result);
  }

private:
  /// The best way to multiply a set of factors.
  struct Step {
    uint64_t labels = 0;
    EinsumCost cost;
    unsigned first = 0;
  };

  void split(unsigned set) {
    Step &step = steps[set];
    step.cost.work = INFINITY;
    for (unsigned first = (set - 1) & set; first; first = (first - 1) & set) {
      const Step &a = steps[first], &b = steps[set ^ first];
      if (first > (set ^ first) || a.cost.work + b.cost.work >= step.cost.work)
        continue;
      double work = a.cost.work + b.cost.work + pairCost(einsum.extents, a.labels, b.labels, step.labels);
      if (work < step.cost.work) {
        step.first = first;
        step.cost = {work,
                     std::max({a.cost.largestElements, b.cost.largestElements, sizeOf(einsum.extents, step.labels)})};
      }
    }
  }

  Value spread(Simplifier &s, const Labelled &factor, const Dims &labels) const {
    Dims dims;
    for (int64_t label : factor.labels)
      dims.push_back(positionOf(labels, label));
    return s.broadcast(factor.value, pick(einsum.extents, labels), dims);
  }

  Labelled multiplied(Simplifier &s, const Labelled &factor) const {
    return {factor.divides ? s.apply(Div, {s.scalar(einsum.type, 1), factor.value}) : factor.value, factor.labels};
  }

  Labelled summed(Simplifier &s, Labelled factor, uint64_t kept) const {
    Dims dims, labels;
    for (auto [d, label] : llvm::enumerate(factor.labels))
      (kept >> label & 1) ? labels.push_back(label) : dims.push_back(int64_t(d));
    return dims.empty() ? factor : Labelled{s.reduce(multiplied(s, factor).value, dims, Add), labels};
  }

  Labelled build(Simplifier &s, unsigned set) const {
    const Step &step = steps[set];
    if (std::has_single_bit(set))
      return summed(s, einsum.factors[std::countr_zero(set)], step.labels);
    Labelled a = build(s, step.first), b = build(s, set ^ step.first);
    uint64_t inA = maskOf(a.labels), inB = maskOf(b.labels);
    // The larger factor keeps its layout.
    bool bLeads = sizeOf(einsum.extents, inB) > sizeOf(einsum.extents, inA);
    Dims labels = bLeads ? b.labels : a.labels;
    for (int64_t label : bLeads ? a.labels : b.labels)
      if (!llvm::is_contained(labels, label))
        labels.push_back(label);

    if ((inA | inB) != step.labels && inA != inB) {
      if (set == all)
        labels = einsum.result;
      llvm::erase_if(labels, [&](int64_t label) { return !(step.labels >> label & 1); });
      return {dotOf(s, multiplied(s, a), multiplied(s, b), labels, einsum.type), labels};
    }
    if (a.divides)
      std::swap(a, b);
    Value product = s.apply(b.divides ? Div : Mul, {spread(s, multiplied(s, a), labels), spread(s, b, labels)});
    return summed(s, {product, labels}, step.labels);
  }

  const Einsum &einsum;
  unsigned all;
  std::vector<Step> steps;
};

} // namespace

uint64_t maskOf(const Dims &labels) {
  uint64_t mask = 0;
  for (int64_t label : labels)
    mask |= uint64_t(1) << label;
  return mask;
}

double pairCost(const Dims &extents, uint64_t a, uint64_t b, uint64_t result) {
  double points = sizeOf(extents, a | b);
  if ((a | b) == result)
    return points;
  double side = std::min({sizeOf(extents, a & ~b), sizeOf(extents, b & ~a), sizeOf(extents, (a | b) & ~result)});
  if (side < kSmallestMatrixSide)
    return 2 * points;
  return points / kMatrixSpeed + sizeOf(extents, a) + sizeOf(extents, b) + sizeOf(extents, result);
}

EinsumCost costOf(const Einsum &einsum) { return Order(einsum).cost(); }

bool needsWiderRange(const Einsum &einsum) {
  ArrayRef<Labelled> factors = einsum.factors;
  if (!isFloat(einsum.type))
    return false;
  if (factors.size() > 2 || llvm::any_of(factors, [](const Labelled &factor) { return factor.divides; }))
    return true;
  return factors.size() == 2 && ((maskOf(factors[0].labels) ^ maskOf(factors[1].labels)) & ~maskOf(einsum.result));
}

bool canEvaluate(const Einsum &einsum) { return einsum.type != DType::F64 || !needsWiderRange(einsum); }

Value evaluate(Simplifier &s, const Einsum &einsum) {
  Einsum wide = einsum;
  if (wide.factors.empty())
    wide.factors.push_back({s.scalar(einsum.type, 1), {}});
  if (needsWiderRange(einsum))
    wide.type = DType::F64;
  for (Labelled &factor : wide.factors)
    factor.value = s.convert(factor.value, wide.type);
  return s.convert(Order(wide).evaluate(s), einsum.type);
}

Value dotOf(Builder &s, const Labelled &a, const Labelled &b, const Dims &result, DType type, Precision precision) {
  Dims order = result;
  DotAttrs labels{a.labels, b.labels, precision};
  for (int64_t &label : llvm::concat<int64_t>(labels.lhs, labels.rhs)) {
    if (!llvm::is_contained(order, label))
      order.push_back(label);
    label = positionOf(order, label);
  }
  return s.dot(a.value, b.value, labels, int(result.size()), type);
}

} // namespace snug
