//===- Runnable.cpp - Lists what can be planned but not run ---------------===//

#include "snug/Import/Import.h"

#include "Text/Text.h"

#include "snug/Graph/LapackNames.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>

#include <map>

namespace snug {

void requireRunnable(const Module &module, bool onGpu) {
  struct Offender {
    SourceId first = 0;
    int64_t count = 0;
  };
  using Name = std::string;
  // Offenders that share advice are listed together, in the order of the program.
  llvm::MapVector<Name, llvm::MapVector<Name, Offender, std::map<Name, unsigned>>, std::map<Name, unsigned>> byAdvice;
  for (const Graph *graph : graphsIn(module.entry))
    for (const Node &node : graph->nodes) {
      auto list = [&](const Name &name, const Name &advice) {
        Offender &offender = byAdvice[advice][name];
        offender = {offender.count ? offender.first : node.source, offender.count + 1};
      };
      if (node.op == Op::Opaque && node.as<OpaqueAttrs>().call < 0)
        list(node.as<OpaqueAttrs>().name, node.as<OpaqueAttrs>().advice);
      if (onGpu && node.op == Op::Lapack && !node.as<LapackAttrs>().isInCusolver())
        list(fmt::format("LAPACK's {} for a GPU", kRealLapackNames[int(node.as<LapackAttrs>().routine)]),
             "compile for the CPU, or use snug.jit, which leaves it to XLA");
    }
  if (byAdvice.empty())
    return;

  Diagnostic diagnostic;
  for (const auto &[advice, offenders] : byAdvice) {
    for (const auto &[name, offender] : offenders) {
      const SourcePosition &source = module.sources[offender.first];
      diagnostic.push_back({source.file.empty() ? "" : fmt::format("{}:{}", import::excerpt(source.file), source.line),
                            fmt::format("cannot compile {}{}{}", name,
                                        source.library.empty() ? "" : " in " + import::excerpt(source.library),
                                        offender.count > 1 ? fmt::format(" ({} uses)", offender.count) : "")});
    }
    if (!advice.empty())
      diagnostic.push_back(note(advice));
  }
  diagnostic.push_back(note("snug can still report on this module's memory"));
  throw Error(ExitCode::Unsupported, std::move(diagnostic));
}

} // namespace snug
