//===- Op.h - Operations and their traits, from Ops.def -------------------===//

#pragma once

#include <cstdint>
#include <string_view>

namespace snug {

enum class Op : uint8_t {
#define SNUG_OP(name, ...) name,
#include "snug/Graph/Ops.def"
};

struct OpInfo {
  enum Trait : uint16_t {
    None = 0,
    Pure = 1 << 0,        ///< It may be computed anywhere that its operands are, and always ends.
    Source = 1 << 1,      ///< It has no operands.
    Map = 1 << 2,         ///< Any element of its result can be computed on its own, with no loop.
    Movement = 1 << 3,    ///< A map that copies whole blocks of its operands' elements.
    View = 1 << 4,        ///< A movement of one array to places that are known when compiling.
    Fold = 1 << 5,        ///< Each element of its result combines many of its operands'.
    Compound = 1 << 6,    ///< It is expanded into other operations before planning.
    ControlFlow = 1 << 7, ///< Its regions work on arrays. Any other operation's are combiners or comparators.
    Loop = 1 << 8,
    Reindex = 1 << 9, ///< A movement of its first operand that its DimMap describes in full.
  };
  static constexpr int kOneOrMore = -1;

  std::string_view name;
  int regions = 0;
  int traits = None;

  static const OpInfo kAll[];
};

inline constexpr OpInfo OpInfo::kAll[] = {
#define SNUG_OP(name, text, attributes, regions, traits) {text, regions, traits},
#include "snug/Graph/Ops.def"
};

constexpr const OpInfo &infoOf(Op op) { return OpInfo::kAll[size_t(op)]; }
constexpr std::string_view nameOf(Op op) { return infoOf(op).name; }

constexpr bool isPure(Op op) { return infoOf(op).traits & OpInfo::Pure; }
constexpr bool isSource(Op op) { return infoOf(op).traits & OpInfo::Source; }
constexpr bool isMap(Op op) { return infoOf(op).traits & OpInfo::Map; }
constexpr bool isMovement(Op op) { return infoOf(op).traits & OpInfo::Movement; }
constexpr bool isView(Op op) { return infoOf(op).traits & OpInfo::View; }
constexpr bool isReindex(Op op) { return infoOf(op).traits & OpInfo::Reindex; }
constexpr bool isFold(Op op) { return infoOf(op).traits & OpInfo::Fold; }
constexpr bool isCompound(Op op) { return infoOf(op).traits & OpInfo::Compound; }
constexpr bool isControlFlow(Op op) { return infoOf(op).traits & OpInfo::ControlFlow; }
constexpr bool isLoop(Op op) { return infoOf(op).traits & OpInfo::Loop; }

} // namespace snug
