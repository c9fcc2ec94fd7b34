// RUN: snug-opt %s --split-input-file --snug-shrink --verify --snug-print-graph | FileCheck %s
// RUN: snug-opt %s --split-input-file --strict-math --snug-shrink --snug-print-graph \
// RUN:   | FileCheck %s --check-prefix=STRICT

// (a @ b) @ v is a @ (b @ v), in a type wide enough for any b @ v.
// CHECK-LABEL: graph @chain{{$}}
// CHECK-NOT:   f32[64,64]
// CHECK:       f64[8] dot(
// STRICT-LABEL: graph @chain{{$}}
// STRICT:      f32[64,64] dot(
HloModule chain
ENTRY main {
  a = f32[64,8] parameter(0)
  b = f32[8,64] parameter(1)
  v = f32[64] parameter(2)
  ab = f32[64,64] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT r = f32[64] dot(ab, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// Another intermediate could overflow or lose digits.
// CHECK-LABEL: graph @chain_of_halves{{$}}
// CHECK:       f16[64,64] dot(
HloModule chain_of_halves
ENTRY main {
  a = f16[64,8] parameter(0)
  b = f16[8,64] parameter(1)
  v = f16[64] parameter(2)
  ab = f16[64,64] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT r = f16[64] dot(ab, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// The squared norm of an outer product is a product of squared norms.
// CHECK-LABEL: graph @outer_product{{$}}
// CHECK-NOT:   f32[64,64]
// CHECK:       return
HloModule outer_product
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[64] parameter(0)
  y = f32[64] parameter(1)
  a = f32[64,64] broadcast(x), dimensions={0}
  b = f32[64,64] broadcast(y), dimensions={1}
  p = f32[64,64] multiply(a, b)
  q = f32[64,64] multiply(p, p)
  zero = f32[] constant(0)
  ROOT r = f32[] reduce(q, zero), dimensions={0,1}, to_apply=add
}

// -----

// A sine does not factor.
// CHECK-LABEL: graph @map_of_outer_product{{$}}
// CHECK:       f32[64,64] sin(
HloModule map_of_outer_product
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[64] parameter(0)
  y = f32[64] parameter(1)
  a = f32[64,64] broadcast(x), dimensions={0}
  b = f32[64,64] broadcast(y), dimensions={1}
  p = f32[64,64] multiply(a, b)
  q = f32[64,64] sine(p)
  zero = f32[] constant(0)
  ROOT r = f32[] reduce(q, zero), dimensions={0,1}, to_apply=add
}

// -----

// one_hot(i) @ x reads rows.
// CHECK-LABEL: graph @one_hot_rows{{$}}
// CHECK-NOT:   dot
// CHECK:       f32[40,6] gather(%1, %0)
// STRICT-LABEL: graph @one_hot_rows{{$}}
// STRICT:      dot(
HloModule one_hot_rows
ENTRY main {
  i = s32[40] parameter(0)
  x = f32[32,6] parameter(1)
  classes = s32[40,32] iota(), iota_dimension=1
  wanted = s32[40,32] broadcast(i), dimensions={0}
  hit = pred[40,32] compare(classes, wanted), direction=EQ
  hot = f32[40,32] convert(hit)
  ROOT r = f32[40,6] dot(hot, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// one_hot(i).T @ x adds to rows.
// CHECK-LABEL: graph @one_hot_sums{{$}}
// CHECK-NOT:   dot
// CHECK:       f32[32,6] scatter(
HloModule one_hot_sums
ENTRY main {
  i = s32[40] parameter(0)
  x = f32[40,6] parameter(1)
  classes = s32[40,32] iota(), iota_dimension=1
  wanted = s32[40,32] broadcast(i), dimensions={0}
  hit = pred[40,32] compare(classes, wanted), direction=EQ
  hot = f32[40,32] convert(hit)
  ROOT r = f32[32,6] dot(hot, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
}

// -----

// The dense product is as fast.
// CHECK-LABEL: graph @few_classes{{$}}
// CHECK:       dot(
HloModule few_classes
ENTRY main {
  i = s32[40] parameter(0)
  x = f32[8,6] parameter(1)
  classes = s32[40,8] iota(), iota_dimension=1
  wanted = s32[40,8] broadcast(i), dimensions={0}
  hit = pred[40,8] compare(classes, wanted), direction=EQ
  hot = f32[40,8] convert(hit)
  ROOT r = f32[40,6] dot(hot, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// Each row of the table is multiplied once.
// CHECK-LABEL: graph @small_table{{$}}
// CHECK:       f32[10,16] dot(%0, %2)
// CHECK:       gather(
HloModule small_table
ENTRY main {
  t = f32[10,16] parameter(0)
  i = s32[200] parameter(1)
  w = f32[16,16] parameter(2)
  rows = f32[200,16] gather(t, i), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,16}
  ROOT r = f32[200,16] dot(rows, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// Most rows are never read.
// CHECK-LABEL: graph @large_table{{$}}
// CHECK:       gather(
// CHECK:       f32[200,16] dot(
HloModule large_table
ENTRY main {
  t = f32[400,16] parameter(0)
  i = s32[200] parameter(1)
  w = f32[16,16] parameter(2)
  rows = f32[200,16] gather(t, i), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,16}
  ROOT r = f32[200,16] dot(rows, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

// -----

// Nine equal terms are a product.
// CHECK-LABEL: graph @sum_of_broadcast{{$}}
// CHECK-NOT:   reduce
// CHECK:       f32[64] mul(
HloModule sum_of_broadcast
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[64] parameter(0)
  b = f32[64,9] broadcast(x), dimensions={0}
  start = f32[] constant(0)
  ROOT r = f32[64] reduce(b, start), dimensions={1}, to_apply=add
}

// -----

// The start is not neutral.
// CHECK-LABEL: graph @sum_from_nan{{$}}
// CHECK:       reduce(
HloModule sum_from_nan
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[64] parameter(0)
  b = f32[64,9] broadcast(x), dimensions={0}
  start = f32[] constant(nan)
  ROOT r = f32[64] reduce(b, start), dimensions={1}, to_apply=add
}

// -----

// The terms may cancel one by one, where their sums alone would lose every digit.
// CHECK-LABEL: graph @sum_of_terms{{$}}
// CHECK:       f32[32,48] add(
HloModule sum_of_terms
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[32] parameter(0)
  y = f32[48] parameter(1)
  a = f32[32,48] broadcast(x), dimensions={0}
  b = f32[32,48] broadcast(y), dimensions={1}
  t = f32[32,48] add(a, b)
  zero = f32[] constant(0)
  ROOT r = f32[] reduce(t, zero), dimensions={0,1}, to_apply=add
}

// -----

// The small term may be there to cancel the large one.
// CHECK-LABEL: graph @sum_around_a_mean{{$}}
// CHECK:       f32[32,48] add(
HloModule sum_around_a_mean
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[32] parameter(0)
  y = f32[48] parameter(1)
  a = f32[32,48] broadcast(x), dimensions={0}
  b = f32[32,48] parameter(2)
  t = f32[32,48] add(a, b)
  zero = f32[] constant(0)
  ROOT r = f32[] reduce(t, zero), dimensions={0,1}, to_apply=add
}

// -----

// The mask goes into both factors, and the sum is a dot.
// CHECK-LABEL: graph @masked_examples{{$}}
// CHECK-NOT:   f32[20,24,28]
// CHECK:       f32[24,28] dot(
HloModule masked_examples
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,24] parameter(0)
  y = f32[20,28] parameter(1)
  p = pred[20] parameter(2)
  a = f32[20,24,28] broadcast(x), dimensions={0,1}
  b = f32[20,24,28] broadcast(y), dimensions={0,2}
  ab = f32[20,24,28] multiply(a, b)
  zero = f32[] constant(0)
  zeros = f32[20,24,28] broadcast(zero), dimensions={}
  mask = pred[20,24,28] broadcast(p), dimensions={0}
  kept = f32[20,24,28] select(mask, ab, zeros)
  ROOT r = f32[24,28] reduce(kept, zero), dimensions={0}, to_apply=add
}

// -----

// This mask fits in neither factor.
// CHECK-LABEL: graph @masked_pairs{{$}}
// CHECK:       f32[20,24,28] select(
HloModule masked_pairs
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,24] parameter(0)
  y = f32[20,28] parameter(1)
  p = pred[24,28] parameter(2)
  a = f32[20,24,28] broadcast(x), dimensions={0,1}
  b = f32[20,24,28] broadcast(y), dimensions={0,2}
  ab = f32[20,24,28] multiply(a, b)
  zero = f32[] constant(0)
  zeros = f32[20,24,28] broadcast(zero), dimensions={}
  mask = pred[20,24,28] broadcast(p), dimensions={1,2}
  kept = f32[20,24,28] select(mask, ab, zeros)
  ROOT r = f32[24,28] reduce(kept, zero), dimensions={0}, to_apply=add
}

// -----

// The reshape only merges what is summed.
// CHECK-LABEL: graph @sum_of_flattened{{$}}
// CHECK:       reduce(%0, {{.*}} dims=[0,1]
HloModule sum_of_flattened
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[4,6] parameter(0)
  y = f32[24] reshape(x)
  zero = f32[] constant(0)
  ROOT r = f32[] reduce(y, zero), dimensions={0}, to_apply=add
}

// -----

// This one moves the boundary.
// CHECK-LABEL: graph @sum_of_regrouped{{$}}
// CHECK:       f32[3,8] reshape(
HloModule sum_of_regrouped
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[4,6] parameter(0)
  y = f32[3,8] reshape(x)
  zero = f32[] constant(0)
  ROOT r = f32[8] reduce(y, zero), dimensions={0}, to_apply=add
}

// -----

// One division for each row, whose total is at least 1.
// CHECK-LABEL: graph @softmax_total{{$}}
// CHECK:       f32[8] div(
// CHECK:       f32[8,32] mul(
// STRICT-LABEL: graph @softmax_total{{$}}
// STRICT:      f32[8,32] div(
HloModule softmax_total
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] maximum(a, b)
}
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[8,32] parameter(0)
  least = f32[] constant(-inf)
  top = f32[8] reduce(x, least), dimensions={1}, to_apply=max
  tops = f32[8,32] broadcast(top), dimensions={0}
  shifted = f32[8,32] subtract(x, tops)
  e = f32[8,32] exponential(shifted)
  zero = f32[] constant(0)
  total = f32[8] reduce(e, zero), dimensions={1}, to_apply=add
  totals = f32[8,32] broadcast(total), dimensions={0}
  ROOT r = f32[8,32] divide(e, totals)
}

// -----

// Counts divided by their sum may be meant to be exact.
// CHECK-LABEL: graph @other_total{{$}}
// CHECK:       f32[8,32] div(
HloModule other_total
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[8,32] parameter(0)
  e = f32[8,32] ceil(x)
  zero = f32[] constant(0)
  total = f32[8] reduce(e, zero), dimensions={1}, to_apply=add
  totals = f32[8,32] broadcast(total), dimensions={0}
  ROOT r = f32[8,32] divide(e, totals)
}
