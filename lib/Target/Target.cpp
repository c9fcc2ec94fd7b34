//===- Target.cpp - The targets, and their names --------------------------===//

#include "snug/Target/Target.h"

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>

namespace snug {

std::string Target::name() const {
  return fmt::format("{}{}", processor->name, processor->hasVersions ? std::to_string(version) : "");
}

std::optional<Target> parseTarget(std::string_view name, const Processor &processor) {
  llvm::StringRef rest = name;
  Target target{&processor};
  if (!rest.consume_front(processor.name) ||
      (processor.hasVersions ? rest.getAsInteger(10, target.version) || target.version <= 0 : !rest.empty()))
    return std::nullopt;
  if (processor.knownVersion)
    target.version = processor.knownVersion(target.version);
  return target;
}

} // namespace snug
