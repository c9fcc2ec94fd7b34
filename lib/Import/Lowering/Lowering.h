//===- Lowering.h - Turns the dialect into graphs -------------------------===//
//
// Each function is lowered once, callees first, into a graph in which calls are
// still nodes. The inliner then decides which of those to keep.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "SourceTable.h"
#include "Text/Text.h"
#include "Types.h"

#include "snug/Graph/Builder.h"
#include "snug/Graph/Module.h"
#include "snug/Support/Error.h"

#include <llvm/Support/Allocator.h>
#include <mlir/IR/Operation.h>

namespace snug::import {

/// The graph being built for one block.
struct Scope {
  Builder builder;
  /// The arrays in each value, with tuples flattened.
  llvm::DenseMap<mlir::Value, ArrayRef<Value>> values;
};

class Lowering {
public:
  Lowering(const Text &text, mlir::Block &top, ArrayRef<std::string> supplied = {});
  ~Lowering();

  Module run();

  /// The arrays in an operand of `user`.
  ArrayRef<Value> lookup(const Scope &scope, mlir::Value value, mlir::Operation *user) const;
  SmallVector<Region, 2> lowerRegions(Scope &outer, mlir::Operation *operation, Values &captured);
  Region function(mlir::Attribute symbol, mlir::Operation *user) const;
  std::optional<Tensor> constant(mlir::Attribute attribute, const Shape &shape);
  [[noreturn]] void fail(mlir::Operation *operation, const std::string &message,
                         ExitCode code = ExitCode::BadInput) const;

  FlatTypes types;
  int64_t deviceCount = 1;
  /// The targets of custom calls that the module's caller runs, and the calls so far.
  ArrayRef<std::string> supplied;
  std::vector<ExternalCall> calls;

private:
  mlir::Operation *findEntry();
  /// The functions that `entry` needs, callees first.
  std::vector<mlir::Operation *> orderFunctions(mlir::Operation *entry);
  void checkTypes(ArrayRef<mlir::Operation *> functions);
  mlir::Block &onlyBlock(mlir::Region &region) const;
  void bind(Scope &scope, mlir::Value value, ArrayRef<Value> arrays);
  void addParameters(Scope &scope, mlir::Block &block);
  Region lowerBlock(Scope &scope, mlir::Block &block);
  void lowerOperation(Scope &scope, mlir::Operation *operation);
  void checkReturnedShapes(mlir::Operation *function, const Graph &graph);
  SourceId sourceOf(mlir::Location location);
  Diagnostic diagnose(mlir::Operation *operation, const std::string &message) const;

  const Text &text;
  mlir::Block &top;
  Module module;
  llvm::DenseMap<llvm::StringRef, mlir::Operation *> definitions;
  llvm::DenseMap<mlir::Operation *, Region> graphs;
  /// The same graphs, callees first.
  std::vector<Region> lowered;
  llvm::DenseMap<mlir::Attribute, Tensor> constants;
  llvm::DenseMap<mlir::Location, SourceId> sourceIds;
  SourceTable sources{module.sources};
  llvm::BumpPtrAllocator allocator;
};

/// Fills in the signature, and makes the entry graph take and return arrays as they lie in memory.
void describeBoundary(Lowering &lowering, mlir::Operation *entry, Module &module);

} // namespace snug::import
