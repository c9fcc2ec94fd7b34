// RUN: snug run %s --random 0 --no-cache --threads 2 --temp-limit 64KiB | FileCheck %s
// RUN: snug run %s --random 0 --no-cache --threads 2 --temp-limit 24KiB | FileCheck %s
// RUN: snug compile %s --threads 2 --temp-limit 24KiB --emit plan -o - | FileCheck %s --check-prefix=PLAN

// The product is made twice, in tiles of different shapes. Each row and column must still find its own maximum.
// CHECK: out0 s32[]: 401
// CHECK: out1 s32[]: 257

// A tile too narrow for the micro-kernel would add in another order.
// PLAN-NOT: reduce k{{.*}} arg0
// PLAN:     contraction k{{.*}} arg0
// PLAN-NOT: reduce k{{.*}} arg0
HloModule maxima_are_found_again
add {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT sum = s32[] add(a, b)
}
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT larger = f32[] maximum(a, b)
}
ENTRY main {
  x = f32[401,24] parameter(0)
  y = f32[257,24] parameter(1)
  p = f32[401,257] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  least = f32[] constant(-inf)
  zero = s32[] constant(0)
  rows = f32[401] reduce(p, least), dimensions={1}, to_apply=max
  columns = f32[257] reduce(p, least), dimensions={0}, to_apply=max
  across = f32[401,257] broadcast(rows), dimensions={0}
  down = f32[401,257] broadcast(columns), dimensions={1}
  tops_row = pred[401,257] compare(p, across), direction=EQ
  tops_column = pred[401,257] compare(p, down), direction=EQ
  row_counts = s32[401,257] convert(tops_row)
  column_counts = s32[401,257] convert(tops_column)
  row_total = s32[] reduce(row_counts, zero), dimensions={0,1}, to_apply=add
  column_total = s32[] reduce(column_counts, zero), dimensions={0,1}, to_apply=add
  ROOT both = (s32[], s32[]) tuple(row_total, column_total)
}
