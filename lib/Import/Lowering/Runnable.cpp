//===- Runnable.cpp - Lists what can be planned but not run ---------------===//

#include "snug/Import/Import.h"

#include "Text/Text.h"

#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

#include <map>

namespace snug {

void requireRunnable(const Module &module) {
  struct Offender {
    SourceId first = 0;
    int64_t count = 0;
  };
  using Name = std::string_view;
  // Offenders that share advice are listed together, in the order of the program.
  llvm::MapVector<Name, llvm::MapVector<Name, Offender, std::map<Name, unsigned>>, std::map<Name, unsigned>> byAdvice;
  llvm::SetVector<const Graph *> graphs;
  graphs.insert(&module.entry);
  for (size_t i = 0; i < graphs.size(); ++i)
    for (const Node &node : graphs[i]->nodes) {
      for (const Region &region : node.regions)
        graphs.insert(region.get());
      if (node.op != Op::Opaque)
        continue;
      Offender &offender = byAdvice[node.as<OpaqueAttrs>().advice][node.as<OpaqueAttrs>().name];
      offender = {offender.count ? offender.first : node.source, offender.count + 1};
    }
  if (byAdvice.empty())
    return;

  Diagnostic diagnostic;
  for (const auto &[advice, offenders] : byAdvice) {
    for (const auto &[name, offender] : offenders) {
      const SourcePosition &source = module.sources[offender.first];
      diagnostic.push_back({source.file.empty() ? "" : fmt::format("{}:{}", import::excerpt(source.file), source.line),
                            fmt::format("cannot compile {}{}", name,
                                        offender.count > 1 ? fmt::format(" ({} uses)", offender.count) : "")});
    }
    if (!advice.empty())
      diagnostic.push_back(note(std::string(advice)));
  }
  diagnostic.push_back(note("snug can still report on this module's memory"));
  throw Error(ExitCode::Unsupported, std::move(diagnostic));
}

} // namespace snug
