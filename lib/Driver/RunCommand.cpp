//===- RunCommand.cpp - snug run ------------------------------------------===//

#include "Engine.h"
#include "Load.h"
#include "Progress.h"
#include "RunSummary.h"
#include "snug/Import/Import.h"
#include "snug/Interpreter/Compare.h"
#include "snug/Runtime/Npz.h"
#include "snug/Runtime/OfferLibraries.h"
#include "snug/Support/Phase.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/Support/FormatVariadic.h>

#include <random>

namespace snug {
namespace {

/// Where the arguments come from.
class Inputs {
public:
  explicit Inputs(const Options &options) : seed(options.seed) {
    if (!options.inputs.empty())
      file.emplace(options.inputs);
  }

  /// Fails now, rather than after a compile, if they do not suit the module.
  void check(const Signature &signature) const {
    if (int wide = file ? file->check(signature.arguments) : 0)
      fmt::print(stderr, "snug: warning: narrowing {} from 64 to 32 bits, as JAX does\n", counted(wide, "input"));
    if (!file && !seed && !signature.arguments.empty())
      failUsage(fmt::format("the module takes arguments, {} in all\n"
                            "note: give them with --inputs FILE.npz, or make them up with --random 0",
                            signature.arguments.size()));
  }

  void load(const Signature &signature, int argument, CallMemory &memory) const {
    const Port &port = signature.arguments[argument];
    auto *data = static_cast<std::byte *>(memory.arguments[argument]);
    if (file)
      return file->read(argument, port, data);
    uint64_t own = *seed * signature.arguments.size() + argument;
    if (!isPacked(port.shape.type))
      return fillRandomly(data, port.shape, own);
    // Every code of a packed type is a small number.
    std::generate_n(data, port.bytes(), [engine = std::mt19937_64(own)]() mutable { return std::byte(engine()); });
  }

private:
  std::optional<uint64_t> seed;
  std::optional<NpzReader> file;
};

class Run {
public:
  explicit Run(const Options &options) : options(options), inputs(options) {}

  void fromLibrary() {
    library = Library::open(options.input);
    std::string target = library->description().target;
    if (options.engine != "compiled" || options.profile)
      failUsage(fmt::format("{} needs the module, but {} is a library", options.profile ? "--profile" : "--engine",
                            options.input));
    for (const std::string &flag : options.compileFlags)
      if (!isHonouredByLibrary(flag))
        failUsage(fmt::format("{} was compiled for {} with {} bytes of temporaries, and {} cannot change it\n"
                              "note: pass the flag to `snug compile`",
                              options.input, target, library->description().footprint.tempBytes, flag));
    if (!options.budget.admits(library->description().footprint))
      throw Error(ExitCode::DoesNotFit, options.input,
                  fmt::format("needs {} bytes, {} of them temporaries, which is over the budget\n"
                              "note: pass the budget to `snug compile`",
                              library->description().footprint.totalBytes(),
                              library->description().footprint.tempBytes));
    inputs.check(library->description().signature);
    callLibrary();
  }

  void fromModule() {
    if (options.profile && (options.engine != "compiled" || options.plan.target.processor->isDevice))
      failUsage("--profile measures compiled CPU code only");
    const Graph *graph = prepareModule();
    if (graph)
      call(interpreterEngine(*graph), compilation->module.signature, 0);
    else
      callLibrary();
    if (options.profile)
      fmt::print(options.json || options.output == "-" ? stderr : stdout, "{}",
                 printProfile(compilation->module, compilation->plan().plan.program,
                              static_cast<const uint64_t *>(library->symbol("profile")), options.repeat));
  }

private:
  bool isHonouredByLibrary(const std::string &flag) const {
    if (flag == "--target")
      return options.plan.target.name() == library->description().target;
    return llvm::is_contained(
        {"--threads", "--no-cache", "--memory-limit", "--temp-limit", "--max-buffer", "--free-memory"}, flag);
  }

  /// Returns the graph to interpret, or else loads `library`.
  const Graph *prepareModule() {
    Progress progress(options.progress);
    Stopwatch stopwatch;
    Options bounded = options;
    bounded.fitsMachine |= options.engine == "compiled" && !options.budget.totalBytes && !options.budget.tempBytes;
    compilation = startCompilation(bounded);
    requireRunnable(compilation->module);
    inputs.check(compilation->module.signature);
    const Graph *graph = nullptr;
    if (options.engine == "compiled")
      library = Library::fromBytes(compilation->code(Artifact::Shared, "module").bytes);
    else
      graph = options.engine == "planned" ? &compilation->plan().plan.graph : &compilation->module.entry;
    compileSeconds = stopwatch.seconds();
    return graph;
  }

  void callLibrary() {
    const Description &description = library->description();
    if (description.callsLapack)
      description.sm ? offerCusolver() : offerWheelLapack();
    if (description.usesCublas)
      offerCublas();
    if (description.usesCudnn)
      offerCudnn();
    if (description.sm)
      call(gpuEngine(*library), description.signature, 0);
    else
      call(cpuEngine(*library, options.threads), description.signature, description.footprint.tempBytes);
  }

  void call(const Engine &engine, const Signature &signature, int64_t arenaBytes) {
    CallMemory memory(signature, arenaBytes, options.guard);
    if (Phase phase("read inputs"); true)
      for (int argument = 0; argument < int(signature.arguments.size()); ++argument)
        inputs.load(signature, argument, memory);
    memory.sealArguments();
    for (Phase phase("run"); int(runSeconds.size()) < options.repeat;) {
      // Reading a donated argument again takes no memory, as keeping a copy would.
      for (Alias alias : runSeconds.empty() ? ArrayRef<Alias>() : ArrayRef(signature.aliases))
        inputs.load(signature, alias.argument, memory);
      runSeconds.push_back(engine(memory));
      SNUG_CHECK(!memory.wasUnderrun(), "the compiled code wrote before the start of an array");
    }

    std::string summary = options.json ? printJson() : printOutputs(signature.outputs, memory.outputs);
    if (!options.output.empty()) {
      Phase phase("write outputs");
      OutputFile file(options.output);
      writeNpz(file, signature.outputs, memory.outputs);
      file.commit();
    }
    if (options.json || options.output.empty())
      writeFile("-", options.json ? summary : summary + printTimes(runSeconds));
  }

  std::string printJson() {
    if (compilation)
      return writeReportJson(compilation->report(),
                             {{"compile_seconds", compileSeconds}, {"run_seconds", llvm::json::Array(runSeconds)}});
    llvm::json::Object object = toJson(library->description());
    object["compile_seconds"] = compileSeconds;
    object["run_seconds"] = llvm::json::Array(runSeconds);
    return llvm::formatv("{0:2}\n", llvm::json::Value(std::move(object)));
  }

  const Options &options;
  Inputs inputs;
  std::optional<Compilation> compilation;
  std::optional<Library> library;
  double compileSeconds = 0;
  std::vector<double> runSeconds;
};

} // namespace

ExitCode runCommand(const Options &options) {
  if (options.json && options.output == "-")
    failUsage("--json and -o - cannot both have standard output");
  for (const std::string &input : {options.input, options.inputs})
    requireSeparateOutputs({options.output}, input);
  Run run(options);
  if (Library::isBinary(options.input))
    run.fromLibrary();
  else
    run.fromModule();
  return ExitCode::Success;
}

} // namespace snug
