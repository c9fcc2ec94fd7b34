//===- Toolkit.cpp - Finds the CUDA toolkit and runs its assembler --------===//

#include "Stages.h"

#include "snug/Support/Error.h"
#include "snug/Support/Installed.h"
#include "snug/Support/ScratchFile.h"

#include <fmt/format.h>
#include <llvm/Support/Program.h>

namespace snug {

namespace {

using Path = std::filesystem::path;

std::optional<std::string> findInToolkit(const Path &file) {
  std::error_code ignored;
  for (const Path &folder : cudaFolders())
    if (std::filesystem::is_regular_file(folder / file, ignored))
      return folder / file;
  return std::nullopt;
}

} // namespace

void failForLackOf(std::string_view toolkitFile) {
  throw Error(
      ExitCode::Unsupported, "snug",
      fmt::format("cannot find the CUDA toolkit's {}\n"
                  "note: `pip install nvidia-cuda-nvcc` has it; or install the toolkit, or set CUDA_HOME to its folder",
                  toolkitFile));
}

std::string findLibdevice() {
  constexpr const char *kLibdevice = "nvvm/libdevice/libdevice.10.bc";
  if (std::optional<std::string> path = findInToolkit(kLibdevice))
    return *path;
  failForLackOf(kLibdevice);
}

std::optional<Assembled> assemble(const std::string &ptx, const Target &target) {
  std::optional<std::string> ptxas = findInToolkit("bin/ptxas");
  if (!ptxas)
    return std::nullopt;
  ScratchFile source("ptx", ptx), cubin("cubin"), log("txt");
  std::string processor = target.name(), problem;
  int status = llvm::sys::ExecuteAndWait(*ptxas, {*ptxas, "-v", "-arch", processor, source.path(), "-o", cubin.path()},
                                         std::nullopt, {llvm::StringRef(), log.path(), log.path()}, 0, 0, &problem);
  if (status != 0)
    throw Error(ExitCode::Unsupported, *ptxas,
                fmt::format("cannot assemble the code for {}\n{}{}\n"
                            "note: a newer CUDA toolkit may be needed",
                            processor, problem, llvm::StringRef(log.read()).trim().str()));
  return Assembled{cubin.read(), log.read()};
}

} // namespace snug
