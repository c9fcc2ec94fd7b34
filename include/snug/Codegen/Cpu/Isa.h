//===- Isa.h - The instruction set that CPU code is made for --------------===//

#pragma once

#include <cstdint>
#include <string>

namespace snug {

struct Isa {
  enum class Family : uint8_t { Avx2, Avx512, Neon };
  Family family = Family::Avx2;
  /// As LLVM spells them.
  std::string triple, cpu, features;
  /// Those of `SnugExtension` that products may use.
  uint32_t extensions = 0;
  /// Of one core's L2 cache, roughly.
  int64_t cacheBytes = 0;

  int vectorBytes() const { return family == Family::Avx512 ? 64 : family == Family::Avx2 ? 32 : 16; }
  int vectorRegisters() const { return family == Family::Avx2 ? 16 : 32; }
  bool isX86() const { return family != Family::Neon; }
  /// Otherwise LLVM turns a masked load into a branch for each lane.
  bool masksLoadsOf(int64_t elementBytes) const { return family == Family::Avx512 || (isX86() && elementBytes >= 4); }

  /// For an LLVM processor name, or "native". Throws `Error` if it is unknown, or older than AVX2 with FMA.
  static Isa named(const std::string &cpu);
};

} // namespace snug
