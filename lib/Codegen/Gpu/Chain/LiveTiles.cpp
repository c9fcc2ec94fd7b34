//===- LiveTiles.cpp - Which tiles of a block's rows a mask leaves --------===//

#include "LiveTiles.h"

#include "snug/Support/Arithmetic.h"

namespace snug {

namespace {

using enum ScalarOp;

/// Of an integer or a Pred, as i64.
struct Interval {
  Ir low, high;
};

class TileBounder {
public:
  /// The lines of a tile along the rows or the columns.
  struct Side {
    ArrayRef<int> axes;
    Index first;
    int count;
  };

  TileBounder(PassBuilder &p, const Points &origin, Side rows, Side columns)
      : p(p), b(p.ir()), origin(origin), exprs(origin.exprs), sides{rows, columns} {}

  Ir isAll(ExprId mask, bool value) {
    Interval bounds = of(mask);
    return value ? b.CreateIsNotNull(bounds.low) : b.CreateIsNull(bounds.high);
  }

private:
  static bool isBounded(DType type) { return type == DType::Pred || (isInteger(type) && type != DType::U64); }
  Ir least(Ir x, Ir y) { return b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, x, y); }
  Ir greatest(Ir x, Ir y) { return b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, x, y); }
  Ir widened(Ir value, DType type) { return b.CreateIntCast(value, b.getInt64Ty(), isSigned(type)); }
  Interval known(const Expr &expr) { return {b.getInt64(expr.min), b.getInt64(expr.max)}; }
  Index lineAt(const Side &side, Index number) {
    return (side.first + number).atMost(pointsOf(origin.axes, side.axes) - 1);
  }

  Interval of(ExprId id) {
    if (!found.contains(id)) {
      Interval bounds = find(id);
      found[id] = bounds;
    }
    return found[id];
  }

  Interval find(ExprId id) {
    const Expr &expr = exprs[id];
    auto moves = [&](const Side &side) { return (expr.axes & bitsOf(side.axes)) != 0; };
    if (!moves(sides[0]) && !moves(sides[1])) {
      Ir value = widened(Points(origin).value(id), expr.type);
      return {value, value};
    }
    const Side &side = sides[moves(sides[1])];
    if (expr.kind == ExprKind::Axis && side.axes.size() == 1)
      return {widened(side.first, expr.type), widened(lineAt(side, p.zero() + (side.count - 1)), expr.type)};
    bool isThin = !moves(sides[0]) || !moves(sides[1]);
    bool isAffine = expr.kind == ExprKind::Linear || expr.is(Convert) || expr.is(Add) || expr.is(Sub);
    std::optional<Interval> bounds = !isThin || isAffine ? calculate(expr) : std::nullopt;
    return bounds ? *bounds : isThin ? search(id, side) : known(expr);
  }

  Interval search(ExprId id, const Side &side) {
    Variables bounds(b, {b.getInt64(INT64_MAX), b.getInt64(INT64_MIN)});
    p.loop(side.count, [&](Index number) {
      Points points = origin;
      points.moveTo(side.axes, lineAt(side, number));
      Ir value = widened(points.value(id), exprs[id].type);
      bounds.set({least(bounds[0], value), greatest(bounds[1], value)});
    });
    return {bounds[0], bounds[1]};
  }

  Interval compare(ScalarOp op, Interval x, Interval y) {
    auto verdict = [&](Ir always, Ir never) {
      return Interval{b.CreateZExt(always, b.getInt64Ty()), b.CreateZExt(b.CreateNot(never), b.getInt64Ty())};
    };
    if (op == Gt || op == Ge)
      std::swap(x, y);
    if (op == Lt || op == Gt)
      return verdict(b.CreateICmpSLT(x.high, y.low), b.CreateICmpSGE(x.low, y.high));
    if (op == Le || op == Ge)
      return verdict(b.CreateICmpSLE(x.high, y.low), b.CreateICmpSGT(x.low, y.high));
    Ir same = b.CreateAnd(b.CreateICmpSLE(x.high, y.low), b.CreateICmpSGE(x.low, y.high));
    Ir apart = b.CreateOr(b.CreateICmpSLT(x.high, y.low), b.CreateICmpSGT(x.low, y.high));
    return op == Eq ? verdict(same, apart) : verdict(apart, same);
  }

  std::optional<Interval> calculate(const Expr &expr) {
    if (expr.kind == ExprKind::Load || expr.operands.empty() ||
        !llvm::all_of(expr.operands, [&](ExprId id) { return isBounded(exprs[id].type); }))
      return std::nullopt;
    SmallVector<Interval, 3> operands(llvm::map_range(expr.operands, [&](ExprId id) { return of(id); }));
    const Interval &x = operands.front(), &y = operands.back();
    if (expr.kind == ExprKind::Scalar && isComparison(expr.op))
      return compare(expr.op, x, y);
    if (expr.type == DType::Pred) {
      if (expr.is(Not))
        return Interval{b.CreateXor(x.high, 1), b.CreateXor(x.low, 1)};
      if (expr.is(And) || expr.is(Or))
        return expr.is(And) ? Interval{least(x.low, y.low), least(x.high, y.high)}
                            : Interval{greatest(x.low, y.low), greatest(x.high, y.high)};
      return std::nullopt;
    }
    // No sum of such operands can wrap in 64 bits.
    auto isSmall = [&](ExprId id) { return llvm::isInt<34>(exprs[id].min) && llvm::isInt<34>(exprs[id].max); };
    if (!llvm::all_of(expr.operands, isSmall) || !llvm::all_of(expr.coefficients, llvm::isInt<24>))
      return std::nullopt;
    std::optional<Interval> exact = arithmetic(expr, operands);
    if (!exact)
      return std::nullopt;
    // Outside what the expression is known to keep to, it may have wrapped.
    Interval all = known(expr);
    Ir fits = b.CreateAnd(b.CreateICmpSGE(exact->low, all.low), b.CreateICmpSLE(exact->high, all.high));
    return Interval{b.CreateSelect(fits, exact->low, all.low), b.CreateSelect(fits, exact->high, all.high)};
  }

  std::optional<Interval> arithmetic(const Expr &expr, ArrayRef<Interval> operands) {
    const Interval &x = operands.front(), &y = operands.back();
    if (expr.kind == ExprKind::Linear) {
      Interval sum{b.getInt64(expr.value), b.getInt64(expr.value)};
      for (auto [term, coefficient] : llvm::zip_equal(operands, expr.coefficients))
        sum = {b.CreateAdd(sum.low, b.CreateMul(coefficient > 0 ? term.low : term.high, b.getInt64(coefficient))),
               b.CreateAdd(sum.high, b.CreateMul(coefficient > 0 ? term.high : term.low, b.getInt64(coefficient)))};
      return sum;
    }
    if (expr.is(Convert))
      return x;
    if (expr.is(Add))
      return Interval{b.CreateAdd(x.low, y.low), b.CreateAdd(x.high, y.high)};
    if (expr.is(Sub))
      return Interval{b.CreateSub(x.low, y.high), b.CreateSub(x.high, y.low)};
    if (expr.is(Abs))
      return Interval{greatest(greatest(x.low, b.CreateNeg(x.high)), b.getInt64(0)),
                      greatest(x.high, b.CreateNeg(x.low))};
    return std::nullopt;
  }

  PassBuilder &p;
  llvm::IRBuilder<> &b;
  const Points &origin;
  ArrayRef<Expr> exprs;
  Side sides[2];
  llvm::DenseMap<ExprId, Interval> found;
};

} // namespace

LiveTiles::LiveTiles(PassBuilder &p, const ChainPass &chain, ArrayRef<ChainKernel::Skip> skips, const Points &origin,
                     Index firstRow)
    : count(ceilDiv(chain.kernel.size.columns, chain.tiles.columns)), p(p) {
  if (skips.empty())
    return;
  llvm::IRBuilder<> &b = p.ir();
  int64_t words = ceilDiv(count, kWarpSize);
  table = p.takeShared(DType::U32, words);
  p.loop(p.warp(), p.index(words), chain.tiles.warps, [&](Index word) {
    Index tile = word * kWarpSize + p.lane();
    TileBounder bounder(p, origin, {chain.kernel.rows, firstRow, chain.tiles.rows()},
                        {chain.kernel.columns, tile.atMost(count - 1) * chain.tiles.columns, chain.tiles.columns});
    Ir isIdle = b.getFalse();
    for (const ChainKernel::Skip &skip : skips)
      isIdle = b.CreateOr(isIdle,
                          b.CreateAnd(bounder.isAll(skip.mask, skip.value), bounder.isAll(skip.columnVanishes, true)));
    Ir bits = p.ballot(b.CreateNot(isIdle));
    p.when(p.lane().equals(0), [&] { p.store(table, word, bits); });
  });
  p.syncBlock();
}

Index LiveTiles::next(Index tile, Ir skips) const {
  if (!table.base)
    return tile;
  llvm::IRBuilder<> &b = p.ir();
  Variables state(b, {tile, skips});
  p.repeatWhile([&] { return b.CreateAnd(state[1], p.index(state[0]) < count); },
                [&] {
                  Index from = p.index(state[0]), bit = from % kWarpSize;
                  Ir ahead = b.CreateLShr(p.load(table, from / kWarpSize), b.CreateTrunc(bit, b.getInt32Ty()));
                  Index gap = p.index(b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, ahead, b.getFalse()));
                  state.set({from + gap.atMost(kWarpSize - bit), b.CreateIsNull(ahead)});
                });
  return p.index(state[0]);
}

} // namespace snug
