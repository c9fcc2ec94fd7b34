//===- Print.cpp - Kernels as text ----------------------------------------===//

#include "snug/Kernel/Kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>

namespace snug {
namespace {

/// Constants, axes and linear indices are written in place; the rest have a line of their own.
std::string spell(ArrayRef<Expr> exprs, ExprId id) {
  const Expr &expr = exprs[id];
  switch (expr.kind) {
  case ExprKind::Constant:
    return isFloat(expr.type) ? fmt::format("{}", decodeNumber(expr.type, expr.value))
                              : fmt::format("{}", decodeInteger(expr.type, expr.value));
  case ExprKind::Axis:
    return fmt::format("i{}", expr.value);
  case ExprKind::Argument:
    return fmt::format("acc{}", expr.value);
  case ExprKind::Linear: {
    std::vector<std::string> terms;
    for (auto [coefficient, operand] : llvm::zip_equal(expr.coefficients, expr.operands))
      terms.push_back((coefficient == 1 ? "" : fmt::format("{}*", coefficient)) + spell(exprs, operand));
    if (expr.value)
      terms.push_back(std::to_string(expr.value));
    return fmt::format("{}", fmt::join(terms, " + "));
  }
  default:
    return fmt::format("e{}", id);
  }
}

std::string spellAll(ArrayRef<Expr> exprs, ArrayRef<ExprId> ids) {
  std::string text;
  for (ExprId id : ids)
    text += (text.empty() ? "" : ", ") + spell(exprs, id);
  return text;
}

std::string printPoints(ArrayRef<Axis> axes, ArrayRef<Expr> exprs) {
  std::string text = "  axes";
  for (auto [number, axis] : llvm::enumerate(axes))
    text += fmt::format(" i{}<{}{}", number, axis.extent,
                        axis.kind == AxisKind::Parallel  ? ""
                        : axis.kind == AxisKind::Reduced ? " reduced"
                                                         : " colliding");
  text += "\n";
  for (auto [id, expr] : llvm::enumerate(exprs)) {
    std::string operands = spellAll(exprs, expr.operands);
    if (expr.kind == ExprKind::Load)
      text += fmt::format("  e{} = s{}[{}]{}\n", id, expr.value, operands, expr.guarded ? " guarded" : "");
    else if (expr.kind == ExprKind::Scalar)
      text += fmt::format("  e{} = {} {} {}\n", id, nameOf(expr.op), nameOf(expr.type), operands);
    else if (expr.kind == ExprKind::FloorDiv || expr.kind == ExprKind::Mod)
      text += fmt::format("  e{} = ({}) {} {}\n", id, operands, expr.kind == ExprKind::Mod ? '%' : '/', expr.value);
  }
  return text;
}

std::string_view spell(const Combiner &combiner) { return combiner.simple ? nameOf(*combiner.simple) : "combine"; }

std::string printStores(ArrayRef<Expr> exprs, ArrayRef<Store> stores) {
  std::string text;
  for (const Store &store : stores)
    text += fmt::format("  s{}[{}] {}= {}{}\n", fmt::join(store.slots, ",s"), spell(exprs, store.index),
                        store.combiner ? spell(*store.combiner) : "", spellAll(exprs, store.values),
                        store.mask == kNoExpr ? "" : " if " + spell(exprs, store.mask));
  return text;
}

std::string printChain(const ChainKernel &chain) {
  constexpr std::string_view kFolds[] = {"fold", "running max", "sum", "top"};
  ArrayRef<Expr> exprs = chain.exprs;
  std::string text = printPoints(chain.axes, exprs);
  for (auto [number, product] : llvm::enumerate(chain.products))
    text += fmt::format("  acc{} = sum {} * {}\n", number, spell(exprs, product.rows.value),
                        spell(exprs, product.columns.value));
  for (const ChainKernel::Pass &pass : chain.passes) {
    text += "  pass\n";
    for (const ChainKernel::Skip &skip : pass.skips)
      text += fmt::format("  skip where {} is {} if {}\n", spell(exprs, skip.mask), skip.value,
                          spellAll(exprs, {skip.rowVanishes, skip.columnVanishes}));
    for (const ChainKernel::Fold &fold : pass.folds)
      text += fmt::format("  acc{} = {} {}{}{}\n{}", fold.firstState, kFolds[size_t(fold.kind)],
                          spellAll(exprs, fold.reduction.inputs),
                          fold.kind == FoldKind::Product ? " * " + spell(exprs, fold.weights.value) : "",
                          fold.follows < 0 ? "" : " rescaled", printStores(exprs, fold.stores));
  }
  return text;
}

} // namespace

std::string_view kindOf(const Kernel &kernel) {
  if (const auto *loop = std::get_if<LoopKernel>(&kernel.body)) {
    bool scatters = llvm::any_of(loop->stores, [](const Store &s) { return s.combiner || s.mask != kNoExpr; });
    return scatters ? "scatter" : loop->reductions.empty() ? "loop" : "reduce";
  }
  constexpr std::string_view kNames[] = {"loop",     "contraction", "sort",   "scan", "fft", "triangular-solve",
                                         "cholesky", "lapack",      "opaque", "chain"};
  return kNames[kernel.body.index()];
}

std::string printKernel(const Kernel &kernel) {
  std::string text(kindOf(kernel));
  for (auto [number, slot] : llvm::enumerate(kernel.slots))
    text += fmt::format(" {}s{}:{}[{}]", slot.written ? "->" : "", number, nameOf(slot.type), slot.elements);
  text += fmt::format(" threads={}{}\n", kernel.threads, kernel.inPlace ? " in-place" : "");
  if (const auto *loop = std::get_if<LoopKernel>(&kernel.body)) {
    text += printPoints(loop->axes, loop->exprs);
    for (const Reduction &reduction : loop->reductions)
      text += fmt::format("  fold {} {}\n", spell(reduction.combiner), spellAll(loop->exprs, reduction.inputs));
    text += printStores(loop->exprs, loop->stores);
  } else if (const auto *product = std::get_if<ContractionKernel>(&kernel.body)) {
    text += printPoints(product->axes, product->exprs);
    text += fmt::format("  sum {} * {}\n", spell(product->exprs, product->lhs), spell(product->exprs, product->rhs));
    text += printStores(product->exprs, product->stores);
  } else if (const auto *chain = std::get_if<ChainKernel>(&kernel.body)) {
    text += printChain(*chain);
  }
  return text;
}

} // namespace snug
