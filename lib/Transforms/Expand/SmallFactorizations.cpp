//===- SmallFactorizations.cpp - LU and QR of many small matrices, as loops -===//

#include "SmallFactorizations.h"

#include "RegionBuilder.h"
#include "snug/Graph/Term.h"

namespace snug {
namespace {

using enum ScalarOp;

/// Each trip passes over the whole batch a few times, so larger matrices need a blocked algorithm.
constexpr int64_t kLargestExtent = 128;
/// One call of the library takes about as long as this many trips.
constexpr int64_t kTripsPerCall = 4;

/// The dimensions of the matrices. A column is [batch, rows] and a row [batch, columns].
enum Dim : uint8_t { kBatch, kColumn, kRow };

/// Builds a trip.
struct Trip : LoopBuilder {
  Trip(Builder &outer, Shape matrices) : LoopBuilder(outer), shape(std::move(matrices)) {}

  Term term(Value value) { return {*this, value}; }
  Term number() { return term(index).as(DType::S32); }
  /// Each element's position along `dim` of an array like `x`.
  Term positions(Term x, int dim) { return term(iota({DType::S32, shapeOf(x).dims}, dim)); }

  Term at(Term x, int dim, Term position) {
    Dims extents = shapeOf(x).dims;
    Values starts(extents.size(), position.with(0));
    starts[dim] = position;
    extents[dim] = 1;
    return term(reshape(dynamicSlice(x, starts, extents), pick(extents, otherDims(int(extents.size()), {dim}))));
  }
  /// `line` with element `position` of each member replaced.
  Term put(Term line, Term position, Term values) {
    return select(positions(line, 1) == position, like(values, line), line);
  }

  /// One value for each member, repeated along `line`.
  Term like(Term values, Term line) { return term(broadcast(values, shapeOf(line).dims, {kBatch})); }
  Term everyColumn(Term column) { return term(broadcast(column, shape.dims, {kBatch, kRow})); }
  Term everyRow(Term row) { return term(broadcast(row, shape.dims, {kBatch, kColumn})); }
  Term fold(Term x, ScalarOp combiner) { return term(reduce(x, {shapeOf(x).rank() - 1}, combiner)); }

  Term real(Term x) { return isComplex(x.type()) ? term(apply(Real, {x})) : x; }
  Term imaginary(Term x) { return isComplex(x.type()) ? term(apply(Imag, {x})) : real(x).with(0); }
  Term conjugate(Term x) { return isComplex(x.type()) ? term(apply(Complex, {real(x), -imaginary(x)})) : x; }
  /// As LAPACK compares pivots.
  Term size(Term x) { return isComplex(x.type()) ? abs(real(x)) + abs(imaginary(x)) : abs(x); }

  /// (1 - tau v v*) a, where v is 1 in row k and `below` under it. Rows above k are left alone.
  Term reflect(Term a, Term k, Term below, Term tau) {
    Term v = select(positions(below, 1) == k, below.with(1), below), isReached = positions(a, kRow) >= k;
    Term products = fold(select(isReached, everyColumn(conjugate(v)) * a, a.with(0)), Add);
    return select(isReached, a - everyColumn(v) * everyRow(like(tau, products) * products), a);
  }

  const Shape shape;
};

Values factorLu(Builder &builder, Value matrices) {
  Trip t(builder, builder.shapeOf(matrices));
  int64_t batch = t.shape.dims[kBatch], least = std::min(t.shape.dims[kColumn], t.shape.dims[kRow]);
  Term a = t.term(t.carry(matrices)), k = t.number();
  Term pivots = t.term(t.carry(builder.splat({DType::S32, {batch, least}}, 0)));
  Term info = t.term(t.carry(builder.splat({DType::S32, {batch}}, 0)));

  Term column = t.at(a, kColumn, k), row = t.positions(column, 1);
  Term size = select(row >= k, t.size(column), t.size(column).with(-1));
  Term isLargest = (size == t.like(t.fold(size, Max), size)) | (size != size);
  Term chosen = t.fold(select(isLargest, row, row.with(double(t.shape.dims[kRow]))), Min);

  Term rows = t.positions(a, kRow), columns = t.positions(a, kColumn);
  Term isChosen = rows == t.everyColumn(t.like(chosen, column));
  Term top = t.fold(select(isChosen, a, a.with(0)), Add), pivot = t.at(top, 1, k);
  Term swapped = select(rows == k, t.everyRow(top), select(isChosen, t.everyRow(t.at(a, kRow, k)), a));
  column = select(row == t.like(chosen, row), t.like(t.at(column, 1, k), column), column);
  Term factors = t.everyColumn(column / t.like(select(pivot == 0, pivot.with(1), pivot), column));
  Term lower = select(columns == k, factors, swapped - factors * t.everyRow(top));
  return t.finishFor(least, {select((rows > k) & (columns >= k), lower, swapped), t.put(pivots, k, chosen + 1),
                             select((info == 0) & (pivot == 0), k + 1, info)});
}

Values factorQr(Builder &builder, Value matrices) {
  Trip t(builder, builder.shapeOf(matrices));
  int64_t least = std::min(t.shape.dims[kColumn], t.shape.dims[kRow]);
  Term a = t.term(t.carry(matrices)), k = t.number();
  Term scales = t.term(t.carry(builder.splat({t.shape.type, {t.shape.dims[kBatch], least}}, 0)));

  Term column = t.at(a, kColumn, k), row = t.positions(column, 1), alpha = t.at(column, 1, k);
  Term size = abs(column), zero = size.with(0);
  Term largestBelow = t.fold(select(row > k, size, zero), Max), largest = apply(Max, largestBelow, abs(alpha));
  Term isDone = (largestBelow == 0) & (t.imaginary(alpha) == 0);
  // The squares of the elements themselves could leave the range.
  Term ratio = select(row >= k, size / t.like(largest, size), zero), norm = largest * sqrt(t.fold(ratio * ratio, Add));
  Term beta = select(isDone, alpha, select(t.real(alpha) < 0, norm, -norm).as(a.type()));
  Term tau = select(isDone, alpha.with(0), (beta - alpha) / beta);
  Term below = column / t.like(select(isDone, alpha.with(1), alpha - beta), column);

  Term columns = t.positions(a, kColumn), own = select(row > k, below, t.put(column, k, beta));
  Term next =
      select(columns > k, t.reflect(a, k, below, t.conjugate(tau)), select(columns == k, t.everyColumn(own), a));
  return t.finishFor(least, {next, t.put(scales, k, tau)});
}

Values formQ(Builder &builder, Value matrices, Value scales) {
  Trip t(builder, builder.shapeOf(matrices));
  int64_t count = builder.shapeOf(scales).dims.back();
  auto counter = [&](int dim) { return Term(builder, builder.iota({DType::S32, t.shape.dims}, dim)); };
  Term q = t.term(t.carry((counter(kColumn) == counter(kRow)).as(t.shape.type))), k = double(count - 1) - t.number();
  Term below = t.at(t.term(t.capture(matrices)), kColumn, k), tau = t.at(t.term(t.capture(scales)), 1, k);
  return t.finishFor(count, {select(t.positions(q, kColumn) >= k, t.reflect(q, k, below, tau), q)});
}

} // namespace

Values expandSmallFactorization(Builder &builder, const Node &node) {
  using enum LapackAttrs::Routine;
  const auto &attrs = node.as<LapackAttrs>();
  Dims extents = builder.shapeOf(node.operands[0]).dims;
  int64_t batch = product(ArrayRef(extents).drop_back(2));
  auto [least, most] = std::minmax(extents.end()[-2], extents.back());
  if (attrs.routine > Orgqr || least == 0 || most > kLargestExtent || least > kTripsPerCall * batch)
    return {};
  Values flat;
  for (Value operand : node.operands) {
    Dims own = builder.shapeOf(operand).dims;
    flat.push_back(builder.reshape(operand, joined({batch}, ArrayRef(own).drop_front(attrs.batchRank))));
  }
  Values results = attrs.routine == Getrf   ? factorLu(builder, flat[0])
                   : attrs.routine == Geqrf ? factorQr(builder, flat[0])
                                            : formQ(builder, flat[0], flat[1]);
  for (auto [result, shape] : llvm::zip_equal(results, node.shapes))
    result = builder.reshape(result, shape.dims);
  return results;
}

} // namespace snug
