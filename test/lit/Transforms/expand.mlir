// RUN: snug-opt %s --split-input-file --snug-expand --verify --snug-print-graph | FileCheck %s

// Complex arrays enter and leave as pairs of reals.
// CHECK-LABEL: graph @complex_product{{$}}
// CHECK:       f32[4,2] parameter()
// CHECK-NOT:   c64
// CHECK:       f32[4,2] concatenate(
HloModule complex_product
ENTRY main {
  x = c64[4] parameter(0)
  ROOT r = c64[4] multiply(x, x)
}

// -----

// One pass finds the chosen positions, and a scatter adds to them.
// CHECK-LABEL: graph @pooling_gradient{{$}}
// CHECK:       f32[4] s32[4] reduce-window(
// CHECK:       f32[9] scatter(
HloModule pooling_gradient
ge {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = pred[] compare(a, b), direction=GE
}
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[9] parameter(0)
  g = f32[4] parameter(1)
  zero = f32[] constant(0)
  ROOT r = f32[9] select-and-scatter(x, g, zero), window={size=3 stride=2}, select=ge, scatter=add
}

// -----

// Where the windows tile the array, each element asks whether it was chosen.
// CHECK-LABEL: graph @tiling_windows{{$}}
// CHECK:       f32[4] s32[4] reduce-window(
// CHECK-NOT:   scatter(
// CHECK:       f32[4,2] select(
HloModule tiling_windows
ge {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = pred[] compare(a, b), direction=GE
}
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[8] parameter(0)
  g = f32[4] parameter(1)
  zero = f32[] constant(0)
  ROOT r = f32[8] select-and-scatter(x, g, zero), window={size=2 stride=2}, select=ge, scatter=add
}
