//===- Generate.cpp - Turns a program into a CPU object or library --------===//
//
// Kernels are gathered into units, which compile in parallel and are linked
// with the runtime. The units do not depend on this machine's processors, so
// neither do the bytes that come out.
//
//===----------------------------------------------------------------------===//

#include "Interface.h"
#include "LoopSchedule.h"
#include "snug/Codegen/Common/Linker.h"
#include "snug/Codegen/Cpu/KernelBuilder.h"
#include "snug/Support/Error.h"
#include "snug/Support/Phase.h"

#include <llvm/Support/Threading.h>

#include <atomic>
#include <thread>

// lib/Codegen/CpuRuntime, as one archive for each instruction set.
extern "C" const char snug_avx2_begin[], snug_avx2_end[], snug_avx512_begin[], snug_avx512_end[], snug_neon_begin[],
    snug_neon_end[];

namespace snug {
namespace {

/// A guess at the trips of a loop that does not count them.
constexpr double kWhileTrips = 100;
/// Instructions of code in a unit. Setting one up costs as much as compiling some dozens.
constexpr double kLeastUnitSize = 200, kMostUnitSize = 5000, kUnitsWanted = 12;
/// What a kernel's function costs LLVM before its first instruction, and a typical library kernel.
constexpr double kEmptyKernelSize = 20, kLibraryKernelSize = 150;

std::string_view runtimeFor(const Isa &isa) {
  if (isa.family == Isa::Family::Avx512)
    return {snug_avx512_begin, snug_avx512_end};
  return isa.isX86() ? std::string_view(snug_avx2_begin, snug_avx2_end)
                     : std::string_view(snug_neon_begin, snug_neon_end);
}

void runInParallel(size_t count, llvm::function_ref<void(size_t)> job) {
  std::atomic<size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (size_t number = next++; number < count; number = next++) {
      try {
        job(number);
      } catch (...) {
        failures[number] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<size_t>(count, llvm::hardware_concurrency().compute_thread_count()))
      helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr &failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}

/// How often each kernel runs in one call.
std::vector<double> countLaunches(const Program &program) {
  // Far more than could ever run, and still far from overflowing.
  constexpr double kMostLaunches = 1e18;
  std::vector<double> kernels(program.kernels.size()), functions(program.functions.size());
  const auto count = [&](const auto &self, const Block &block, double times) -> void {
    for (const Step &step : block) {
      if (step.kind == Step::Kind::Launch)
        kernels[step.kernel] += times;
      else if (step.kind == Step::Kind::Call)
        functions[step.function] += times;
      const double trips = step.kind == Step::Kind::For     ? double(step.trips)
                           : step.kind == Step::Kind::While ? kWhileTrips
                                                            : 1;
      for (const Block &inner : step.blocks)
        self(self, inner, std::min(times * trips, kMostLaunches));
    }
  };
  count(count, program.entry, 1);
  for (size_t function = functions.size(); function-- > 0;)
    count(count, program.functions[function], std::min(functions[function], kMostLaunches));
  return kernels;
}

struct KernelJob {
  int kernel = 0;
  std::optional<LoopSchedule> schedule;
  double size = kLibraryKernelSize;
};

std::vector<KernelJob> scheduleKernels(const Program &program, const std::vector<bool> &isCalled, const Isa &isa) {
  std::vector<KernelJob> jobs;
  for (size_t kernel = 0; kernel < isCalled.size(); ++kernel)
    if (isCalled[kernel])
      jobs.push_back({int(kernel)});
  const std::vector<double> launches = countLaunches(program);
  runInParallel(jobs.size(), [&](size_t number) {
    KernelJob &job = jobs[number];
    const Kernel &kernel = program.kernels[job.kernel];
    if (!std::holds_alternative<LoopKernel>(kernel.body))
      return;
    job.schedule = scheduleLoop(kernel, isa, launches[job.kernel]);
    job.size = kEmptyKernelSize + job.schedule->codeSize;
  });
  return jobs;
}

/// Reorders `jobs`. The slowest units come first, so that the threads finish together.
std::vector<ArrayRef<KernelJob>> gatherUnits(std::vector<KernelJob> &jobs) {
  llvm::stable_sort(jobs, [](const KernelJob &a, const KernelJob &b) { return a.size > b.size; });
  double total = 0;
  for (const KernelJob &job : jobs)
    total += job.size;
  const double unitSize = std::clamp(total / kUnitsWanted, kLeastUnitSize, kMostUnitSize);
  std::vector<ArrayRef<KernelJob>> units;
  for (ArrayRef<KernelJob> rest = jobs; !rest.empty(); rest = rest.drop_front(units.back().size())) {
    size_t count = 0;
    for (double size = 0; count < rest.size() && size < unitSize; ++count)
      size += rest[count].size;
    units.push_back(rest.take_front(count));
  }
  return units;
}

void emitKernels(Unit &unit, const Program &program, ArrayRef<KernelJob> jobs) {
  for (const KernelJob &job : jobs) {
    KernelBuilder builder(program.kernels[job.kernel], unit.isa, unit.kernelFunction(job.kernel));
    if (job.schedule)
      emitLoopKernel(builder, *job.schedule);
    else
      emitLibraryKernel(builder);
    builder.b.CreateRetVoid();
  }
}

/// Objects, or one text.
std::vector<std::string> compileUnits(const Program &program, const CodegenOptions &options, const Isa &isa) {
  Unit interface(isa);
  std::vector<KernelJob> jobs;
  {
    const Phase phase("schedule loops");
    jobs = scheduleKernels(program, emitInterface(interface, program, options), isa);
  }
  const Phase phase("LLVM");
  if (options.artifact == Artifact::Assembly || options.artifact == Artifact::LlvmIr) {
    emitKernels(interface, program, jobs);
    return {interface.compile(options.artifact)};
  }
  const std::vector<ArrayRef<KernelJob>> units = gatherUnits(jobs);
  std::vector<std::string> objects(1 + units.size());
  runInParallel(objects.size(), [&](size_t number) {
    if (number == 0) {
      objects[0] = interface.compile(Artifact::Object);
      return;
    }
    Unit unit(isa);
    emitKernels(unit, program, units[number - 1]);
    objects[number] = unit.compile(Artifact::Object);
  });
  return objects;
}

} // namespace

std::string generateCpu(const Program &program, const CodegenOptions &options) {
  if (options.artifact == Artifact::Ptx || options.artifact == Artifact::Cubin)
    throw Error(ExitCode::BadInput, "", "PTX and cubin are GPU code\nnote: name a GPU, as in --target sm_90");
  const Isa isa = Isa::named(options.cpu);
  std::vector<std::string> compiled = compileUnits(program, options, isa);
  if (options.artifact == Artifact::Assembly || options.artifact == Artifact::LlvmIr)
    return std::move(compiled.front());

  const Phase phase("link");
  // Before glibc 2.34, threads and `dlopen` have libraries of their own.
  const LinkInputs inputs{{compiled.begin(), compiled.end()},
                          {runtimeFor(isa)},
                          {"libm.so.6", "libpthread.so.0", "libdl.so.2", "libc.so.6"}};
  return options.artifact == Artifact::Shared ? linkShared(inputs) : linkRelocatable(inputs);
}

} // namespace snug
