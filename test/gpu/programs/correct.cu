//===- correct.cu - Kernels whose results numpy can tell ------------------===//
//
// They are written as a CUDA programmer would, and nvcc chooses the instructions.
//
//===----------------------------------------------------------------------===//

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cstdint>

#define KERNEL extern "C" __global__ void

__device__ int globalIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL scale_vectors(const float4 *x, float4 *y, int count) {
  for (int i = globalIndex(); i < count; i += gridDim.x * blockDim.x)
    y[i] = {2 * x[i].x, 3 * x[i].y, 4 * x[i].z, 5 * x[i].w};
}

KERNEL transpose(const float *in, float *out, int rows, int columns) {
  __shared__ float tile[16][17];
  int row = blockIdx.y * 16, column = blockIdx.x * 16;
  if (row + threadIdx.y < rows && column + threadIdx.x < columns)
    tile[threadIdx.y][threadIdx.x] = in[(row + threadIdx.y) * columns + column + threadIdx.x];
  __syncthreads();
  if (column + threadIdx.y < columns && row + threadIdx.x < rows)
    out[(column + threadIdx.y) * rows + row + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL bitonic_sort(int *keys) {
  extern __shared__ int line[];
  int i = threadIdx.x;
  line[i] = keys[i];
  __syncthreads();
  for (int size = 2; size <= blockDim.x; size *= 2)
    for (int stride = size / 2; stride > 0; stride /= 2) {
      int other = i ^ stride;
      if (other > i && (line[i] > line[other]) == !(i & size)) {
        int kept = line[i];
        line[i] = line[other];
        line[other] = kept;
      }
      __syncthreads();
    }
  keys[i] = line[i];
}

KERNEL collectives(const int *in, int *out) {
  int x = in[threadIdx.x], *mine = out + threadIdx.x * 10;
  mine[0] = __shfl_up_sync(~0u, x, 3, 8);
  mine[1] = __shfl_down_sync(~0u, x, 3, 16);
  mine[2] = __shfl_xor_sync(~0u, x, 5);
  mine[3] = __shfl_sync(~0u, x, 6, 4);
  mine[4] = __ballot_sync(~0u, x & 1);
  mine[5] = __reduce_max_sync(~0u, x);
  mine[6] = __match_any_sync(~0u, x & 3);
  mine[7] = __syncthreads_count(x > 0);
  // The halves of a warp shuffle on their own paths.
  mine[8] = threadIdx.x & 16 ? __shfl_sync(0xffff0000, x, 17) : -__shfl_sync(0xffff, x, 2);
  __shared__ int passed[64];
  passed[threadIdx.x] = x;
  __syncwarp();
  mine[9] = passed[threadIdx.x ^ 1];
}

KERNEL histogram(const int *bins, int *counts, int *largest, float *halves, unsigned *doublings) {
  int bin = bins[globalIndex()];
  atomicAdd(counts + bin, 1);
  atomicMax(largest + bin, globalIndex());
  atomicAdd(halves + bin, 0.5f);
  for (unsigned seen = doublings[bin], expected = seen + 1; seen != expected;)
    expected = seen, seen = atomicCAS(doublings + bin, expected, expected * 3);
}

__device__ __noinline__ long long collatzSteps(long long n, int *visits) {
  long long steps = 0;
  for (; n != 1; ++steps, n = n % 2 ? 3 * n + 1 : n / 2)
    ++visits[n % 5];
  return steps;
}

KERNEL collatz(long long *steps, int *multiplesOfFive) {
  int visits[5] = {};
  steps[globalIndex()] = globalIndex() % 3 ? collatzSteps(globalIndex(), visits) : -1;
  multiplesOfFive[globalIndex()] = visits[0];
}

KERNEL staged_reverse(const int4 *in, int4 *out) {
  __shared__ int4 staged[64];
  __pipeline_memcpy_async(staged + threadIdx.x, in + threadIdx.x, sizeof(int4));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = staged[63 - threadIdx.x];
}

template <typename T> __device__ void writeAll(T *out, std::initializer_list<T> values) {
  out += globalIndex() * values.size();
  for (T value : values)
    *out++ = value;
}

template <typename T> __device__ void integerResults(const T *as, const T *bs, T *out) {
  T a = as[globalIndex()], b = bs[globalIndex()];
  T count = b & (8 * sizeof(T) - 1);
  writeAll<T>(out, {T(a + b), T(a * b), T(a / b), T(a % b), T(a / 7), T(a >> count), T(uint64_t(a) << count),
                    a < b ? a : b, T(a >> 2 & 15), T(~a ^ (a | b)), a >= b});
}

#define INTEGERS(name, T)                                                                                              \
  KERNEL integers_##name(const T *a, const T *b, T *out) { integerResults(a, b, out); }
INTEGERS(int8, int8_t)
INTEGERS(uint16, uint16_t)
INTEGERS(int32, int32_t)
INTEGERS(uint32, uint32_t)
INTEGERS(int64, int64_t)
INTEGERS(uint64, uint64_t)

KERNEL bit_tricks(const unsigned *as, const unsigned *bs, unsigned *out) {
  unsigned a = as[globalIndex()], b = bs[globalIndex()];
  writeAll<unsigned>(out, {unsigned(__popc(a)), unsigned(__clz(a >> (b & 31))), __brev(a), __umulhi(a, b),
                           __funnelshift_l(a, b, b), __funnelshift_r(a, b, b), __byte_perm(a, b, 0x5072)});
}

template <typename T> __device__ void mathResults(const T *xs, T *out) {
  T x = xs[globalIndex()], positive = fabs(x);
  writeAll<T>(out, {exp(x), log(positive), sin(x), cos(x * T(0x1p40)), tanh(x), sqrt(positive), 1 / x, cbrt(x),
                    pow(positive, T(1.5)), atan2(x, T(2)), expm1(x), log1p(positive), fmod(x, T(0.75)), rint(x),
                    floor(x), rsqrt(positive)});
}

KERNEL math_float32(const float *x, float *out) { mathResults(x, out); }
KERNEL math_float64(const double *x, double *out) { mathResults(x, out); }

KERNEL roundings(const double *xs, float *singles, __half *halves, __nv_bfloat16 *brains, int *integers) {
  double x = xs[globalIndex()];
  float single = float(x);
  writeAll<float>(singles, {single, __double2float_rd(x), __double2float_ru(x), __double2float_rz(x)});
  __half half = __float2half_rn(single);
  __half2 product = __hmul2({half, half}, __floats2half2_rn(3, 0.1f));
  writeAll<__half>(halves, {half, product.x, product.y});
  brains[globalIndex()] = __float2bfloat16_rn(single);
  writeAll<int>(integers, {__float2int_rz(single), __float2int_rn(single)});
}

KERNEL agree_and_pack(const float2 *x, __nv_bfloat162 *pairs, int *votes) {
  pairs[threadIdx.x] = __float22bfloat162_rn(x[threadIdx.x]);
  writeAll<int>(votes, {__syncthreads_and(threadIdx.x < 64), __syncthreads_and(threadIdx.x != 40)});
}

template <typename T> __device__ void writeAndReadBack(T *out, int stride) {
  __shared__ T lines[32 * 33];
  lines[threadIdx.x * stride] = *out;
  __syncthreads();
  *out = lines[(31 - threadIdx.x) * stride];
}

KERNEL strided_words(int *out, int stride) { writeAndReadBack(out, stride); }
KERNEL strided_vectors(int4 *out, int stride) { writeAndReadBack(out, stride); }
