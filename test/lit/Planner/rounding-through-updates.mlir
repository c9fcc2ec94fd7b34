// RUN: snug compile %s --threads 2 --temp-limit 34KiB --emit plan -o - | FileCheck %s

// The product is made twice, so each copy must add in one order, even in a short last tile.
// CHECK-NOT: reduce k{{.*}} arg1
// CHECK:     contraction k{{.*}} arg1
// CHECK-NOT: reduce k{{.*}} arg1
HloModule maximum_of_an_updated_array
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT larger = f32[] maximum(a, b)
}
or {
  a = pred[] parameter(0)
  b = pred[] parameter(1)
  ROOT either = pred[] or(a, b)
}
ENTRY main {
  x = f32[401,24] parameter(0)
  y = f32[257,24] parameter(1)
  column = f32[401,1] parameter(2)
  place = s32[] parameter(3)
  p = f32[401,257] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  first = s32[] constant(0)
  q = f32[401,257] dynamic-update-slice(p, column, first, place)
  least = f32[] constant(-inf)
  tops = f32[257] reduce(q, least), dimensions={0}, to_apply=max
  down = f32[401,257] broadcast(tops), dimensions={1}
  is_top = pred[401,257] compare(q, down), direction=EQ
  no = pred[] constant(false)
  ROOT found = pred[257] reduce(is_top, no), dimensions={0}, to_apply=or
}
