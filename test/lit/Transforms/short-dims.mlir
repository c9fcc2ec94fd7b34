// RUN: snug-opt %s --split-input-file --snug-prepare --verify --snug-print-graph | FileCheck %s

// The sum is written out.
// CHECK-LABEL: graph @three_coordinates{{$}}
// CHECK-NOT:   f32[16,12,3]
// CHECK:       f32[16,12] fma(
// CHECK:       f32[16,12] fma(
// CHECK-NOT:   reduce
HloModule three_coordinates
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[16,3] parameter(0)
  y = f32[12,3] parameter(1)
  a = f32[16,12,3] broadcast(x), dimensions={0,2}
  b = f32[16,12,3] broadcast(y), dimensions={1,2}
  d = f32[16,12,3] subtract(a, b)
  s = f32[16,12,3] multiply(d, d)
  zero = f32[] constant(0)
  ROOT r = f32[16,12] reduce(s, zero), dimensions={2}, to_apply=add
}

// -----

// A loop is as good.
// CHECK-LABEL: graph @many_coordinates{{$}}
// CHECK:       reduce(
HloModule many_coordinates
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[16,20] parameter(0)
  y = f32[12,20] parameter(1)
  a = f32[16,12,20] broadcast(x), dimensions={0,2}
  b = f32[16,12,20] broadcast(y), dimensions={1,2}
  d = f32[16,12,20] subtract(a, b)
  s = f32[16,12,20] multiply(d, d)
  zero = f32[] constant(0)
  ROOT r = f32[16,12] reduce(s, zero), dimensions={2}, to_apply=add
}

// -----

// Many short rows get a network.
// CHECK-LABEL: graph @median_of_three{{$}}
// CHECK-NOT:   sort
// CHECK:       min(
// CHECK-NOT:   sort
HloModule median_of_three
less {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT c = pred[] compare(a, b), direction=LT
}
ENTRY main {
  x = s32[3,4096] parameter(0)
  sorted = s32[3,4096] sort(x), dimensions={0}, to_apply=less
  ROOT r = s32[1,4096] slice(sorted), slice={[1:2], [0:4096]}
}

// -----

// Few rows are not worth the code.
// CHECK-LABEL: graph @few_medians{{$}}
// CHECK:       sort(
HloModule few_medians
less {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT c = pred[] compare(a, b), direction=LT
}
ENTRY main {
  x = s32[3,100] parameter(0)
  sorted = s32[3,100] sort(x), dimensions={0}, to_apply=less
  ROOT r = s32[1,100] slice(sorted), slice={[1:2], [0:100]}
}

// -----

// A program may measure the rounding error of a product, so it is never fused with a sum.
// CHECK-LABEL: graph @rounded_product{{$}}
// CHECK:       mul(
// CHECK:       add(
HloModule rounded_product
ENTRY main {
  x = f32[4] parameter(0)
  y = f32[4] parameter(1)
  p = f32[4] multiply(x, y)
  ROOT s = f32[4] add(p, y)
}
