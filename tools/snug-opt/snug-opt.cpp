//===- snug-opt.cpp - Runs single passes, for lit tests -------------------===//

#include "snug/Import/Export.h"
#include "snug/Import/Import.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Interpreter/Interpreter.h"
#include "snug/Planner/Planner.h"
#include "snug/Support/Error.h"
#include "snug/Support/Size.h"
#include "snug/Transforms/Passes.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>

#include <cstdio>
#include <functional>

using namespace snug;
using llvm::StringRef;

namespace {

constexpr const char *kUsage = R"(usage: snug-opt [MODULE] [STEP]... [OPTION]...

Options:
  --split-input-file         Treat the text between `// -----` lines as separate modules
  --verify                   Check each pass and plan against the interpreter, on random arguments
  --strict-math              Forbid rewrites that can differ on infinities and NaNs
  --print-ir-after-all       Print the graph after each pass
  --list-operations          Print the table of operations by engine, and stop

Steps run in order. The graph is printed at the end if no step prints:
  --snug-print-graph         Print the graph
  --snug-print-signature     Print the arguments, outputs and donations
  --snug-print-plan[=K=V,..] Plan the graph, and print the moves, buffers and steps. The keys are memory-limit,
                             temp-limit, max-buffer, threads and target; `graph` and `kernels` print those too
)";

struct Options {
  std::string input = "-";
  bool split = false, verify = false, strictMath = false, printAfterAll = false;
  std::vector<std::function<void(Module &, const Options &)>> steps;
};

struct PlanRequest {
  Target target;
  Budget budget;
  bool withGraph = false, withKernels = false;
};

[[noreturn]] void failUsage(StringRef word) {
  throw Error(ExitCode::BadInput, fmt::format("error: cannot understand '{}'\nnote: try --help", word.str()));
}

void verify(const Graph &before, const Graph &after, std::string_view step) {
  std::vector<Tensor> arguments = randomArguments(before, /*seed=*/1);
  std::vector<Tensor> expected = interpret(before, arguments), actual = interpret(after, arguments);
  // A complex result may have become pairs of reals.
  for (auto [result, wanted] : llvm::zip(actual, expected))
    if (result.shape().bytes() == wanted.shape().bytes() && isComplex(wanted.shape().type))
      result = result.viewedAs(wanted.shape());
  if (std::string difference = mismatch(actual, expected); !difference.empty())
    throw Error(ExitCode::ComparisonFailed, fmt::format("error: {} changed the results: {}", step, difference));
}

void showGraph(const Module &module, const Options &) {
  fmt::print("graph @{}\n{}\n", module.name, printGraph(module.entry));
}

void showSignature(const Module &module, const Options &) {
  fmt::print("signature @{}\n", module.name);
  for (const std::vector<Port> *ports : {&module.signature.arguments, &module.signature.outputs})
    for (const Port &port : *ports)
      fmt::print("{} {}: {}{}\n", ports == &module.signature.arguments ? "argument" : "output", port.name,
                 port.shape.str(), port.layout.empty() ? "" : fmt::format("{{{}}}", fmt::join(port.layout, ",")));
  for (const Alias &alias : module.signature.aliases)
    fmt::print("output {} reuses argument {}\n", alias.output, alias.argument);
}

void showPlan(const Module &module, const Options &options, const PlanRequest &request) {
  PlanResult result = planModule(module, {request.target, options.strictMath}, request.budget);
  const Plan &plan = result.plan;
  if (options.verify)
    verify(module.entry, plan.graph, "the planner");
  fmt::print("plan @{}{}\n", module.name, result.verdict == PlanResult::Verdict::Fits ? "" : " does not fit");
  for (const Move &move : plan.moves)
    fmt::print("move: {}\n", move.description);
  fmt::print("{}{}\n", request.withGraph ? printGraph(plan.graph) : "",
             printProgram(plan.program, request.withKernels));
}

PlanRequest parsePlanRequest(StringRef settings) {
  PlanRequest request;
  for (StringRef setting : llvm::split(settings, ',')) {
    auto [key, value] = setting.split('=');
    std::optional<int64_t> size = parseSize(value);
    bool isValid = true;
    if (key == "graph" || key == "kernels")
      (key == "graph" ? request.withGraph : request.withKernels) = true;
    else if (key == "memory-limit" && size)
      request.budget.totalBytes = size;
    else if (key == "temp-limit" && size)
      request.budget.tempBytes = size;
    else if (key == "max-buffer" && size)
      request.budget.bufferBytes = size;
    else if (key == "threads")
      isValid = llvm::to_integer(value, request.target.threads) && request.target.threads > 0;
    else if (key == "target")
      isValid = value == "cpu" || (value.consume_front("sm_") && llvm::to_integer(value, request.target.sm));
    else
      isValid = setting.empty();
    if (!isValid)
      failUsage(setting);
  }
  return request;
}

void runPass(const NamedPass &pass, Module &module, const Options &options) {
  Graph after = pass.run(module.entry, {options.strictMath});
  if (options.verify)
    verify(module.entry, after, pass.name);
  module.entry = std::move(after);
  if (options.printAfterAll) {
    fmt::print("// after {}\n", pass.name);
    showGraph(module, options);
  }
}

const NamedPass &findPass(StringRef word) {
  for (const NamedPass &pass : transformPasses())
    if (word == fmt::format("--snug-{}", pass.name))
      return pass;
  failUsage(word);
}

Options parseOptions(ArrayRef<const char *> words) {
  Options options;
  bool prints = false;
  for (StringRef word : words) {
    prints |= word.starts_with("--snug-print-");
    if (word == "-" || !word.starts_with("-"))
      options.input = word;
    else if (word == "--split-input-file")
      options.split = true;
    else if (word == "--verify")
      options.verify = true;
    else if (word == "--strict-math")
      options.strictMath = true;
    else if (word == "--print-ir-after-all" || word == "--mlir-print-ir-after-all")
      options.printAfterAll = true;
    else if (word == "--snug-print-graph")
      options.steps.emplace_back(showGraph);
    else if (word == "--snug-print-signature")
      options.steps.emplace_back(showSignature);
    else if (word.split('=').first == "--snug-print-plan")
      options.steps.emplace_back([request = parsePlanRequest(word.split('=').second)](
                                     Module &module, const Options &all) { showPlan(module, all, request); });
    else
      options.steps.emplace_back(std::bind_front(runPass, findPass(word)));
  }
  if (!prints)
    options.steps.emplace_back(showGraph);
  return options;
}

/// Prints a failure in its place among the output, and returns its exit code.
ExitCode attempt(const std::function<void()> &action) {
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
  for (const auto &step : options.steps)
    step(module, options);
}

ExitCode runOnEachPart(const Options &options) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(options.input);
  if (!file)
    throw Error(ExitCode::BadInput, fmt::format("{}: error: {}", options.input, file.getError().message()));
  ExitCode worst = ExitCode::Success;
  // Blank lines stand for the earlier parts, so that errors give the file's own line numbers.
  std::string earlier;
  for (StringRef part : llvm::split((*file)->getBuffer(), "// -----\n")) {
    worst = std::max(worst, attempt([&] { runSteps(importText(earlier + part.str(), options.input), options); }));
    earlier.append(part.count('\n') + 1, '\n');
  }
  return worst;
}

} // namespace

int main(int argc, const char **argv) {
  ArrayRef<const char *> words(argv + 1, argv + argc);
  if (llvm::is_contained(words, StringRef("--help"))) {
    fmt::print("{}", kUsage);
    for (const NamedPass &pass : transformPasses())
      fmt::print("  --snug-{:<19} {}\n", pass.name, pass.summary);
    return 0;
  }
  if (llvm::is_contained(words, StringRef("--list-operations"))) {
    fmt::print("{}", printOperationTable());
    return 0;
  }
  ExitCode parts = ExitCode::Success, whole = attempt([&] {
                                        Options options = parseOptions(words);
                                        if (options.split)
                                          parts = runOnEachPart(options);
                                        else
                                          runSteps(importFile(options.input), options);
                                      });
  return int(std::max(parts, whole));
}
