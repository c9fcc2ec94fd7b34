// RUN: snug-opt %s --snug-print-plan=threads=8 | FileCheck %s --check-prefixes=CHECK,CPU
// RUN: snug-opt %s --snug-print-plan=target=sm_90 | FileCheck %s --check-prefixes=CHECK,GPU

// The 4 GiB product is about as quick to store as to tile, and must go all the same.
// CHECK-NOT: buffer f32[32768,32768]
// CPU:       for
// GPU:       chain
HloModule row_maxima
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT larger = f32[] maximum(a, b)
}
ENTRY main {
  x = f32[32768,64] parameter(0)
  p = f32[32768,32768] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  least = f32[] constant(-inf)
  ROOT rows = f32[32768] reduce(p, least), dimensions={1}, to_apply=max
}
