//===- Repro.cpp - The body of `snug repro` -------------------------------===//

#include "snug/Repro/Repro.h"

#include "Conditions.h"
#include "Shrink.h"

#include "snug/Import/Export.h"
#include "snug/Support/Error.h"

#include <fmt/format.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/Support/xxhash.h>

namespace snug {
using namespace snug::reduce;

Repro makeRepro(const Module &module, const ReproOptions &options) {
  if (options.bufferOver.has_value() == !options.check.empty())
    throw Error(ExitCode::BadInput, "", "repro needs one condition: --buffer-over SIZE or --check COMMAND");
  if (options.check.find_first_of("\r\n") != std::string::npos)
    throw Error(ExitCode::BadInput, "",
                "--check must be one line, since it becomes the test's RUN line\nnote: put a "
                "longer command in a script");
  auto *test = options.bufferOver ? testBufferOver : testCommand;

  std::string hlo = printHlo(module);
  Outcome outcome = test(hlo, options);
  if (!outcome.holds)
    throw Error(ExitCode::ComparisonFailed, "", "the condition does not hold to begin with: " + outcome.text);

  int64_t checks = 1, operationsAtFirst = operationCount(module.entry), operations = operationsAtFirst;
  // After END, lit does not read the module's own text for directives.
  auto current = [&] {
    return Repro{outcome.text + "// END.\n\n" + hlo,
                 fmt::format("shrank {} operations to {} in {} checks", operationsAtFirst, operations, checks)};
  };
  llvm::DenseSet<uint64_t> tried;
  shrink(module, [&](const Module &candidate) {
    std::string text = printHlo(candidate);
    if (!tried.insert(llvm::xxh3_64bits(text)).second)
      return false;
    ++checks;
    Outcome next = test(text, options);
    if (!next.holds)
      return false;
    hlo = std::move(text);
    outcome = std::move(next);
    operations = operationCount(candidate.entry);
    if (options.onProgress)
      options.onProgress(current());
    return true;
  });
  return current();
}

} // namespace snug
