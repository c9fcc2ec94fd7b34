// RUN: snug compile %s --temp-limit 60KiB --threads 1 --emit plan -o - | FileCheck %s

// The step is tiled, but not its update of the stack. Tiles of that would copy the other steps, which takes more than
// the budget and, in a parallel loop, undoes the work of other threads.
// CHECK:     s32[3,400,20] for({{.*}} trips=3
// CHECK-NOT: s32[3,400,20] undefined
// CHECK:     s32[1,400,20] for(
// CHECK:     s32[3,400,20] dynamic-update-slice(
module @jit_a attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<3x60xi32>, %arg1: tensor<400x60xi32>) -> (tensor<3x400x20xi32> {jax.result_info = "result"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<3x400x20xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %1:5 = stablehlo.while(%iterArg = %arg0, %iterArg_2 = %arg1, %iterArg_3 = %c_1, %iterArg_4 = %c, %iterArg_5 = %0) : tensor<3x60xi32>, tensor<400x60xi32>, tensor<i32>, tensor<i32>, tensor<3x400x20xi32>
    cond {
      %c_6 = stablehlo.constant dense<3> : tensor<i32>
      %2 = stablehlo.compare LT, %iterArg_3, %c_6, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %2 : tensor<i1>
    } do {
      %2 = func.call @dynamic_index_in_dim(%iterArg, %iterArg_3) : (tensor<3x60xi32>, tensor<i32>) -> tensor<60xi32>
      %3:2 = func.call @closed_call(%iterArg_2, %iterArg_4, %2) : (tensor<400x60xi32>, tensor<i32>, tensor<60xi32>) -> (tensor<i32>, tensor<400x20xi32>)
      %4 = func.call @dynamic_update_index_in_dim(%iterArg_5, %3#1, %iterArg_3) : (tensor<3x400x20xi32>, tensor<400x20xi32>, tensor<i32>) -> tensor<3x400x20xi32>
      %c_6 = stablehlo.constant dense<1> : tensor<i32>
      %5 = stablehlo.add %iterArg_3, %c_6 : tensor<i32>
      stablehlo.return %iterArg, %iterArg_2, %5, %3#0, %4 : tensor<3x60xi32>, tensor<400x60xi32>, tensor<i32>, tensor<i32>, tensor<3x400x20xi32>
    }
    return %1#4 : tensor<3x400x20xi32>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<3x60xi32>, %arg1: tensor<i32>) -> tensor<60xi32> {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, sizes = [1, 60] : (tensor<3x60xi32>, tensor<i32>, tensor<i32>) -> tensor<1x60xi32>
    %1 = stablehlo.reshape %0 : (tensor<1x60xi32>) -> tensor<60xi32>
    return %1 : tensor<60xi32>
  }
  func.func private @closed_call(%arg0: tensor<400x60xi32>, %arg1: tensor<i32>, %arg2: tensor<60xi32>) -> (tensor<i32>, tensor<400x20xi32>) {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [1] : (tensor<60xi32>) -> tensor<1x60xi32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<1x60xi32>) -> tensor<400x60xi32>
    %2 = stablehlo.multiply %1, %arg0 : tensor<400x60xi32>
    %3 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<i32>) -> tensor<400x60xi32>
    %4 = stablehlo.add %2, %3 : tensor<400x60xi32>
    %5 = "stablehlo.sort"(%4) <{dimension = 1 : i64, is_stable = true}> ({
    ^bb0(%arg3: tensor<i32>, %arg4: tensor<i32>):
      %9 = stablehlo.compare LT, %arg3, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %9 : tensor<i1>
    }) : (tensor<400x60xi32>) -> tensor<400x60xi32>
    %6 = stablehlo.reshape %5 : (tensor<400x60xi32>) -> tensor<400x20x3xi32>
    %c = stablehlo.constant dense<-2147483648> : tensor<i32>
    %7 = stablehlo.reduce(%6 init: %c) applies stablehlo.maximum across dimensions = [2] : (tensor<400x20x3xi32>, tensor<i32>) -> tensor<400x20xi32>
    %c_0 = stablehlo.constant dense<-2147483648> : tensor<i32>
    %8 = stablehlo.reduce(%7 init: %c_0) applies stablehlo.maximum across dimensions = [0, 1] : (tensor<400x20xi32>, tensor<i32>) -> tensor<i32>
    return %8, %7 : tensor<i32>, tensor<400x20xi32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<3x400x20xi32>, %arg1: tensor<400x20xi32>, %arg2: tensor<i32>) -> tensor<3x400x20xi32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [1, 2] : (tensor<400x20xi32>) -> tensor<1x400x20xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2, %c, %c_0 : (tensor<3x400x20xi32>, tensor<1x400x20xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<3x400x20xi32>
    return %1 : tensor<3x400x20xi32>
  }
}
