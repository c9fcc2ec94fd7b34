//===- AmxUnits.cpp - Intel's tile registers as matrix units --------------===//

#ifdef __AVX512F__

#include "MatrixUnit.h"

#include "snug/Target/CpuPlans.h"

namespace snug::cpu {
namespace {

/// Tile registers 0 to 3 hold sums, 4 and 5 fragments of A, and 6 and 7 fragments of B.
template <Terms Type> struct AmxUnit {
  static constexpr int kRows = 16, kColumns = 16, kWords = 16, kMostDown = 2, kMostAcross = 2, kMostSums = 4;
  /// A whole tile's share at once would fill the queue of misses, while the unit stood idle.
  static constexpr int kWordsPerFetch = 2 * kWords;

  template <int Down, int Across> struct Registers {
    SNUG_INLINE Registers() {
      forEachIndex<Down * Across>([]<int Sum>() SNUG_INLINE_LAMBDA { asm volatile("tilezero %%tmm%c0" ::"i"(Sum)); });
    }
    template <int I> SNUG_INLINE void loadA(const uint32_t *from, int64_t stride) {
      asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(4 + I) : "memory");
    }
    /// With the hint that it is read once, so that it leaves the strip of A in the L1 cache.
    template <int J> SNUG_INLINE void loadB(const uint32_t *from, int64_t stride) {
      asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(6 + J) : "memory");
    }
    template <int I, int J> SNUG_INLINE void multiplyAdd() {
      if constexpr (Type == Terms::BF16)
        asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(I * Across + J), "i"(4 + I), "i"(6 + J));
      else if constexpr (Type == Terms::F16)
        asm volatile("tdpfp16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(I * Across + J), "i"(4 + I), "i"(6 + J));
      else
        asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(I * Across + J), "i"(4 + I), "i"(6 + J));
    }
    template <int I, int J> SNUG_INLINE void store(uint32_t *to, int64_t stride) {
      asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(stride), "i"(I * Across + J) : "memory");
    }
  };
};

void configureTiles() {
  static constexpr struct alignas(64) {
    uint8_t palette = 1, startRow = 0, reserved[14] = {};
    uint16_t rowBytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } kConfiguration;
  asm volatile("ldtilecfg (%0)" ::"r"(&kConfiguration), "m"(kConfiguration));
}

/// A thread that holds tiles is slower to switch, and keeps its core from sleeping deeply.
void releaseTiles() { asm volatile("tilerelease"); }

} // namespace

extern "C" const MatrixUnit snug_unit_amx_bf16 = describe<AmxUnit<Terms::BF16>>(configureTiles, releaseTiles);
extern "C" const MatrixUnit snug_unit_amx_f16 = describe<AmxUnit<Terms::F16>>(configureTiles, releaseTiles);
extern "C" const MatrixUnit snug_unit_amx_bytes = describe<AmxUnit<Terms::Bytes>>(configureTiles, releaseTiles);

} // namespace snug::cpu

#endif
