//===- HostCode.cpp - The host object of a GPU program --------------------===//
//
// It is all data, but for the exported functions, which hand that data to the
// launcher. See Launcher/Launcher.h.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "snug/Codegen/Common/Linker.h"
#include "snug/Support/Error.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <cstring>
#include <mutex>

extern "C" const char snugGpuLauncherBegin[], snugGpuLauncherEnd[];

namespace snug {

namespace {

using Linkage = llvm::GlobalValue;

std::unique_ptr<llvm::TargetMachine> makeHostMachine() {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string problem;
  const llvm::Target *host = llvm::TargetRegistry::lookupTarget(triple, problem);
  SNUG_CHECK(host, problem);
  return std::unique_ptr<llvm::TargetMachine>(host->createTargetMachine(triple, "", "", {}, llvm::Reloc::PIC_));
}

llvm::GlobalVariable *addData(llvm::Module &module, llvm::Constant *value) {
  return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true, Linkage::PrivateLinkage, value);
}

llvm::Constant *addText(llvm::Module &module, llvm::StringRef text) {
  return addData(module, llvm::ConstantDataArray::getString(module.getContext(), text));
}

llvm::Constant *addProgram(llvm::Module &module, const Program &program, const LaunchPlan &plan,
                           const std::string &ptx) {
  llvm::IRBuilder<> b(module.getContext());
  std::string names, constants(plan.constantBytes, '\0');
  std::vector<int64_t> sharedBytes;
  for (const Entry &entry : plan.entries) {
    names += entry.name + '\0';
    sharedBytes.push_back(entry.sharedBytes);
  }
  for (auto [constant, offset] : llvm::zip_equal(program.constants, plan.constantOffsets))
    if (constant.data())
      std::memcpy(constants.data() + offset, constant.data(), constant.shape().bytes());
  auto addWords = [&](ArrayRef<int64_t> words) {
    return addData(module, llvm::ConstantDataArray::get(b.getContext(), words));
  };
  bool callsSolver =
      llvm::any_of(plan.schedules, [](const GpuSchedule &schedule) { return schedule.solver.has_value(); });
  llvm::Constant *members[] = {addText(module, ptx),
                               addText(module, names),
                               addWords(sharedBytes),
                               addText(module, constants),
                               addWords(plan.commands.words),
                               addWords(plan.commands.graphs),
                               addWords({reinterpret_cast<const int64_t *>(plan.products.data()),
                                         plan.products.size() * sizeof(SnugGpuProduct) / sizeof(int64_t)}),
                               b.getInt64(plan.products.size()),
                               b.getInt64(plan.entries.size()),
                               b.getInt64(plan.constantBytes),
                               b.getInt64(plan.commands.graphs.size()),
                               b.getInt64(plan.counterCount),
                               b.getInt64(plan.mostParameters),
                               b.getInt64(plan.commands.first),
                               b.getInt64(callsSolver),
                               b.getInt64(!program.signature.calls.empty())};
  static_assert(sizeof members == sizeof(SnugGpuProgram));
  return addData(module, llvm::ConstantStruct::getAnon(members));
}

/// `NAME_verb(arguments...)` is `snugGpuVerb(program, arguments...)`.
void addExport(llvm::Module &module, llvm::Constant *program, const std::string &name, const std::string &verb,
               llvm::Type *result, SmallVector<llvm::Type *, 5> parameters) {
  auto *exported = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false), Linkage::ExternalLinkage,
                                          name + "_" + verb, module);
  parameters.insert(parameters.begin(), program->getType());
  auto *inner =
      llvm::Function::Create(llvm::FunctionType::get(result, parameters, false), Linkage::ExternalLinkage,
                             "snugGpu" + llvm::convertToCamelFromSnakeCase(verb, /*capitalizeFirst=*/true), module);
  inner->setVisibility(Linkage::HiddenVisibility);
  SmallVector<llvm::Value *, 5> arguments{program};
  llvm::append_range(arguments, llvm::make_pointer_range(exported->args()));
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(module.getContext(), "", exported));
  b.CreateRet(b.CreateCall(inner, arguments));
}

} // namespace

std::string makeHostCode(const Program &program, const LaunchPlan &plan, const std::string &ptx,
                         const CodegenOptions &options) {
  std::unique_ptr<llvm::TargetMachine> machine = makeHostMachine();
  llvm::LLVMContext context;
  llvm::Module module("snug", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  llvm::Constant *data = addProgram(module, program, plan, ptx);
  llvm::Type *status = llvm::Type::getInt32Ty(context), *pointer = data->getType();
  addExport(module, data, options.name, "run", status, {pointer, pointer, pointer, pointer});
  if (!program.signature.calls.empty())
    addExport(module, data, options.name, "run_calling", status, SmallVector<llvm::Type *, 5>(6, pointer));
  addExport(module, data, options.name, "prepare", status, {});
  addExport(module, data, options.name, "release", status, {});
  addExport(module, data, options.name, "error", pointer, {status});
  auto exportData = [&](const char *suffix, llvm::Constant *value) {
    return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true, Linkage::ExternalLinkage, value,
                                    options.name + suffix);
  };
  // Machine code is seldom larger than its PTX.
  int64_t loadedBytes = plan.constantBytes + int64_t(ptx.size()) + plan.commands.graphNodes * kGraphNodeBytes;
  exportData("_loaded_bytes", llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), loadedBytes));
  llvm::GlobalVariable *description =
      exportData("_description", llvm::ConstantDataArray::getString(context, options.description));
  bool isShared = options.artifact == Artifact::Shared;
  if (isShared && !module.getNamedValue("snug_description"))
    llvm::GlobalAlias::create("snug_description", description);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::ObjectFile);
  passes.run(module);
  LinkInputs inputs{.objects = {object.str()}, .archives = {{snugGpuLauncherBegin, snugGpuLauncherEnd}}};
  // Before glibc 2.34 these are libraries of their own.
  llvm::append_values(inputs.neededLibraries, "libdl.so.2", "libpthread.so.0");
  return isShared ? linkShared(inputs) : linkRelocatable(inputs);
}

} // namespace snug
