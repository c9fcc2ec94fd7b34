//===- Isa.cpp - The instruction set that CPU code is made for ------------===//
//
// Code uses only the instructions of its family, so that a library runs on
// every processor of that family. The processor's name only tunes it.
//
//===----------------------------------------------------------------------===//

#include "snug/Codegen/Cpu/Isa.h"

#include "snug/Support/Error.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/TargetParser/X86TargetParser.h>

namespace snug {
namespace {

Isa armIsa(const std::string &cpu) { return {Isa::Family::Neon, "aarch64-unknown-linux-gnu", cpu, "+neon"}; }

Isa x86Isa(const std::string &cpu, llvm::function_ref<bool(llvm::StringRef)> has) {
  const std::string triple = "x86_64-unknown-linux-gnu";
  // These imply avx512f, which LLVM does not list for x86-64-v4.
  if (has("avx512bw") && has("avx512dq") && has("avx512vl"))
    return {Isa::Family::Avx512, triple, cpu, ""};
  if (has("avx2") && has("fma"))
    return {Isa::Family::Avx2, triple, cpu, ""};
  throw Error(ExitCode::Unsupported, "",
              "the processor '" + cpu +
                  "' lacks AVX2 or FMA, which snug's code needs\n"
                  "note: --cpu x86-64-v3 compiles for the oldest processors that have them");
}

} // namespace

Isa Isa::named(const std::string &cpu) {
  if (cpu == "native") {
    const std::string host = llvm::sys::getHostCPUName().str();
    if (llvm::Triple(llvm::sys::getProcessTriple()).isAArch64())
      return armIsa(host);
    const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
    return x86Isa(host, [&](llvm::StringRef feature) { return features.lookup(feature); });
  }
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) != llvm::X86::CK_None) {
    llvm::SmallVector<llvm::StringRef> features;
    llvm::X86::getFeaturesForCPU(cpu, features);
    return x86Isa(cpu, [&](llvm::StringRef feature) { return llvm::is_contained(features, feature); });
  }
  if (llvm::AArch64::parseCpu(cpu))
    return armIsa(cpu);
  throw Error(ExitCode::BadInput, "",
              "unknown processor '" + cpu +
                  "'\nnote: --cpu takes native or one of LLVM's names, such as x86-64-v3 (AVX2), "
                  "x86-64-v4 (AVX-512), znver4 or neoverse-n1 (NEON)");
}

} // namespace snug
