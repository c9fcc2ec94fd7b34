//===- Stepping.cpp - Loops that step along a dimension -------------------===//

#include "Stepping.h"

#include "Instruction.h"
#include "snug/Graph/Term.h"

#include <llvm/ADT/STLExtras.h>

namespace snug::import {
namespace {

Shape withDim(Shape shape, int64_t dim, int64_t extent) {
  shape.dims.insert(shape.dims.begin() + dim, extent);
  return shape;
}

} // namespace

Shape withoutDim(Shape shape, int64_t dim) {
  shape.dims.erase(shape.dims.begin() + dim);
  return shape;
}

Values stepAlong(Builder &builder, const Region &body, const Stepping &stepping) {
  int64_t dim = stepping.dim, trips = builder.shapeOf(stepping.inputs.front()).dims[dim];
  SmallVector<Shape, 2> returned = shapesOf(*body, body->results);
  ArrayRef<Shape> slices = ArrayRef(returned).drop_back(stepping.carries.size());
  Values operands;
  for (const Shape &slice : slices)
    operands.push_back(builder.undefined(withDim(slice, dim, trips)));
  operands.append(stepping.carries);
  SmallVector<Shape, 2> shapes = shapesOf(builder.graph(), operands);
  if (trips == 0)
    return operands;

  Builder trip;
  Term index(trip, trip.parameter({DType::S64, {}}));
  if (stepping.reverse)
    index = double(trips - 1) - index;
  auto startsOf = [&](const Shape &slice) {
    Values starts(slice.rank() + 1, index.with(0));
    starts[dim] = index;
    return starts;
  };
  Values carried, arguments;
  for (const Shape &shape : shapes)
    carried.push_back(trip.parameter(shape));
  for (Value input : stepping.inputs) {
    Shape slice = withoutDim(builder.shapeOf(input), dim);
    Value whole = trip.parameter(builder.shapeOf(input));
    arguments.push_back(
        trip.reshape(trip.dynamicSlice(whole, startsOf(slice), withDim(slice, dim, 1).dims), slice.dims));
  }
  llvm::append_range(arguments, llvm::drop_begin(carried, slices.size()));
  for (Value invariant : stepping.invariants)
    arguments.push_back(trip.parameter(builder.shapeOf(invariant)));
  Values next = trip.add(Op::Call, arguments, returned, {}, {body});
  for (auto [i, slice] : llvm::enumerate(slices))
    next[i] = trip.dynamicUpdateSlice(carried[i], trip.reshape(next[i], withDim(slice, dim, 1).dims), startsOf(slice));

  operands.append(stepping.inputs);
  operands.append(stepping.invariants);
  return builder.add(Op::For, operands, shapes, ForAttrs{trips}, {trip.finishRegion(next)});
}

} // namespace snug::import
