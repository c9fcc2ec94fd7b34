//===- SparseCalls.cpp - Products with a matrix in compressed sparse rows -===//

#include "Lowering/Rules.h"
#include "snug/Graph/Term.h"

namespace snug::import {
namespace {

/// Each entry's row is the number of rows that end at or before it. That is past the last row for padding.
Value rowOfEachEntry(Builder &builder, Value starts, int64_t entries) {
  Shape bounds = builder.shapeOf(starts), counts{bounds.type, {entries}};
  Value ends = builder.sliceDim(starts, 0, 1, bounds.dims[0]);
  Region add = combinerRegion(ScalarOp::Add, bounds.type);
  Value ending = builder.add(Op::Scatter, {builder.splat(counts, 0), builder.splat(builder.shapeOf(ends), 1), ends},
                             {counts}, IndexingAttrs{{0}, {-1}, {0}}, {add})[0];
  return builder.add(Op::Scan, {ending}, {counts}, ScanAttrs{}, {add})[0];
}

/// Takes the entries, where each row starts, each entry's column, and a vector or matrix.
Values lowerCsrProduct(Instruction &op) {
  op.expectOperands(4);
  Builder &builder = op.builder;
  Shape data = op.shape(0), starts = op.shape(1), dense = op.shape(3), result = op.resultShape();
  op.require(data.rank() == 1 && isInteger(starts.type) && op.shape(2) == Shape{starts.type, data.dims} &&
                 (dense.rank() == 1 || dense.rank() == 2) && result.rank() == dense.rank() &&
                 starts.dims == Dims{result.dims[0] + 1} &&
                 ArrayRef(dense.dims).drop_front() == ArrayRef(result.dims).drop_front() && data.type == dense.type &&
                 data.type == result.type,
             "cannot make {} from entries of {}, rows of {}, columns of {} and {}", result, data, starts, op.shape(2),
             dense);
  Value zeros = builder.splat(result, 0);
  if (data.elements() == 0 || dense.elements() == 0 || result.elements() == 0)
    return {zeros};
  IndexingAttrs byRow{{0}, dense.rank() == 1 ? Dims{-1} : Dims{-1, 1}, {0}};
  Shape terms{data.type, joined(data.dims, ArrayRef(dense.dims).drop_front())};
  Term read(builder, builder.add(Op::Gather, {op.operand(3), op.operand(2)}, {terms}, byRow)[0]);
  Value products = read * Term(builder, builder.broadcast(op.operand(0), terms.dims, {0}));
  byRow.repeatable = true;
  return builder.add(Op::Scatter, {zeros, products, rowOfEachEntry(builder, op.operand(1), data.dims[0])}, {result},
                     byRow, {combinerRegion(ScalarOp::Add, data.type)});
}

} // namespace

void addSparseCalls(Rules &rules) { rules["cpu_csr_sparse_dense_ffi"] = lowerCsrProduct; }

} // namespace snug::import
