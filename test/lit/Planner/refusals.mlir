// RUN: not snug-opt %s --split-input-file --snug-print-plan=temp-limit=12KiB,threads=2 --verify | FileCheck %s

// The square of a sum is not the sum of its tiles' squares, so the loop must see the whole batch.
// CHECK-LABEL: plan @a_sum_that_is_squared{{.*}}does not fit
// CHECK:       buffer f32[512,12]
HloModule a_sum_that_is_squared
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
  square = f32[12,12] multiply(outer, outer)
  more_total = f32[12,12] add(total, square)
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

// CHECK-LABEL: plan @rows_then_columns{{.*}}does not fit
// CHECK:       buffer f32[128,96]
HloModule rows_then_columns
less {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT lt = pred[] compare(a, b), direction=LT
}
ENTRY main {
  x = f32[128,96] parameter(0)
  rows = f32[128,96] sort(x), dimensions={1}, to_apply=less
  columns = f32[128,96] sort(rows), dimensions={0}, to_apply=less
  ROOT middle = f32[1,96] slice(columns), slice={[64:65], [0:96]}
}
