//===- snug-opt.cpp - Runs single passes, for lit tests -------------------===//

#include "Steps.h"

#include "snug/Graph/Effects.h"
#include "snug/Graph/Text.h"
#include "snug/Import/Export.h"
#include "snug/Import/Import.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Support/Error.h"
#include "snug/Support/TextInput.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include <cstdio>

namespace snug::opt {

void compareValues(const Graph &before, const Graph &after, std::string_view step) {
  if (llvm::any_of(before.nodes, [](const Node &node) { return llvm::any_of(node.shapes, isToken); }))
    throw Error(ExitCode::Unsupported, "", "--verify cannot run a graph that has effects");
  std::vector<Tensor> arguments = randomArguments(before, /*seed=*/1);
  std::vector<Tensor> expected = interpret(before, arguments), actual = interpret(after, arguments);
  // A complex result may have become pairs of reals.
  for (auto [result, wanted] : llvm::zip(actual, expected))
    if (result.shape().bytes() == wanted.shape().bytes() &&
        (isComplex(wanted.shape().type) || isSmall(wanted.shape().type)))
      result = result.viewedAs(wanted.shape());
  if (std::string difference = mismatch(actual, expected); !difference.empty())
    throw Error(ExitCode::ComparisonFailed, "", fmt::format("{} changed the results: {}", step, difference));
}

namespace {

struct Options {
  std::string input = "-";
  bool isGraph = false, split = false, verify = false, strictMath = false, printAfterAll = false;
  std::vector<std::pair<Step, Settings>> steps;
};

/// Prints a failure in its place among the output, and returns its exit code.
ExitCode attempt(llvm::function_ref<void()> action) {
  auto report = [](std::string_view message, ExitCode code) {
    std::fflush(stdout);
    fmt::print(stderr, "{}\n", message);
    return code;
  };
  try {
    action();
    return ExitCode::Success;
  } catch (const Error &error) {
    return report(error.what(), error.code);
  } catch (const InternalError &error) {
    return report(fmt::format("internal error: {}", error.what()), ExitCode::Internal);
  }
}

void runSteps(Module module, const Options &options) {
  bool hasPrinted = false;
  if (options.verify)
    requireRunnable(module);
  if (!options.steps.empty())
    module.entry = threadEffects(module.entry);
  for (const auto &[step, settings] : options.steps) {
    if (std::string fault = findGraphFault(module.entry, step.form); !fault.empty())
      settings.fail("an earlier step is missing, for " + fault);
    std::optional<Graph> after = step.run({module, module.entry, settings, options.strictMath, options.verify});
    hasPrinted |= !after;
    if (!after)
      continue;
    verifyGraph(*after, step.form, step.flag);
    if (options.verify)
      compareValues(module.entry, *after, step.flag);
    module.entry = std::move(*after);
    if (options.printAfterAll) {
      fmt::print("// after {}\n", step.flag);
      showGraph(module);
    }
  }
  if (!hasPrinted)
    showGraph(module);
}

ExitCode runOnEachPart(const Options &options) {
  std::string text = TextInput(options.input).readAll();
  SmallVector<llvm::StringRef> parts;
  llvm::StringRef(text).split(parts, "// -----\n", options.split ? -1 : 0);
  auto *parse = options.isGraph ? parseGraph : importText;
  ExitCode worst = ExitCode::Success;
  // Blank lines stand for the earlier parts, so that errors give the file's own line numbers.
  std::string earlier;
  for (llvm::StringRef part : parts) {
    worst = std::max(worst, attempt([&] { runSteps(parse(earlier + part.str(), options.input), options); }));
    earlier.append(part.count('\n') + 1, '\n');
  }
  return worst;
}

/// CLI11 gives each flag all of its values, and separately the order in which flags came.
void readSteps(const CLI::App &app, const std::map<const CLI::Option *, Step> &steps, Options &options) {
  std::map<const CLI::Option *, size_t> taken;
  for (const CLI::Option *flag : app.parse_order())
    if (auto found = steps.find(flag); found != steps.end()) {
      const Step &step = found->second;
      const std::string &text = flag->results()[taken[flag]++];
      options.steps.emplace_back(step, Settings(step.flag, text == "true" ? "" : text, step.keys));
    }
}

int run(int argc, const char **argv) {
  Options options;
  CLI::App app("Steps run in the order given, and take settings as --STEP=KEY=VALUE,KEY. The graph is printed at the "
               "end if no step prints.");
  app.add_option("module", options.input, "HLO, StableHLO, or a .graph file");
  app.add_flag("--graph", options.isGraph, "Read a graph's text, whatever the file's name");
  app.add_flag("--split-input-file", options.split, "Treat the text between `// -----` lines as separate modules");
  app.add_flag("--verify", options.verify, "Check each step against the interpreter, on random arguments");
  app.add_flag("--strict-math", options.strictMath, "Forbid rewrites that can differ on infinities and NaNs");
  app.add_flag("--print-ir-after-all", options.printAfterAll, "Print the graph after each step that rewrites it");
  bool lists = false;
  app.add_flag("--list-operations", lists, "Print the table of operations, and stop");
  std::map<const CLI::Option *, Step> steps;
  for (const auto &[title, group] : {std::pair("Pipelines", pipelines()),
                                     {"Single passes", singlePasses()},
                                     {"Moves of the planner", plannerMoves()},
                                     {"Printing", printers()}})
    for (const Step &step : group) {
      const std::string help = *step.keys ? fmt::format("{}. Keys: {}", step.summary, step.keys) : step.summary;
      steps.emplace(app.add_flag(step.flag)->description(help)->group(title)->take_all(), step);
    }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : int(ExitCode::BadInput);
  }
  options.isGraph |= options.input.ends_with(".graph");
  ExitCode parts = ExitCode::Success;
  ExitCode whole = attempt([&] {
    readSteps(app, steps, options);
    if (lists)
      fmt::print("{}", printOperationTable());
    else if (options.split || options.isGraph)
      parts = runOnEachPart(options);
    else
      runSteps(importFile(options.input), options);
  });
  return int(std::max(parts, whole));
}

} // namespace
} // namespace snug::opt

int main(int argc, const char **argv) { return snug::opt::run(argc, argv); }
