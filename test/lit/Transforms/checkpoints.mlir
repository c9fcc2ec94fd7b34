// RUN: snug-opt %s --split-input-file --snug-prepare --pass-checkpoint --verify | FileCheck %s
// RUN: snug-opt %s --split-input-file --snug-checkpoint --verify --snug-print-graph | FileCheck %s

// Eight checkpoints, and eight steps replayed from each.
// CHECK-LABEL: graph @read_in_reverse{{$}}
// CHECK-NOT:   f32[64,
// CHECK:       f32[8,1,1024] for({{.*}}) trips=8
// CHECK-NOT:   f32[64,
func.func @read_in_reverse(%start: tensor<1x1024xf32>) -> tensor<1x1024xf32> {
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
  %s:2 = stablehlo.while(%i = %zero, %g = %r#1)
      : tensor<i32>, tensor<1x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %back = stablehlo.subtract %trips, %j : tensor<i32>
    %step = stablehlo.dynamic_slice %r#2, %back, %zero, sizes = [1, 1024]
        : (tensor<64x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<1x1024xf32>
    %next = stablehlo.subtract %step, %g : tensor<1x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<1x1024xf32>
  }
  return %s#1 : tensor<1x1024xf32>
}

// -----

// This is no backward loop.
// CHECK-LABEL: graph @read_in_order{{$}}
// CHECK:       f32[64,1024] for({{.*}}) trips=64
func.func @read_in_order(%start: tensor<1x1024xf32>) -> tensor<1x1024xf32> {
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
  %s:2 = stablehlo.while(%i = %zero, %g = %r#1)
      : tensor<i32>, tensor<1x1024xf32> cond {
    %go = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %step = stablehlo.dynamic_slice %r#2, %i, %zero, sizes = [1, 1024]
        : (tensor<64x1024xf32>, tensor<i32>, tensor<i32>) -> tensor<1x1024xf32>
    %next = stablehlo.subtract %step, %g : tensor<1x1024xf32>
    stablehlo.return %j, %next : tensor<i32>, tensor<1x1024xf32>
  }
  return %s#1 : tensor<1x1024xf32>
}
