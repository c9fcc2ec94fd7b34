// RUN: snug-opt %s --split-input-file --snug-print-plan=temp-limit=12KiB,threads=2 --verify | FileCheck %s

// 101 is prime, so the rows that are left over get a loop of their own.
// CHECK-LABEL: plan @rows_stream
// CHECK-NOT:   buffer f32[101,96]
// CHECK:       for {{.*}} < {{[0-9]+}}
// CHECK:       for {{.*}} < 1{{$}}
HloModule rows_stream
less {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT lt = pred[] compare(a, b), direction=LT
}
ENTRY main {
  x = f32[101,12] parameter(0)
  y = f32[96,12] parameter(1)
  p = f32[101,96] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  s = f32[101,96] sort(p), dimensions={1}, to_apply=less
  ROOT middle = f32[101,1] slice(s), slice={[0:101], [48:49]}
}

// -----

// Whichever dimension is cut, one of the sums becomes an accumulator.
// CHECK-LABEL: plan @both_sums_share_one_product
// CHECK-NOT:   buffer f32[128,96]
// CHECK:       for
// CHECK:       arg0 {{.*}}arg1
// CHECK-NOT:   arg0
HloModule both_sums_share_one_product
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}
ENTRY main {
  x = f32[128,12] parameter(0)
  y = f32[96,12] parameter(1)
  p = f32[128,96] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  t = f32[128,96] tanh(p)
  zero = f32[] constant(0)
  rows = f32[128] reduce(t, zero), dimensions={1}, to_apply=add
  columns = f32[96] reduce(t, zero), dimensions={0}, to_apply=add
  ROOT both = (f32[128], f32[96]) tuple(rows, columns)
}

// -----

// No loop serves both sorts, so each gets its own copy of the product.
// CHECK-LABEL: plan @clone_then_tile
// CHECK-NOT:   buffer f32[128,96]
// CHECK:       for
// CHECK:       sort
// CHECK:       for
// CHECK:       sort
HloModule clone_then_tile
less {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT lt = pred[] compare(a, b), direction=LT
}
ENTRY main {
  x = f32[128,12] parameter(0)
  y = f32[96,12] parameter(1)
  p = f32[128,96] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  rows = f32[128,96] sort(p), dimensions={1}, to_apply=less
  columns = f32[128,96] sort(p), dimensions={0}, to_apply=less
  a = f32[128,1] slice(rows), slice={[0:128], [48:49]}
  b = f32[1,96] slice(columns), slice={[64:65], [0:96]}
  ROOT both = (f32[128,1], f32[1,96]) tuple(a, b)
}

// -----

// Every dimension of the hidden layer is under a window or feeds one, so tiles need halos.
// CHECK-LABEL: plan @halos
// CHECK-NOT:   buffer f32[1,{{80[0-9]}},8]
// CHECK:       for
HloModule halos
ENTRY main {
  x = f32[1,803,2] parameter(0)
  v = f32[5,2,8] parameter(1)
  w = f32[3,8,8] parameter(2)
  u = f32[3,8,1] parameter(3)
  a = f32[1,803,8] convolution(x, v), window={size=5 pad=2_2}, dim_labels=b0f_0io->b0f
  t = f32[1,803,8] tanh(a)
  b = f32[1,803,8] convolution(t, w), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f
  s = f32[1,803,8] tanh(b)
  ROOT y = f32[1,803,1] convolution(s, u), window={size=3 pad=1_1}, dim_labels=b0f_0io->b0f
}

// -----

// The loop sums over the batch, but only adds to that sum, so each tile's result is a term of it.
// CHECK-LABEL: plan @a_batch_runs_through_a_loop_that_sums_it
// CHECK-NOT:   buffer f32[512,12]
// CHECK:       for {{.*}} < 3{{$}}
HloModule a_batch_runs_through_a_loop_that_sums_it
more {
  s = (s32[], f32[512,12], f32[12,12], f32[12,12]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  n = s32[] constant(3)
  ROOT lt = pred[] compare(i, n), direction=LT
}
step {
  s = (s32[], f32[512,12], f32[12,12], f32[12,12]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  h = f32[512,12] get-tuple-element(s), index=1
  total = f32[12,12] get-tuple-element(s), index=2
  w = f32[12,12] get-tuple-element(s), index=3
  one = s32[] constant(1)
  j = s32[] add(i, one)
  p = f32[512,12] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  g = f32[512,12] tanh(p)
  outer = f32[12,12] dot(h, g), lhs_contracting_dims={0}, rhs_contracting_dims={0}
  more_total = f32[12,12] add(total, outer)
  ROOT next = (s32[], f32[512,12], f32[12,12], f32[12,12]) tuple(j, g, more_total, w)
}
ENTRY main {
  x = f32[512,12] parameter(0)
  w = f32[12,12] parameter(1)
  i = s32[] constant(0)
  zero = f32[] constant(0)
  zeros = f32[12,12] broadcast(zero), dimensions={}
  start = (s32[], f32[512,12], f32[12,12], f32[12,12]) tuple(i, x, zeros, w)
  end = (s32[], f32[512,12], f32[12,12], f32[12,12]) while(start), condition=more, body=step
  ROOT total = f32[12,12] get-tuple-element(end), index=2
}

// -----

// CHECK-LABEL: plan @an_invariant_moves_into_its_loop
// CHECK-NOT:   buffer f32[128,128]
// CHECK:       for {{.*}} < 3{{$}}
// CHECK:       arg0
HloModule an_invariant_moves_into_its_loop
more {
  s = (s32[], f32[128], f32[128,128]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  n = s32[] constant(3)
  ROOT lt = pred[] compare(i, n), direction=LT
}
step {
  s = (s32[], f32[128], f32[128,128]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  v = f32[128] get-tuple-element(s), index=1
  k = f32[128,128] get-tuple-element(s), index=2
  one = s32[] constant(1)
  j = s32[] add(i, one)
  w = f32[128] dot(k, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT next = (s32[], f32[128], f32[128,128]) tuple(j, w, k)
}
ENTRY main {
  x = f32[128,12] parameter(0)
  v = f32[128] parameter(1)
  i = s32[] constant(0)
  p = f32[128,128] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  k = f32[128,128] tanh(p)
  start = (s32[], f32[128], f32[128,128]) tuple(i, v, k)
  end = (s32[], f32[128], f32[128,128]) while(start), condition=more, body=step
  ROOT w = f32[128] get-tuple-element(end), index=1
}

// -----

// The reshape turns 2 rows into 4, so one row of its result is half a row of its operand.
// CHECK-LABEL: plan @a_reshape_regroups_the_batch{{$}}
HloModule a_reshape_regroups_the_batch
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}
ENTRY main {
  x = f32[4,12,40] parameter(0)
  y = f32[2,8,3,48] parameter(1)
  r = f32[4,12,48] reshape(y)
  p = f32[4,40,48] dot(x, r), lhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_batch_dims={0}, rhs_contracting_dims={1}
  t = f32[4,40,48] tanh(p)
  zero = f32[] constant(0)
  ROOT s = f32[40,48] reduce(t, zero), dimensions={0}, to_apply=add
}

// -----

// Each example's gradient of a filter is one group of a convolution, and only its largest element is wanted.
// CHECK-LABEL: plan @tiles_take_whole_groups
// CHECK-NOT:   buffer f32[3,8,1010]
// CHECK:       for
HloModule tiles_take_whole_groups
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] maximum(a, b)
}
ENTRY main {
  x = f32[202,12,8] parameter(0)
  y = f32[1,10,1010] parameter(1)
  merged = f32[3,8,1010] convolution(x, y), window={size=10}, dim_labels=f0b_i0o->0bf, feature_group_count=202
  each = f32[3,8,202,5] reshape(merged)
  lowest = f32[] constant(-inf)
  ROOT largest = f32[202] reduce(each, lowest), dimensions={0,1,3}, to_apply=max
}
