//===- cutlass_gemm.cu - CUTLASS's own matrix products --------------------===//
//
// Their loads, `ldmatrix`, `mma` and epilogue were written for the hardware, so
// right products confirm the emulator's fragment layouts.
//
//===----------------------------------------------------------------------===//

#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using gemm::GemmShape;
using layout::RowMajor;

template <typename Factor, typename Sum, typename Arch, typename Instruction, int Depth, int Stages>
__device__ void multiply(Factor *a, Factor *b, Sum *c, int m, int n, int k) {
  constexpr int kRun = sizeof(Sum) == 8 ? 1 : 4;
  // CUTLASS takes bytes only with their terms side by side.
  constexpr bool kIsBytes = sizeof(Factor) == 1;
  using Right = std::conditional_t<kIsBytes, layout::ColumnMajor, RowMajor>;
  using Kernel = typename gemm::device::Gemm<Factor, RowMajor, Factor, Right, Sum, RowMajor, Sum, arch::OpClassTensorOp,
                                             Arch, GemmShape<64, 64, Depth>, GemmShape<32, 32, Depth>, Instruction,
                                             epilogue::thread::LinearCombination<Sum, kRun, Sum, Sum>,
                                             gemm::threadblock::GemmIdentityThreadblockSwizzle<>, Stages>::GemmKernel;
  typename Kernel::Params parameters({m, n, k}, {int(gridDim.x), int(gridDim.y), 1}, {a, k}, {b, kIsBytes ? k : n},
                                     {c, n}, {c, n}, {Sum(1), Sum(0)});
  extern __shared__ __align__(16) char storage[];
  Kernel()(parameters, *reinterpret_cast<typename Kernel::SharedStorage *>(storage));
}

#define GEMM(name, Factor, Sum, ...)                                                                                   \
  extern "C" __global__ void name(Factor *a, Factor *b, Sum *c, int m, int n, int k) {                                 \
    multiply<Factor, Sum, __VA_ARGS__>(a, b, c, m, n, k);                                                              \
  }

GEMM(f16_m16n8k8, half_t, float, arch::Sm75, GemmShape<16, 8, 8>, 32, 2)
GEMM(f16_m16n8k16, half_t, float, arch::Sm80, GemmShape<16, 8, 16>, 32, 3)
GEMM(bf16_m16n8k16, bfloat16_t, float, arch::Sm80, GemmShape<16, 8, 16>, 32, 3)
GEMM(tf32_m16n8k8, float, float, arch::Sm80, GemmShape<16, 8, 8>, 16, 3)
GEMM(f64_m8n8k4, double, double, arch::Sm80, GemmShape<8, 8, 4>, 16, 3)
GEMM(f64_m16n8k4, double, double, arch::Sm90, GemmShape<16, 8, 4>, 16, 3)
GEMM(s8_m8n8k16, int8_t, int32_t, arch::Sm75, GemmShape<8, 8, 16>, 64, 2)
GEMM(s8_m16n8k32, int8_t, int32_t, arch::Sm80, GemmShape<16, 8, 32>, 64, 3)
GEMM(u8_m16n8k32, uint8_t, int32_t, arch::Sm80, GemmShape<16, 8, 32>, 64, 3)
