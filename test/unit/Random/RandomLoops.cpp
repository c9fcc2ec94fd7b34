//===- RandomLoops.cpp - Random loops as JAX writes them ------------------===//

#include "Dice.h"
#include "RandomGraph.h"
#include "snug/Graph/Builder.h"

#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

using enum ScalarOp;

/// Builds a While that counts in S32, as JAX writes a scan.
Values scan(Builder &outer, int64_t trips, Values carries, ArrayRef<Value> invariants,
            llvm::function_ref<Values(Builder &, Value, ArrayRef<Value>)> step) {
  size_t carryCount = carries.size();
  carries.insert(carries.begin(), outer.scalar(DType::S32, 0));
  llvm::append_range(carries, invariants);
  Builder condition, body;
  Values state;
  SmallVector<Shape> shapes;
  for (Value operand : carries) {
    condition.parameter(shapes.emplace_back(outer.shapeOf(operand)));
    state.push_back(body.parameter(shapes.back()));
  }
  shapes.resize(carryCount + 1);
  Value test = condition.apply(Lt, {Value{0, 0}, condition.scalar(DType::S32, double(trips))});
  Values next = step(body, state[0], ArrayRef(state).drop_front());
  next.insert(next.begin(), body.apply(Add, {state[0], body.scalar(DType::S32, 1)}));
  Values results = outer.add(Op::While, carries, shapes, {}, {condition.finishRegion({test}), body.finishRegion(next)});
  return Values(llvm::drop_begin(results));
}

Values startsAt(Builder &b, Value stack, Value position) {
  Values starts(b.shapeOf(stack).rank(), b.scalar(DType::S32, 0));
  starts[0] = position;
  return starts;
}

Value store(Builder &b, Value stack, Value position, Value step) {
  Dims extents = b.shapeOf(stack).dims;
  extents[0] = 1;
  return b.dynamicUpdateSlice(stack, b.reshape(step, extents), startsAt(b, stack, position));
}

Value loadFromEnd(Builder &b, Value stack, Value count) {
  Dims extents = b.shapeOf(stack).dims;
  Value position = b.apply(Sub, {b.scalar(DType::S32, double(std::exchange(extents[0], 1) - 1)), count});
  return b.reshape(b.dynamicSlice(stack, startsAt(b, stack, position), extents), Dims(llvm::drop_begin(extents)));
}

} // namespace

Graph randomLoopPair(uint64_t seed) {
  Dice dice(seed);
  // Some stacks are large enough for work to move across the loop's boundary.
  int64_t trips = 2 + dice.below(70), width = dice.oneIn(4) ? 33000 / trips + 1 : 3;
  bool storesBackwards = dice.oneIn(3), readsBackwards = dice.oneIn(5) == storesBackwards, isMap = dice.oneIn(5);
  Shape row{DType::F64, {width}}, stack{DType::F64, {trips, width}};
  auto position = [&](Builder &b, Value i, bool backwards) -> Values {
    return {backwards ? b.apply(Sub, {b.scalar(DType::S32, double(trips - 1)), i}) : i, b.scalar(DType::S32, 0)};
  };
  auto read = [&](Builder &b, Value array, Value i, bool backwards) {
    return b.reshape(b.dynamicSlice(array, position(b, i, backwards), {1, width}), {width});
  };

  Builder outer;
  Value start = outer.parameter(row), source = outer.parameter(stack), zeros = outer.splat(stack, 0);
  Value inputs = outer.apply(Mul, {source, outer.broadcast(start, stack.dims, {1})});
  Values forward =
      scan(outer, trips, {start, zeros, zeros, zeros}, {inputs}, [&](Builder &b, Value i, ArrayRef<Value> in) {
        Value x = b.apply(Add, {read(b, in[4], i, storesBackwards), b.convert(i, row.type)});
        Value state = b.apply(Sin, {isMap ? x : b.apply(Add, {in[0], x})});
        Values next{state};
        for (Value kept : {state, b.apply(Mul, {state, x}), b.apply(Neg, {state})})
          next.push_back(
              b.dynamicUpdateSlice(in[next.size()], b.reshape(kept, {1, width}), position(b, i, storesBackwards)));
        return next;
      });
  Values results =
      scan(outer, trips, {forward[0]}, {forward[1], forward[2]}, [&](Builder &b, Value i, ArrayRef<Value> in) {
        Value decayed = b.apply(Mul, {in[0], read(b, in[1], i, readsBackwards)});
        return Values{
            b.apply(Add, {b.apply(Mul, {decayed, b.convert(b.apply(Ne, {i, b.scalar(DType::S32, 3)}), row.type)}),
                          read(b, in[2], i, readsBackwards)})};
      });

  Value late =
      dice.oneIn(5) ? outer.broadcast(results[0], stack.dims, {1}) : outer.apply(Neg, {outer.parameter(stack)});
  Value output = dice.oneIn(2) ? forward[3] : outer.apply(Mul, {forward[3], late});
  int64_t first = dice.below(trips);
  if (dice.oneIn(2))
    results.push_back(outer.sliceDim(output, 0, first, first + 1 + dice.below(trips - first), 1 + dice.below(9)));
  if (!dice.oneIn(3))
    results.push_back(outer.reduce(output, dice.oneOf<Dims>({{0}, {1}, {0, 1}}), dice.oneOf({Add, Max})));
  if (dice.oneIn(2))
    results.push_back(outer.dot(output, dice.oneIn(2) ? forward[3] : source, {{1, 0}, {1, 0}}, 1, row.type));
  if (dice.oneIn(2)) {
    int64_t skipped = 1 + dice.below(trips / 2), shift = dice.below(2), count = trips - skipped;
    Value tail =
        outer.apply(Mul, {outer.sliceDim(forward[3], 0, skipped, trips),
                          outer.sliceDim(dice.oneOf({source, forward[3]}), 0, skipped - shift, trips - shift)});
    results.push_back(outer.reduce(tail, {0}, dice.oneOf({Add, Max})));
    int64_t low = skipped - dice.below(2);
    output = outer.pad(tail, outer.scalar(row.type, 1), {low, 0}, {trips - count - low, 0}, {0, 0});
  }
  if (dice.oneIn(2)) {
    Value sparse = outer.pad(outer.sliceDim(source, 0, 0, trips, 3), outer.scalar(row.type, 0), {0, 0},
                             {(trips - 1) % 3, 0}, {2, 0});
    results.push_back(
        scan(outer, trips, {start}, {dice.oneIn(2) ? sparse : output}, [&](Builder &b, Value i, ArrayRef<Value> in) {
          return Values{b.apply(Sub, {read(b, in[1], i, readsBackwards), in[0]})};
        })[0]);
  }
  return outer.finish(results);
}

Graph randomLoopNest(uint64_t seed) {
  Dice dice(seed);
  int64_t rounds = 2 + dice.below(9), steps = 2 + dice.below(20), width = dice.oneIn(4) ? 33000 / steps + 1 : 80;
  bool isMap = dice.oneIn(3), isNormalised = dice.oneIn(2);
  Shape row{DType::F64, {width}}, inner{DType::F64, {steps, width}}, nest{DType::F64, {rounds, steps, width}};

  Builder outer;
  Values state{outer.parameter(row), outer.splat(nest, 0), outer.splat(nest, 0)};
  state = scan(outer, rounds, state, {}, [&](Builder &round, Value r, ArrayRef<Value> kept) {
    Values made{kept[0], round.splat(inner, 0), round.splat(inner, 0)};
    made = scan(round, steps, made, {kept[0]}, [&](Builder &b, Value i, ArrayRef<Value> in) {
      Value x = b.apply(Sin, {b.apply(Add, {in[isMap ? 3 : 0], b.convert(i, row.type)})});
      x = isNormalised ? b.apply(Sub, {x, b.reduce(x, {0}, Max)}) : x;
      return Values{x, store(b, in[1], i, x), store(b, in[2], i, b.apply(Neg, {x}))};
    });
    return Values{made[0], store(round, kept[1], r, made[1]), store(round, kept[2], r, made[2])};
  });
  return outer.finish(
      scan(outer, rounds, {state[0]}, {state[1], state[2]}, [&](Builder &round, Value r, ArrayRef<Value> kept) {
        Values stacks{loadFromEnd(round, kept[1], r), loadFromEnd(round, kept[2], r)};
        return scan(round, steps, {kept[0]}, stacks, [&](Builder &b, Value i, ArrayRef<Value> in) {
          Value decayed = b.apply(Mul, {b.apply(Mul, {in[0], b.scalar(row.type, 0.5)}), loadFromEnd(b, in[1], i)});
          return Values{b.apply(Add, {decayed, loadFromEnd(b, in[2], i)})};
        });
      }));
}

Graph randomAccumulation(uint64_t seed, bool isLinear) {
  Dice dice(seed);
  Shape row{DType::F32, {520}}, matrix{DType::F32, {520, 520}};
  Builder outer;
  Values state{outer.parameter(row), outer.splat(matrix, 0)};
  state = scan(outer, 2, state, {}, [&](Builder &b, Value, ArrayRef<Value> in) {
    Value x = b.apply(Sub, {in[0], b.reduce(in[0], {0}, Max)});
    Value term = b.apply(Mul, {b.broadcast(x, matrix.dims, {0}), b.broadcast(in[0], matrix.dims, {1})});
    return Values{x, b.apply(dice.oneOf({Add, Sub}), {in[1], term})};
  });
  Value scaled = outer.apply(Mul, {state[1], isLinear ? outer.parameter(matrix) : state[1]});
  return outer.finish({outer.reduce(scaled, {dice.below(2)}, Add),
                       outer.dot(state[1], outer.parameter(row), {{0, 1}, {1}}, 1, row.type)});
}

} // namespace snug
