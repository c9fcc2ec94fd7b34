//===- TridiagonalCalls.cpp - Tridiagonal solves as two loops over the rows ===//
//
// Gaussian elimination with partial pivoting, as LAPACK's gtsv does it. Every
// system of a batch takes each step at once. The solve for inverse iteration, whose
// matrices are singular on purpose, follows lagtf and lagts: it compares pivots
// relative to their rows, and enlarges any that would overflow the solution.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Rules.h"
#include "Lowering/Stepping.h"
#include "snug/Graph/Term.h"

#include <llvm/ADT/STLExtras.h>

#include <cfloat>
#include <cmath>
#include <numbers>

namespace snug::import {
namespace {

/// Three neighbouring coefficients of an equation, and its right-hand sides.
using Row = SmallVector<Term, 4>;

/// Builds the body of a step. A coefficient has the batch's dimensions, and the sides one more.
struct Step {
  Shape coefficient, sides;
  bool perturbs = false;
  Builder builder;

  Term parameter(const Shape &shape) { return {builder, builder.parameter(shape)}; }
  Term realParameter() { return parameter({realType(coefficient.type), coefficient.dims}); }
  Row row() { return {parameter(coefficient), parameter(coefficient), parameter(coefficient), parameter(sides)}; }
  Term forEachSide(Term x) { return {builder, builder.broadcast(x, sides.dims, sequence(coefficient.rank()))}; }
};

/// Takes the next row and the carried one, with that one's size if it perturbs. Returns the pivot row, and carries the
/// other without its first coefficient.
Region eliminationStep(Step step) {
  Row next = step.row(), carried = step.row(), pivot, other;
  Term swaps = abs(carried[0]) < abs(next[0]), nextSize = abs(next[0]) + abs(next[1]) + abs(next[2]);
  if (step.perturbs)
    swaps = (next[0] != 0) & ((carried[0] == 0) | (abs(carried[0]) / step.realParameter() < abs(next[0]) / nextSize));
  for (int i = 0; i < 4; ++i) {
    Term swapsHere = i < 3 ? swaps : step.forEachSide(swaps);
    pivot.push_back(select(swapsHere, next[i], carried[i]));
    other.push_back(select(swapsHere, carried[i], next[i]));
  }
  Term factor = other[0] / pivot[0];
  if (step.perturbs)
    factor = select(other[0] == 0, factor.with(0), factor);
  Term first = other[1] - factor * pivot[1], second = other[2] - factor * pivot[2];
  Values results(pivot.begin(), pivot.end());
  llvm::append_values(results, first, second, step.builder.splat(step.coefficient, 0),
                      other[3] - step.forEachSide(factor) * pivot[3]);
  if (step.perturbs)
    results.push_back(select(swaps, abs(first) + abs(second), nextSize));
  return step.builder.finishRegion(results);
}

double leastNormal(DType real) { return real == DType::F32 ? FLT_MIN : DBL_MIN; }

/// Divides by a pivot that has grown by `nudge`, then twice that and so on, until the quotient cannot overflow.
Term divideSafely(Step &step, Term sides, Term pivot, Term nudge) {
  Builder &builder = step.builder;
  double tiny = leastNormal(nudge.type());
  Term largest(builder, builder.reduce(abs(sides), {step.sides.rank() - 1}, ScalarOp::Max));
  Term size = abs(pivot), needed = select(size < 1, largest * tiny, size.with(0));
  nudge = apply(ScalarOp::Max, nudge, nudge.with(tiny));
  Term doublings = apply(ScalarOp::Ceil, log((needed - size) / nudge + 1) / std::numbers::ln2);
  Term growth = nudge * (apply(ScalarOp::Pow, nudge.with(2), apply(ScalarOp::Max, doublings, nudge.with(1))) - 1);
  Term real = isComplex(pivot.type()) ? apply(ScalarOp::Real, pivot) : pivot;
  growth = select(Term(builder, totalOrderKey(builder, real)) < 0, -growth, growth);
  pivot = select((size == 0) | (size < needed), pivot + growth.as(pivot.type()), pivot);
  return sides / step.forEachSide(pivot);
}

/// Takes a pivot row, and carries the two unknowns after its own. If it perturbs, it also takes by how much.
Region substitutionStep(Step step) {
  Row row = step.row();
  Term second = step.parameter(step.sides), third = step.parameter(step.sides);
  Term rest = row[3] - step.forEachSide(row[1]) * second - step.forEachSide(row[2]) * third;
  Term first = step.perturbs ? divideSafely(step, rest, row[0], step.realParameter()) : rest / step.forEachSide(row[0]);
  return step.builder.finishRegion({first, first, second});
}

/// Returns the solution, and whether each system is singular.
std::pair<Value, Value> solve(Instruction &op, bool perturbs = false) {
  op.expectOperands(4);
  Builder &builder = op.builder;
  Shape b = op.shape(3), diagonal = op.shape(1);
  op.require(b.rank() >= 2 && isLapackType(b.type) && diagonal == withoutDim(b, b.rank() - 1) &&
                 op.shape(0) == diagonal && op.shape(2) == diagonal,
             "cannot solve for {} with diagonals of {}, {} and {}", b, op.shape(0), diagonal, op.shape(2));
  int64_t dim = b.rank() - 2, rows = b.dims[dim];
  Shape coefficient = withoutDim(diagonal, dim), sides = withoutDim(b, dim);
  if (rows == 0)
    return {op.operand(3), builder.splat({DType::Pred, coefficient.dims}, 0)};
  auto padEnd = [&](Value x, int64_t count) {
    Dims zeros(builder.shapeOf(x).rank(), 0), high = zeros;
    high[dim] = count;
    return builder.pad(x, builder.scalar(b.type, 0), zeros, high, zeros);
  };
  auto firstOf = [&](Value x) {
    return builder.reshape(builder.sliceDim(x, dim, 0, 1), withoutDim(builder.shapeOf(x), dim).dims);
  };
  auto sizeOf = [&](Value x) { return abs(Term(builder, x)); };

  // The last of the upper diagonal is outside the matrix. A row of zeros after the last one ends the elimination.
  Value upper = padEnd(builder.sliceDim(op.operand(2), dim, 0, rows - 1), 1);
  Stepping down{
      .carries = {firstOf(op.operand(1)), firstOf(upper), builder.splat(coefficient, 0), firstOf(op.operand(3))},
      .dim = dim};
  if (perturbs)
    down.carries.push_back(sizeOf(down.carries[0]) + sizeOf(down.carries[1]));
  for (Value x : {op.operand(0), op.operand(1), upper, op.operand(3)})
    down.inputs.push_back(padEnd(builder.sliceDim(x, dim, 1, rows), 1));
  Values pivots = stepAlong(builder, eliminationStep({coefficient, sides, perturbs}), down);
  pivots.truncate(4);
  Stepping up{.inputs = pivots, .carries = Values(2, builder.splat(sides, 0)), .dim = dim, .reverse = true};
  if (perturbs) {
    Term sizes = apply(ScalarOp::Max, sizeOf(pivots[0]), apply(ScalarOp::Max, sizeOf(pivots[1]), sizeOf(pivots[2])));
    double epsilon = std::ldexp(1.0, -infoOf(sizes.type()).fractionBits);
    up.invariants = {Term(builder, builder.reduce(sizes, {dim}, ScalarOp::Max)) * epsilon};
  }
  return {stepAlong(builder, substitutionStep({coefficient, sides, perturbs}), up).front(),
          builder.reduce(Term(builder, pivots.front()) == 0, {dim}, ScalarOp::Or)};
}

/// JAX does not read the diagonals that LAPACK overwrites.
Values lowerGtsv(Instruction &op) {
  auto [solution, isSingular] = solve(op);
  return {op.operand(0), op.operand(1), op.operand(2), solution, op.builder.convert(isSingular, DType::S32)};
}

} // namespace

void addTridiagonalCalls(Rules &rules) {
  for (std::string type : {"s", "d", "c", "z"})
    rules["lapack_" + type + "gtsv_ffi"] = lowerGtsv;
  rules["cusparse_gtsv2_ffi"] = rules["hipsparse_gtsv2_ffi"] = [](Instruction &op) { return Values{solve(op).first}; };
  for (const char *target :
       {"tridiagonal_solve_perturbed_ffi", "cu_tridiagonal_solve_perturbed", "hip_tridiagonal_solve_perturbed"})
    rules[target] = [](Instruction &op) { return Values{solve(op, /*perturbs=*/true).first}; };
}

} // namespace snug::import
