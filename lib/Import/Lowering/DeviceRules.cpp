//===- DeviceRules.cpp - Operations about devices, and custom calls -------===//
//
// On one device, annotations and collectives return their operands. XLA's tokens
// become empty arrays, since effects keep the order in which they are written.
//
//===----------------------------------------------------------------------===//

#include "Rules.h"
#include "Text/Text.h"

#include <llvm/ADT/StringExtras.h>

namespace snug::import {
namespace {

Values identity(Instruction &op) { return op.operands; }

Values newToken(Instruction &op) { return {op.builder.splat({DType::Pred, {0}}, 0)}; }

/// Whether every device that a collective lists is device 0. HLO also writes groups as `[1,1]<=[1]`.
bool involvesOneDevice(const Instruction &op) {
  StringRef attribute = op.has("source_target_pairs") ? "source_target_pairs" : "replica_groups";
  if (StringRef groups = op.text(attribute); !groups.empty())
    return groups.find_first_of(groups.starts_with("[") ? "23456789" : "123456789") == StringRef::npos &&
           !groups.contains("10") && !groups.contains("11");
  return llvm::all_of(op.integers(attribute), [](int64_t device) { return device <= 0; });
}

Values lowerCollective(Instruction &op) {
  bool keepsShapes = op.resultCount() == op.operands.size();
  for (size_t i = 0; keepsShapes && i < op.operands.size(); ++i)
    keepsShapes = op.resultShape(i).dims == op.shape(i).dims;
  if (!keepsShapes || op.deviceCount() > 1 || !involvesOneDevice(op))
    return op.opaque(fmt::format("collective '{}' across devices", op.name()),
                     "snug compiles for one device: export the program without a mesh or pmap", /*hasEffect=*/true);
  // A device that no pair sends to receives zeros.
  StringRef pairs = op.text("source_target_pairs");
  bool receives = op.name() != "collective_permute" ||
                  (pairs.empty() ? !op.integers("source_target_pairs").empty() : pairs.contains('0'));
  Values results;
  for (size_t i = 0; i < op.operands.size(); ++i)
    results.push_back(receives ? op.builder.convert(op.operand(i), op.resultShape(i).type)
                               : op.builder.splat(op.shape(i), 0));
  return results;
}

Values lowerDeviceId(Instruction &op) {
  if (op.deviceCount() > 1)
    return op.opaque(fmt::format("'{}' across devices", op.name()), "snug compiles for one device");
  return {op.builder.scalar(op.resultTypeOr(DType::U32), 0)};
}

Values lowerCustomCall(Instruction &op) {
  std::string_view target = op.text("call_target_name");
  op.require(!target.empty(), "needs a target");
  if (op.isSupplied())
    return externalCall(op);
  if (auto rule = customCallRules().find(target); rule != customCallRules().end())
    return rule->second(op);
  return unknownCall(op);
}

Values lowerShardShapeChange(Instruction &op) {
  return op.shape(0) == op.resultShape() ? op.operands : unknownCall(op);
}

/// XLA leaves the elements undefined, and gives zeros in practice.
Values lowerAllocation(Instruction &op) { return {op.builder.splat(op.resultShape(), 0)}; }

} // namespace

Values unknownCall(const Instruction &op, StringRef detail) {
  StringRef target = op.text("call_target_name");
  return op.opaque(
      fmt::format("custom call '{}'{}{}", excerpt(target), detail.empty() ? "" : " with ", excerpt(detail)),
      target.starts_with("__") ? "use the module from before XLA's optimizations"
                               : "snug has no code for it: name it with --call and supply it from your own program, or "
                                 "use snug.jit, which leaves it to XLA",
      op.flag("has_side_effect"));
}

Values withScratch(Instruction &op, Values results) {
  while (results.size() < op.resultCount())
    results.push_back(op.builder.splat(op.resultShape(results.size()), 0));
  return results;
}

void addDeviceRules(Rules &rules) {
  for (const char *name : {"copy", "domain", "sharding_constraint", "reshard", "propagation_barrier"})
    rules[name] = identity;
  rules["sharding_group"] = [](Instruction &) { return Values{}; };
  rules["add_dependency"] = [](Instruction &op) { return Values(ArrayRef(op.operands).take_front(op.resultCount())); };
  rules["after_all"] = rules["create_token"] = newToken;
  for (const char *name : {"all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_permute",
                           "reduce_scatter", "cross-replica-sum"})
    rules[name] = lowerCollective;
  rules["partition_id"] = rules["replica_id"] = lowerDeviceId;
  rules["custom_call"] = lowerCustomCall;
}

void addAnnotationCalls(Rules &rules) {
  for (const char *target : {"Sharding", "LayoutConstraint", "annotate_device_placement", "MoveToHost", "MoveToDevice",
                             "xla.sdy.FuncResultSharding", "xla.sdy.PropagationBarrier", "Pin", "Unpin"})
    rules[target] = identity;
  for (const char *target :
       {"SPMDFullToShardShape", "SPMDShardToFullShape", "xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"})
    rules[target] = lowerShardShapeChange;
  rules["AllocateBuffer"] = lowerAllocation;
  // Its only effect is that XLA computes its operand.
  rules["dce_sink"] = [](Instruction &op) { return withScratch(op, {}); };
}

} // namespace snug::import
