// RUN: snug-opt %s --split-input-file --snug-shrink --verify --snug-print-graph | FileCheck %s

// Each window reaches back to the start.
// CHECK-LABEL: graph @running_sum{{$}}
// CHECK:       scan(
HloModule running_sum
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,30] parameter(0)
  zero = f32[] constant(0)
  ROOT r = f32[20,30] reduce-window(x, zero), window={size=1x30 pad=0_0x29_0}, to_apply=add
}

// -----

// This one forgets the first element.
// CHECK-LABEL: graph @moving_sum{{$}}
// CHECK:       reduce-window(
HloModule moving_sum
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,30] parameter(0)
  zero = f32[] constant(0)
  ROOT r = f32[20,30] reduce-window(x, zero), window={size=1x29 pad=0_0x28_0}, to_apply=add
}

// -----

// 18 taps in place of 81.
// CHECK-LABEL: graph @large_box{{$}}
// CHECK:       sizes=[9,1]
// CHECK:       sizes=[1,9]
HloModule large_box
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,30] parameter(0)
  zero = f32[] constant(0)
  ROOT r = f32[20,30] reduce-window(x, zero), window={size=9x9 pad=4_4x4_4}, to_apply=add
}

// -----

// A second pass would cost more than the three taps it saves.
// CHECK-LABEL: graph @small_box{{$}}
// CHECK:       sizes=[3,3]
HloModule small_box
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[20,30] parameter(0)
  zero = f32[] constant(0)
  ROOT r = f32[20,30] reduce-window(x, zero), window={size=3x3 pad=1_1x1_1}, to_apply=add
}

// -----

// Counts along each side, multiplied.
// CHECK-LABEL: graph @count_of_taps{{$}}
// CHECK:       f32[20] reduce-window(
// CHECK:       f32[30] reduce-window(
// CHECK:       f32[20,30] mul(
HloModule count_of_taps
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  one = f32[] constant(1)
  x = f32[20,30] broadcast(one), dimensions={}
  zero = f32[] constant(0)
  ROOT r = f32[20,30] reduce-window(x, zero), window={size=9x9 pad=4_4x4_4}, to_apply=add
}

// -----

// The last positive element from each position on. Nothing proves this combiner associative, so it stays a window.
// CHECK-LABEL: graph @own_combiner{{$}}
// CHECK:       reduce-window(
HloModule own_combiner
later {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  zero = s32[] constant(0)
  has = pred[] compare(b, zero), direction=GT
  ROOT c = s32[] select(has, b, a)
}
ENTRY main {
  x = s32[3,40] parameter(0)
  zero = s32[] constant(0)
  ROOT r = s32[3,40] reduce-window(x, zero), window={size=1x40 pad=0_0x0_39}, to_apply=later
}

// -----

// A decaying sum is not associative, so its order is kept.
// CHECK-LABEL: graph @decaying_sum{{$}}
// CHECK-NOT:   scan(
// CHECK:       for({{.*}} trips=40
HloModule decaying_sum
decay {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  half = f32[] constant(0.5)
  less = f32[] multiply(a, half)
  ROOT c = f32[] add(less, b)
}
ENTRY main {
  x = f32[3,40] parameter(0)
  zero = f32[] constant(0)
  ROOT r = f32[3,40] reduce-window(x, zero), window={size=1x40 pad=0_0x39_0}, to_apply=decay
}
