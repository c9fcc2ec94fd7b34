// RUN: snug-opt %s --split-input-file --snug-prepare --verify --snug-print-graph | FileCheck %s

// No array of all the inputs is stored.
// CHECK-LABEL: graph @input_made_in_step{{$}}
// CHECK-NOT:   exp
// CHECK:       for(
// CHECK:       1024] exp(
func.func @input_made_in_step(%x: tensor<64x1024xf32>, %start: tensor<1x1024xf32>) -> tensor<1x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %xs = stablehlo.exponential %x : tensor<64x1024xf32>
  %r:2 = stablehlo.while(%i = %zero, %h = %start)
      : tensor<i32>, tensor<1x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %step = stablehlo.dynamic_slice %xs, %i, %zero, sizes = [1, 1024]
        : (tensor<64x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<1x1024xf32>
    %next = stablehlo.subtract %step, %h : tensor<1x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<1x1024xf32>
  }
  return %r#1 : tensor<1x1024xf32>
}

// -----

// A reversal along the steps cannot be made from one step.
// CHECK-LABEL: graph @input_mixes_steps{{$}}
// CHECK:       reverse(
// CHECK:       for(
func.func @input_mixes_steps(%x: tensor<64x1024xf32>, %start: tensor<1x1024xf32>) -> tensor<1x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %xs = stablehlo.reverse %x, dims = [0] : tensor<64x1024xf32>
  %r:2 = stablehlo.while(%i = %zero, %h = %start)
      : tensor<i32>, tensor<1x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %step = stablehlo.dynamic_slice %xs, %i, %zero, sizes = [1, 1024]
        : (tensor<64x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<1x1024xf32>
    %next = stablehlo.subtract %step, %h : tensor<1x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<1x1024xf32>
  }
  return %r#1 : tensor<1x1024xf32>
}

// -----

// The sum is carried in place of the stack.
// CHECK-LABEL: graph @output_summed{{$}}
// CHECK-NOT:   f32[64,1024]
// CHECK:       return
func.func @output_summed(%start: tensor<1x1024xf32>) -> tensor<1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<64x1024xf32>
  %r:3 = stablehlo.while(%i = %zero, %h = %start, %hs = %empty)
      : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<1x1024xf32>
    %more = stablehlo.dynamic_update_slice %hs, %next, %i, %zero
        : (tensor<64x1024xf32>, tensor<1x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<64x1024xf32>
    stablehlo.return %j, %next, %more : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32>
  }
  %none = stablehlo.constant dense<0.0> : tensor<f32>
  %out = stablehlo.reduce(%r#2 init: %none) applies stablehlo.add across dimensions = [0]
      : (tensor<64x1024xf32>, tensor<f32>) -> tensor<1024xf32>
  return %out : tensor<1024xf32>
}

// -----

// Only four steps are kept.
// CHECK-LABEL: graph @output_sampled{{$}}
// CHECK-NOT:   f32[64,1024]
// CHECK:       f32[4,1024] for(
func.func @output_sampled(%start: tensor<1x1024xf32>) -> tensor<4x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<64x1024xf32>
  %r:3 = stablehlo.while(%i = %zero, %h = %start, %hs = %empty)
      : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<1x1024xf32>
    %more = stablehlo.dynamic_update_slice %hs, %next, %i, %zero
        : (tensor<64x1024xf32>, tensor<1x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<64x1024xf32>
    stablehlo.return %j, %next, %more : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32>
  }
  %out = stablehlo.slice %r#2 [0:64:16, 0:1024] : (tensor<64x1024xf32>) -> tensor<4x1024xf32>
  return %out : tensor<4x1024xf32>
}

// -----

// The first steps are masked.
// CHECK-LABEL: graph @output_after_burn_in{{$}}
// CHECK-NOT:   f32[64,1024]
// CHECK:       for(
// CHECK:       select(
// CHECK-NOT:   f32[54,1024]
func.func @output_after_burn_in(%start: tensor<1x1024xf32>) -> tensor<1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<64x1024xf32>
  %r:3 = stablehlo.while(%i = %zero, %h = %start, %hs = %empty)
      : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<1x1024xf32>
    %more = stablehlo.dynamic_update_slice %hs, %next, %i, %zero
        : (tensor<64x1024xf32>, tensor<1x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<64x1024xf32>
    stablehlo.return %j, %next, %more : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32>
  }
  %tail = stablehlo.slice %r#2 [10:64, 0:1024] : (tensor<64x1024xf32>) -> tensor<54x1024xf32>
  %none = stablehlo.constant dense<0.0> : tensor<f32>
  %out = stablehlo.reduce(%tail init: %none) applies stablehlo.add across dimensions = [0]
      : (tensor<54x1024xf32>, tensor<f32>) -> tensor<1024xf32>
  return %out : tensor<1024xf32>
}

// -----

// Three passes over memory become one.
// CHECK-LABEL: graph @few_large_rounds{{$}}
// CHECK-NOT:   for(
// CHECK:       sin(
// CHECK:       sin(
// CHECK:       sin(
func.func @few_large_rounds(%x: tensor<64x1024xf32>) -> tensor<64x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %h = %x)
      : tensor<i32>, tensor<64x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<64x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<64x1024xf32>
  }
  return %r#1 : tensor<64x1024xf32>
}

// -----

// The state stays in the cache, so the loop saves code.
// CHECK-LABEL: graph @few_small_rounds{{$}}
// CHECK:       for(
func.func @few_small_rounds(%x: tensor<1x1024xf32>) -> tensor<1x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<3> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %h = %x)
      : tensor<i32>, tensor<1x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<1x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<1x1024xf32>
  }
  return %r#1 : tensor<1x1024xf32>
}

// -----

// Every step is a result, so nothing is gained.
// CHECK-LABEL: graph @output_kept{{$}}
// CHECK:       for(
// CHECK:       f32[64,1024] exp(
func.func @output_kept(%start: tensor<1x1024xf32>) -> tensor<64x1024xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %trips = stablehlo.constant dense<64> : tensor<i32>
  %empty = stablehlo.constant dense<0.0> : tensor<64x1024xf32>
  %r:3 = stablehlo.while(%i = %zero, %h = %start, %hs = %empty)
      : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.sine %h : tensor<1x1024xf32>
    %more = stablehlo.dynamic_update_slice %hs, %next, %i, %zero
        : (tensor<64x1024xf32>, tensor<1x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<64x1024xf32>
    stablehlo.return %j, %next, %more : tensor<i32>, tensor<1x1024xf32>, tensor<64x1024xf32>
  }
  %out = stablehlo.exponential %r#2 : tensor<64x1024xf32>
  return %out : tensor<64x1024xf32>
}
