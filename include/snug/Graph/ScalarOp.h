//===- ScalarOp.h - Operations on single elements -------------------------===//
//
// Shared by graphs and kernels. Each is total and follows XLA: x / 0 is -1,
// x % 0 is x, MIN / -1 is MIN, a shift by the width or more shifts everything
// out, float to integer saturates with NaN as 0, and Min and Max propagate NaN.
// Operands share one type, except for Select's first. On `Pred`, Add and Max
// mean Or, and Mul and Min mean And.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace snug {

enum class ScalarOp : uint8_t {
#define SNUG_SCALAR_OP(name, ...) name,
#include "snug/Graph/ScalarOps.def"
};

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  bool isComparison;
};

inline constexpr ScalarOpInfo kScalarOps[] = {
#define SNUG_SCALAR_OP(name, ...) {ScalarOp::name, __VA_ARGS__},
#include "snug/Graph/ScalarOps.def"
};

constexpr std::string_view nameOf(ScalarOp op) { return kScalarOps[size_t(op)].name; }
constexpr int arityOf(ScalarOp op) { return kScalarOps[size_t(op)].arity; }
constexpr bool isComparison(ScalarOp op) { return kScalarOps[size_t(op)].isComparison; }

constexpr std::optional<ScalarOp> parseScalarOp(std::string_view name) {
  for (const ScalarOpInfo &info : kScalarOps)
    if (info.name == name)
      return info.op;
  return std::nullopt;
}

} // namespace snug
