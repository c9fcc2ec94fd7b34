//===- LoadedKernel.cpp - Compiles one loop kernel and runs it in this process -===//

#include "LoadedKernel.h"

#include "snug/Codegen/Cpu/Isa.h"
#include "snug/Support/Error.h"

#include <array>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

namespace snug::test {
namespace {

/// Every slot is an output. The kernel is the last branch of a case, whose others only make it look hot.
Program programOf(const Kernel &kernel, int64_t launches) {
  Program program;
  program.kernels = {kernel};
  Step launch;
  for (int slot = 0; slot < int(kernel.slots.size()); ++slot) {
    launch.buffers.push_back(slot);
    program.buffers.push_back({.storage = Storage::Output, .index = slot});
  }
  const auto chosen = BufferId(program.buffers.size()), counter = chosen + 1;
  program.buffers.push_back({Storage::Constant});
  program.buffers.push_back({Storage::Arena});
  program.constants.push_back(Tensor::scalar(DType::S32, 1));
  const Step repeated{.kind = Step::Kind::For, .buffers = {counter}, .blocks = {{launch}}, .trips = launches - 1};
  program.entry = {{.kind = Step::Kind::Case, .buffers = {chosen}, .blocks = {{repeated}, {launch}}}};
  return program;
}

} // namespace

std::vector<std::string> runnableProcessors() {
  if (Isa::named("native").family == Isa::Family::Avx512)
    return {"native", "x86-64-v3"};
  return {"native"};
}

void finish(LoopKernel &loop, const ExprBuilder &builder) { loop.exprs = extractExprs(builder.all(), rootsOf(loop)); }

LoadedKernel::LoadedKernel(const Kernel &kernel, const std::string &cpu, int64_t launches)
    : LoadedKernel(programOf(kernel, launches), cpu) {}

LoadedKernel::LoadedKernel(const Program &program, const std::string &cpu) : file(memfd_create("kernel", 0)) {
  const std::string bytes = generateCpu(program, {.name = "test", .cpu = cpu});
  SNUG_CHECK(write(file, bytes.data(), bytes.size()) == ssize_t(bytes.size()), "cannot write the library");
  library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  SNUG_CHECK(library, dlerror());
}

LoadedKernel::~LoadedKernel() {
  dlclose(library);
  close(file);
}

void LoadedKernel::run(ArrayRef<void *> slots, int threads) const {
  const auto entry = reinterpret_cast<int (*)(void *const *, void *const *, void *, int)>(dlsym(library, "test_run"));
  alignas(64) std::array<char, 1024> arena{};
  SNUG_CHECK(entry(nullptr, slots.data(), arena.data(), threads) == 0, "the kernel failed");
}

} // namespace snug::test
