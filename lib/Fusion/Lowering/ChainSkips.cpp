//===- ChainSkips.cpp - Finds the masks under which a chain has nothing to do -===//

#include "ChainSkips.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

#include <cmath>

namespace snug {
namespace {

using enum ScalarOp;

constexpr size_t kMostSkips = 3;
/// A fill above this seldom lies far enough under a maximum, and a test that fails wastes a pass.
constexpr double kHighestFill = -1000;

std::optional<double> numberOf(const Expr &expr) {
  return expr.kind == ExprKind::Constant ? std::optional(decodeNumber(expr.type, expr.value)) : std::nullopt;
}

/// The expressions that `roots` need, with those that `replace` gives another for. Loads stay as they are.
llvm::DenseMap<ExprId, ExprId> rebuild(ExprBuilder &exprs, ArrayRef<ExprId> roots,
                                       llvm::function_ref<ExprId(ExprId, const Expr &)> replace) {
  llvm::DenseMap<ExprId, ExprId> mapped;
  for (ExprId id : neededBy(exprs.all(), roots)) {
    Expr expr = exprs[id];
    bool stays = expr.operands.empty() || expr.kind == ExprKind::Load;
    for (ExprId &operand : expr.operands)
      operand = mapped[operand];
    ExprId given = replace(id, expr);
    mapped[id] = given != kNoExpr ? given : stays ? id : exprs.copy(expr, expr.operands);
  }
  return mapped;
}

class SkipFinder {
public:
  SkipFinder(const ChainKernel &chain, ExprBuilder &exprs, ExprId mask, bool value)
      : chain(chain), exprs(exprs), always(exprs.constant(DType::Pred, 1)), skip{mask, value, always, always} {}

  std::optional<ChainKernel::Skip> run(const ChainKernel::Pass &pass, ArrayRef<ExprId> inputs) {
    llvm::DenseMap<ExprId, ExprId> mapped = rebuild(exprs, inputs, [&](ExprId id, const Expr &expr) {
      return id == skip.mask ? exprs.constant(DType::Pred, skip.value) : foldConstants(expr);
    });
    for (auto [old, made] : mapped)
      if (old != made)
        masked.insert(made);
    for (const ChainKernel::Fold &fold : pass.folds) {
      ExprId input = mapped[fold.reduction.inputs[0]];
      std::optional<ScalarOp> op = fold.reduction.combiner.simple;
      bool isIdle = op == Max ? staysUnder(input, fold) : (op == Add || op == Or) && vanishes(input);
      if (!isIdle || fold.kind == FoldKind::TopK)
        return std::nullopt;
    }
    return skip;
  }

private:
  /// Only what a fill or a mask's 0 and 1 pass through.
  ExprId foldConstants(const Expr &expr) {
    if (expr.kind != ExprKind::Scalar || !isFloat(expr.type))
      return kNoExpr;
    std::optional<double> x = numberOf(exprs[expr.operands.front()]), y = numberOf(exprs[expr.operands.back()]);
    if (expr.is(Convert) && x && (isFloat(exprs[expr.operands[0]].type) || x == 0 || x == 1))
      return exprs.number(expr.type, *x);
    return expr.is(Add) && (x == -INFINITY || y == -INFINITY) ? exprs.number(expr.type, -INFINITY) : kNoExpr;
  }

  /// Adds a condition, if it is the same along a row or along a column.
  bool require(ExprId condition) {
    bool alongRow = !(exprs[condition].axes & bitsOf(chain.columns));
    if (!alongRow && (exprs[condition].axes & bitsOf(chain.rows)))
      return false;
    ExprId &all = alongRow ? skip.rowVanishes : skip.columnVanishes;
    all = exprs.apply(And, {all, condition});
    return true;
  }

  bool staysUnder(ExprId input, const ChainKernel::Fold &fold) {
    auto isLow = [&](ExprId id) { return numberOf(exprs[id]).value_or(0) < kHighestFill; };
    ExprId maximum = exprs.argument(fold.firstState, exprs[input].type, bitsOf(chain.batch) | bitsOf(chain.rows));
    // A NaN stays one.
    return llvm::any_of(neededBy(exprs.all(), input), isLow) &&
           require(exprs.apply(Or, {exprs.apply(Le, {input, maximum}), exprs.apply(Ne, {maximum, maximum})}));
  }

  bool vanishes(ExprId id) {
    Expr expr = exprs[id];
    if (std::optional<double> number = numberOf(expr))
      return number == 0;
    if (!masked.contains(id) || expr.kind != ExprKind::Scalar || ++steps > kMostSteps)
      return false;
    ChainKernel::Skip before = skip;
    auto all = [&](std::initializer_list<int> operands) {
      skip = before;
      return llvm::all_of(operands, [&](int operand) { return vanishes(expr.operands[operand]); });
    };
    switch (expr.op) {
    case Mul:
      return all({0}) || all({1});
    case Convert:
    case Neg:
    case Abs:
    case Div:
      return all({0});
    case Add:
    case Sub:
      return all({0, 1});
    case Select:
      return all({1, 2});
    case Fma:
      return all({0, 2}) || all({1, 2});
    case Exp:
      return require(exprs.apply(Eq, {id, exprs.number(expr.type, 0)}));
    default:
      return false;
    }
  }

  /// Shared operands could make the search exponential.
  static constexpr int kMostSteps = 1000;

  const ChainKernel &chain;
  ExprBuilder &exprs;
  ExprId always;
  ChainKernel::Skip skip;
  /// What the mask has changed.
  llvm::DenseSet<ExprId> masked;
  int steps = 0;
};

/// The conditions of selects, and the Preds that become numbers, that move along a row and need no product or total.
llvm::SmallSetVector<ExprId, 4> findMasks(const ChainKernel &chain, ArrayRef<Expr> exprs, ArrayRef<ExprId> inputs) {
  llvm::SmallSetVector<ExprId, 4> masks;
  std::vector<bool> isLate(exprs.size());
  for (ExprId id : neededBy(exprs, inputs)) {
    const Expr &expr = exprs[id];
    isLate[id] =
        expr.kind == ExprKind::Argument || llvm::any_of(expr.operands, [&](ExprId x) { return bool(isLate[x]); });
    if ((!expr.is(Select) && !expr.is(Convert)) || expr.type == DType::Pred || isLate[expr.operands[0]])
      continue;
    const Expr &mask = exprs[expr.operands[0]];
    bool isStoredPlane = mask.kind == ExprKind::Load && (mask.axes & bitsOf(chain.rows));
    if (mask.type == DType::Pred && (mask.axes & bitsOf(chain.columns)) && !isStoredPlane)
      masks.insert(expr.operands[0]);
  }
  return masks;
}

/// Whether the mask is sure to remove the last column of the first row.
bool removesCorner(const ChainKernel &chain, ExprBuilder &exprs, const ChainKernel::Skip &skip) {
  ExprId corner = rebuild(exprs, skip.mask, [&](ExprId, const Expr &expr) {
    return expr.kind != ExprKind::Axis ? kNoExpr : exprs.index(expr.axes & bitsOf(chain.columns) ? expr.max : 0);
  })[skip.mask];
  return corner == exprs.constant(DType::Pred, skip.value);
}

} // namespace

void findSkips(ChainKernel &chain, ExprBuilder &exprs) {
  for (ChainKernel::Pass &pass : chain.passes) {
    SmallVector<ExprId> inputs;
    for (const ChainKernel::Fold &fold : pass.folds)
      llvm::append_range(inputs, fold.reduction.inputs);
    for (ExprId mask : findMasks(chain, exprs.all(), inputs))
      for (bool value : {false, true})
        if (pass.skips.size() < kMostSkips)
          if (std::optional<ChainKernel::Skip> skip = SkipFinder(chain, exprs, mask, value).run(pass, inputs)) {
            pass.skips.push_back(*skip);
            chain.endsHeavy |= removesCorner(chain, exprs, *skip);
          }
  }
}

} // namespace snug
