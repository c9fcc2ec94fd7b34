//===- Backends.cpp - The back ends that snug was built with --------------===//

#include "snug/Codegen/Backend.h"
#include "snug/Support/Error.h"

namespace snug {
namespace {

const Backend *const kBackends[] = {
#define SNUG_BACKEND(Name) &k##Name##Backend,
#include "snug/Codegen/Backends.def"
#undef SNUG_BACKEND
};

} // namespace

const Backend &backendOf(const Target &target) {
  for (const Backend *backend : kBackends)
    if (&backend->processor == target.processor)
      return *backend;
  SNUG_UNREACHABLE("no back end for " + target.name());
}

std::optional<Target> findTarget(std::string_view name) {
  for (const Backend *backend : kBackends)
    if (std::optional<Target> target = parseTarget(name, backend->processor))
      return target;
  return std::nullopt;
}

} // namespace snug
