//===- TridiagonalCalls.cpp - Tridiagonal solves as two loops over the rows ===//
//
// Gaussian elimination with partial pivoting, as LAPACK's gtsv does it. Every
// system of a batch takes each step at once.
//
//===----------------------------------------------------------------------===//

#include "Lowering/Rules.h"
#include "Lowering/Stepping.h"
#include "snug/Graph/Term.h"

namespace snug::import {
namespace {

/// Three neighbouring coefficients of an equation, and its right-hand sides.
using Row = SmallVector<Term, 4>;

/// Builds the body of a step. A coefficient has the batch's dimensions, and the sides one more.
struct Step {
  Shape coefficient, sides;
  Builder builder;

  Term parameter(const Shape &shape) { return {builder, builder.parameter(shape)}; }
  Row row() { return {parameter(coefficient), parameter(coefficient), parameter(coefficient), parameter(sides)}; }
  Term forEachSide(Term x) { return {builder, builder.broadcast(x, sides.dims, sequence(coefficient.rank()))}; }
};

/// Takes the next row and the carried one. Returns the pivot row, and carries the other without its first coefficient.
Region eliminationStep(Step step) {
  Row next = step.row(), carried = step.row(), pivot, other;
  Term swaps = abs(carried[0]) < abs(next[0]);
  for (int i = 0; i < 4; ++i) {
    Term swapsHere = i < 3 ? swaps : step.forEachSide(swaps);
    pivot.push_back(select(swapsHere, next[i], carried[i]));
    other.push_back(select(swapsHere, carried[i], next[i]));
  }
  Term factor = other[0] / pivot[0];
  return step.builder.finishRegion({pivot[0], pivot[1], pivot[2], pivot[3], other[1] - factor * pivot[1],
                                    other[2] - factor * pivot[2], step.builder.splat(step.coefficient, 0),
                                    other[3] - step.forEachSide(factor) * pivot[3]});
}

/// Takes a pivot row, and carries the two unknowns after its own.
Region substitutionStep(Step step) {
  Row row = step.row();
  Term second = step.parameter(step.sides), third = step.parameter(step.sides);
  Term first =
      (row[3] - step.forEachSide(row[1]) * second - step.forEachSide(row[2]) * third) / step.forEachSide(row[0]);
  return step.builder.finishRegion({first, first, second});
}

/// Returns the solution, and whether each system is singular.
std::pair<Value, Value> solve(Instruction &op) {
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

  // The last of the upper diagonal is outside the matrix. A row of zeros after the last one ends the elimination.
  Value upper = padEnd(builder.sliceDim(op.operand(2), dim, 0, rows - 1), 1);
  Stepping down{
      .carries = {firstOf(op.operand(1)), firstOf(upper), builder.splat(coefficient, 0), firstOf(op.operand(3))},
      .dim = dim};
  for (Value x : {op.operand(0), op.operand(1), upper, op.operand(3)})
    down.inputs.push_back(padEnd(builder.sliceDim(x, dim, 1, rows), 1));
  Values pivots = stepAlong(builder, eliminationStep({coefficient, sides}), down);
  pivots.truncate(4);
  Stepping up{.inputs = pivots, .carries = Values(2, builder.splat(sides, 0)), .dim = dim, .reverse = true};
  return {stepAlong(builder, substitutionStep({coefficient, sides}), up).front(),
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
}

} // namespace snug::import
