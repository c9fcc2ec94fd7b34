//===- Ptx.cpp - From LLVM IR to PTX --------------------------------------===//
//
// The emitters have already unrolled and vectorised, and `ptxas` optimises again,
// so only a few passes run here.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "snug/Support/Error.h"
#include "snug/Target/GpuSchedule.h"

#include <fmt/format.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>

namespace snug {

namespace {

constexpr const char *kPipeline = "nvvm-reflect,function(simplifycfg),always-inline,globaldce,ipsccp,deadargelim,"
                                  "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
                                  "loop-mssa(loop-rotate,licm),early-cse,infer-alignment,simplifycfg,adce)";

std::unique_ptr<llvm::TargetMachine> makeMachine(const Target &target) {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string problem, processor = target.name();
  const llvm::Target *nvptx = llvm::TargetRegistry::lookupTarget(triple, problem);
  SNUG_CHECK(nvptx, problem);
  if (gpuModelOf(target).sm != target.version)
    throw Error(ExitCode::BadInput, "snug",
                fmt::format("{} is too old\nnote: snug compiles for sm_75 and every later GPU", processor));
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(nvptx->createTargetMachine(
      triple, processor, fmt::format("+ptx{}", gpuModelOf(target).ptx), options, std::nullopt));
}

void linkLibdevice(llvm::Module &module) {
  auto isMath = [](const llvm::Function &function) { return function.getName().starts_with("__nv_"); };
  if (llvm::none_of(module, isMath))
    return;
  std::string path = findLibdevice();
  auto fail = [&](const std::string &why) {
    return Error(ExitCode::Unsupported, path, fmt::format("{}\nnote: install the CUDA toolkit again", why));
  };
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throw fail(file.getError().message());
  auto library = llvm::getOwningLazyBitcodeModule(std::move(*file), module.getContext());
  if (!library)
    throw fail(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    throw fail("cannot link it");
  for (llvm::Function &function : module) {
    if (function.isDeclaration() && isMath(function))
      throw fail("it lacks " + function.getName().str());
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    if (!function.hasFnAttribute(llvm::Attribute::NoInline))
      function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

void optimise(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error problem = builder.parsePassPipeline(passes, kPipeline))
    SNUG_UNREACHABLE(llvm::toString(std::move(problem)));
  passes.run(module, modules);
}

} // namespace

std::string compileDeviceCode(const LaunchPlan &plan, const Target &target, bool stopAtIr) {
  std::unique_ptr<llvm::TargetMachine> machine = makeMachine(target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("snug", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  emitDeviceCode(module, plan, target);

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream out(text);
  bool isBroken = llvm::verifyModule(module, &out);
  SNUG_CHECK(!isBroken, "invalid device code: " + std::string(text));
  linkLibdevice(module);
  optimise(module, *machine);
  if (stopAtIr) {
    module.print(out, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(text);
}

} // namespace snug
