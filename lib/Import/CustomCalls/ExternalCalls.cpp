//===- ExternalCalls.cpp - Calls that the module's caller runs ------------===//

#include "Lowering/Rules.h"
#include "Text/Text.h"

#include <llvm/ADT/STLExtras.h>

namespace snug::import {
namespace {

Values addCall(Instruction &op, ExternalCall described, bool onlyFails = false) {
  described.target = op.text("call_target_name");
  described.hasEffect = op.flag("has_side_effect");
  auto [number, call] = op.declareCall(std::move(described));
  Values operands;
  for (auto [operand, port] : llvm::zip_equal(op.operands, call.arguments))
    operands.push_back(toStored(op.builder, operand, port));
  SmallVector<Shape, 2> shapes;
  for (auto [result, port] : llvm::enumerate(call.results))
    shapes.push_back(isPacked(port.shape.type) ? port.storedShape() : op.resultShape(result));
  if (shapes.empty())
    shapes.push_back({DType::Pred, {0}});
  Values results = op.builder.add(Op::Opaque, operands, shapes,
                                  OpaqueAttrs{.name = call.name,
                                              .target = call.target,
                                              .hasEffect = call.hasEffect,
                                              .call = number,
                                              .onlyFails = onlyFails});
  results.truncate(call.results.size());
  for (auto [result, port] : llvm::zip_equal(results, call.results))
    result = fromStored(op.builder, result, port);
  return results;
}

/// The older calls have no number, and pass the address of a Python object as their first operand.
Values lowerCallback(Instruction &op) { return addCall(op, {.name = "a callback", .index = op.integer("index", -1)}); }

/// A callback that `snug.jit` takes to raise.
Values lowerFailure(Instruction &op) {
  return addCall(op, {.name = "a failed check", .index = op.integer("index")}, /*onlyFails=*/true);
}

/// What `snug.jit` leaves to XLA.
Values lowerXlaCall(Instruction &op) {
  int64_t workingBytes = op.integer("working_bytes");
  op.require(workingBytes >= 0, "working_bytes cannot be negative");
  return addCall(op, {.name = fmt::format("XLA's {}", excerpt(op.text("operation"))),
                      .index = op.integer("index"),
                      .workingBytes = workingBytes});
}

} // namespace

Values externalCall(Instruction &op) {
  return addCall(op, {.name = fmt::format("custom call '{}'", excerpt(op.text("call_target_name")))});
}

void addCallbacks(Rules &rules) {
  for (const char *device : {"cpu", "gpu"})
    for (const char *form : {"", "ffi_", "ffi_partitioned_"})
      rules[fmt::format("xla_{}python_{}_callback", form, device)] = lowerCallback;
  rules["snug_failure"] = lowerFailure;
  rules["snug_in_xla"] = lowerXlaCall;
}

} // namespace snug::import
