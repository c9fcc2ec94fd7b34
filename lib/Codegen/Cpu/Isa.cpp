//===- Isa.cpp - The instruction set that CPU code is made for ------------===//
//
// Code uses only the instructions of its family, so that a library runs on
// every processor of that family, unless it has products for a matrix unit.
//
//===----------------------------------------------------------------------===//

#include "snug/Codegen/Cpu/Isa.h"

#include "snug/Codegen/Cpu/Abi.h"
#include "snug/Support/Arithmetic.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace snug {
namespace {

using FeatureTest = llvm::function_ref<bool(llvm::StringRef)>;

uint32_t extensionsAmong(std::initializer_list<std::pair<const char *, SnugExtension>> features, FeatureTest has) {
  uint32_t extensions = 0;
  for (auto [feature, extension] : features)
    extensions |= has(feature) ? extension : 0;
  return extensions;
}

Isa armIsa(const std::string &cpu, FeatureTest has) {
  const uint32_t extensions = extensionsAmong({{"bf16", SNUG_DOT_BF16}, {"dotprod", SNUG_DOT_BYTES}}, has);
  return {Isa::Family::Neon, "aarch64-unknown-linux-gnu", cpu, "+neon", extensions, kMiB};
}

/// The L2 cache goes with the generation: 2 MiB on Intel's cores with AMX, 1 MiB on others with AVX-512 or AVX-VNNI.
Isa x86Isa(const std::string &cpu, FeatureTest has) {
  const std::string triple = "x86_64-unknown-linux-gnu";
  if (has("avx512bw") && has("avx512dq") && has("avx512vl")) {
    const uint32_t extensions = extensionsAmong({{"avx512bf16", SNUG_DOT_BF16},
                                                 {"avx512vnni", SNUG_DOT_BYTES},
                                                 {"amx-bf16", SNUG_AMX_BF16},
                                                 {"amx-fp16", SNUG_AMX_F16},
                                                 {"amx-int8", SNUG_AMX_BYTES}},
                                                has);
    const bool hasLargeCache = has("amx-tile") || has("avx512fp16");
    return {Isa::Family::Avx512, triple, cpu, "", extensions, hasLargeCache ? 2 * kMiB : kMiB};
  }
  if (has("avx2") && has("fma")) {
    const uint32_t extensions = extensionsAmong({{"avxvnni", SNUG_DOT_BYTES}}, has);
    return {Isa::Family::Avx2, triple, cpu, "", extensions, extensions ? kMiB : kMiB / 2};
  }
  throw Error(ExitCode::Unsupported, "",
              "the processor '" + cpu +
                  "' lacks AVX2 or FMA, which snug's code needs\n"
                  "note: --cpu x86-64-v3 compiles for the oldest processors that have them");
}

llvm::StringMap<bool> hostFeatures() {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
#ifdef __aarch64__
  // LLVM does not look for these.
  features["dotprod"] = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  features["bf16"] = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#else
  // A kernel or a sandbox may withhold AMX from a processor that has it.
  constexpr int kRequestState = 0x1023, kTileData = 18;
  if (features.lookup("amx-tile") && syscall(SYS_arch_prctl, kRequestState, kTileData) != 0)
    for (auto &[name, isPresent] : features)
      isPresent = isPresent && !name.starts_with("amx");
#endif
  return features;
}

} // namespace

Isa Isa::named(const std::string &cpu) {
  if (cpu == "native") {
    const std::string host = llvm::sys::getHostCPUName().str();
    const llvm::StringMap<bool> features = hostFeatures();
    const auto has = [&](llvm::StringRef name) { return features.lookup(name); };
    return llvm::Triple(llvm::sys::getProcessTriple()).isAArch64() ? armIsa(host, has) : x86Isa(host, has);
  }
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) != llvm::X86::CK_None) {
    llvm::SmallVector<llvm::StringRef> listed;
    llvm::X86::getFeaturesForCPU(cpu, listed);
    llvm::StringMap<bool> features;
    for (llvm::StringRef feature : listed) {
      features[feature] = true;
      llvm::X86::updateImpliedFeatures(feature, true, features);
    }
    return x86Isa(cpu, [&](llvm::StringRef feature) { return features.lookup(feature); });
  }
  if (std::optional<llvm::AArch64::CpuInfo> arm = llvm::AArch64::parseCpu(cpu)) {
    std::vector<llvm::StringRef> features;
    llvm::AArch64::getExtensionFeatures(arm->getImpliedExtensions(), features);
    return armIsa(cpu, [&](llvm::StringRef feature) { return llvm::is_contained(features, ("+" + feature).str()); });
  }
  throw Error(ExitCode::BadInput, "",
              "unknown processor '" + cpu +
                  "'\nnote: --cpu takes native or one of LLVM's names, such as x86-64-v3 (AVX2), "
                  "x86-64-v4 (AVX-512), znver4 or neoverse-n1 (NEON)");
}

} // namespace snug
