// RUN: snug-opt %s --split-input-file --snug-print-graph --snug-simplify --verify --snug-print-graph | FileCheck %s
// RUN: snug-opt %s --split-input-file --snug-print-plan=temp-limit=1MiB,threads=2 --verify \
// RUN:   | FileCheck %s --check-prefix=PLAN
// RUN: not snug-opt %s --snug-nothing 2>&1 | FileCheck %s --check-prefix=USAGE
// USAGE: not expected: --snug-nothing

// Steps run in the order given.
// CHECK-LABEL: graph @repeats
// CHECK-COUNT-2: exp(%0)
// CHECK-LABEL: graph @repeats
// CHECK:       exp(%0)
// CHECK-NOT:   exp
// PLAN:        plan @repeats{{$}}
func.func @repeats(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = stablehlo.exponential %x : tensor<4xf32>
  %b = stablehlo.exponential %x : tensor<4xf32>
  %c = stablehlo.divide %a, %b : tensor<4xf32>
  return %c : tensor<4xf32>
}

// -----

// CHECK-LABEL: graph @other_format
// PLAN:        plan @other_format{{$}}
HloModule other_format
ENTRY main {
  x = f32[4] parameter(0)
  ROOT y = f32[4] negate(x)
}
