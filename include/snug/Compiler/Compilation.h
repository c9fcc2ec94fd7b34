//===- Compilation.h - One module on its way through the compiler ---------===//
//
// Bytes and options in; a plan, a report or an artifact out. Compilation.cpp is the
// whole pipeline. Nothing here reads flags or prints: a failure is an `Error`,
// whose diagnostic each front end words for its own user.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Codegen/Codegen.h"
#include "snug/Planner/Planner.h"
#include "snug/Report/Report.h"
#include "snug/Support/Room.h"

#include <functional>

namespace snug {

struct CompileOptions {
  /// What errors call the module.
  std::string inputName;
  PlanOptions plan;
  Budget budget;
  /// If set, it stands in for `budget.totalBytes`: the plan is the fastest inside what is free, or failing that the
  /// smallest. It is asked at most once.
  std::function<SnugRoom()> room;
  /// As in `CodegenOptions`.
  std::string cpu = "native";
  bool profile = false;
  bool usesCache = true;
  std::function<void(const std::string &)> warn;
};

/// The rewrites, and then the search. Not fitting is a verdict here, and no error.
PlanResult planModule(const Module &imported, const PlanOptions &options, const Budget &budget);
std::vector<Plan> sweepModule(const Module &imported, const PlanOptions &options);

/// Does each stage only when it is first needed, so a hit in the cache skips planning as well as code generation.
class Compilation {
public:
  Compilation(Module module, CompileOptions options) : module(std::move(module)), options(std::move(options)) {}
  /// From the bytes of a module's text.
  Compilation(std::string_view bytes, CompileOptions options);

  /// Throws DoesNotFit if no plan meets the budget.
  const PlanResult &plan();
  /// `withRegisters` assembles GPU code, to learn what each kernel takes.
  Report report(bool withRegisters = false);
  /// The same, with every plan in `Report::sweep`.
  Report sweep();

  struct Code {
    std::string description, bytes;
  };
  Code code(Artifact artifact, const std::string &name);

  Module module;

private:
  Code generate(CodegenOptions codegen);
  std::string cacheKey(const CodegenOptions &codegen, const Budget &budget) const;
  /// Asks for the room, the first time.
  const Budget &budget();

  CompileOptions options;
  std::optional<PlanResult> planned;
  /// What the search aims at, and what a plan may not exceed. They differ only by the room.
  std::optional<Budget> aim, bound;
};

} // namespace snug
