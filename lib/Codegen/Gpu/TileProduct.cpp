//===- TileProduct.cpp - Multiplies two slabs in shared memory into registers -===//
//
// Either each thread keeps a small rectangle of sums and makes multiply-adds, or
// each warp keeps 16 by 8 fragments and uses the tensor cores.
//
//===----------------------------------------------------------------------===//

#include "TileProduct.h"

#include "TensorCores.h"

namespace snug {

namespace {

using RunVisitor = llvm::function_ref<void(Index, Index, ArrayRef<Ir>)>;

Variables zeros(PassBuilder &p, DType type, int count) { return {p.ir(), IrValues(count, p.constant(type, 0))}; }

class RegisterProduct final : public TileProduct {
public:
  RegisterProduct(PassBuilder &p, const ContractionPass &pass) : p(p), pass(pass) {
    int each = pass.rows.size * pass.columns.size / kGpuBlockSize, height = 1;
    while (4 * height * height <= each)
      height *= 2;
    int width = each / height;
    if (pass.rows.size > pass.columns.size)
      std::swap(height, width);
    // A warp covers a squarish patch, so that most of what it reads is broadcast.
    int across = pass.columns.size / width, down = kGpuBlockSize / across;
    int warpAcross = std::max(std::min(across, 8), kWarpSize / down), warpsAcross = across / warpAcross;
    rows = edgeOf(pass.rows, height, p.warp() / warpsAcross * (kWarpSize / warpAcross) + p.lane() / warpAcross);
    columns = edgeOf(pass.columns, width, p.warp() % warpsAcross * warpAcross + p.lane() % warpAcross);
    sums = zeros(p, pass.kernel.type, each);
  }

  void add(const Memory &rowSlab, const Memory &columnSlab) override {
    int unrolled = std::min(pass.rows.depth, kUnrolledTerms);
    p.loop(pass.rows.depth / unrolled, [&](Index trip) {
      IrValues values = sums.get();
      for (int term = 0; term < unrolled; ++term) {
        IrValues left = read(rowSlab, rows, trip * unrolled + term);
        IrValues right = read(columnSlab, columns, trip * unrolled + term);
        for (auto [number, sum] : llvm::enumerate(values))
          sum = p.fma(left[number / columns.count], right[number % columns.count], sum);
      }
      sums.set(values);
    });
  }

  void forEachRun(RunVisitor visit) override {
    IrValues values = sums.get();
    for (int row = 0; row < rows.count; ++row)
      for (int column = 0; column < columns.count; column += columns.run)
        visit(rows.at(row), columns.at(column), ArrayRef(values).slice(row * columns.count + column, columns.run));
  }

private:
  /// Around a shorter inner loop `ptxas` moves sums between registers, and takes a third more of them.
  static constexpr int kUnrolledTerms = 16;

  /// A thread's rows or columns: runs that interleave with those of other threads.
  struct Edge {
    Index first;
    int count, run, spacing, pitch;
    Index at(int number) const { return first + (number / run * spacing + number % run); }
  };

  Edge edgeOf(const FactorTile &tile, int count, Index position) const {
    int run = std::min(count, int(kGpuVectorBytes / byteWidth(pass.kernel.type)));
    return {position * run, count, run, tile.size / count * run, tile.pitch};
  }

  IrValues read(const Memory &slab, const Edge &edge, Index term) {
    IrValues values;
    for (int number = 0; number < edge.count; number += edge.run)
      llvm::append_range(values, p.loadRun(slab, edge.at(number) + term * edge.pitch, edge.run));
    return values;
  }

  PassBuilder &p;
  const ContractionPass &pass;
  Edge rows, columns;
  Variables sums;
};

class TensorProduct final : public TileProduct {
public:
  TensorProduct(PassBuilder &p, const ContractionPass &pass)
      : p(p), pass(pass),
        cores(p, pass.unit, pass.kernel.exprs[pass.rows.value].type, pass.kernel.exprs[pass.columns.value].type) {
    int height = pass.rows.size, width = pass.columns.size;
    for (int warps = 1; warps < kWarpsPerBlock; warps *= 2)
      (width == kWidth || (height > width && height > kHeight) ? height : width) /= 2;
    down = height / kHeight;
    across = width / kWidth;
    int warpsAcross = pass.columns.size / width;
    top = p.warp() / warpsAcross * height;
    left = p.warp() % warpsAcross * width;
    sums = zeros(p, pass.kernel.type, down * across * 4);
  }

  void add(const Memory &rowSlab, const Memory &columnSlab) override {
    IrValues values = sums.get();
    for (int64_t term = 0; term < pass.rows.depth; term += cores.terms()) {
      SmallVector<IrValues, 8> columns;
      for (int column = 0, count = std::min(across, 2); column < across; column += count) {
        IrValues pieces = cores.readColumns({columnSlab, pass.columns.pitch, pass.columns.depthIsMinor},
                                            left + column * kWidth, p.index(term), count);
        for (int number = 0; number < count; ++number)
          columns.push_back({pieces[2 * number], pieces[2 * number + 1]});
      }
      for (int row = 0; row < down; ++row) {
        IrValues rows =
            cores.readRows({rowSlab, pass.rows.pitch, pass.rows.depthIsMinor}, top + row * kHeight, p.index(term));
        for (int column = 0; column < across; ++column)
          cores.multiply(rows, columns[column], llvm::MutableArrayRef(values).slice((row * across + column) * 4, 4));
      }
    }
    sums.set(values);
  }

  void forEachRun(RunVisitor visit) override {
    IrValues values = sums.get();
    for (int row = 0; row < down; ++row)
      for (int half = 0; half < 2; ++half)
        for (int column = 0; column < across; ++column)
          visit(top + p.lane() / 4 + (row * kHeight + half * 8), left + p.lane() % 4 * 2 + column * kWidth,
                ArrayRef(values).slice((row * across + column) * 4 + half * 2, 2));
  }

private:
  static constexpr int kHeight = kFragmentRows, kWidth = TensorCores::kColumns;

  PassBuilder &p;
  const ContractionPass &pass;
  TensorCores cores;
  /// How many fragments a warp has.
  int down, across;
  Index top, left;
  Variables sums;
};

} // namespace

std::unique_ptr<TileProduct> makeTileProduct(PassBuilder &p, const ContractionPass &pass) {
  if (pass.unit == ProductUnit::Fma)
    return std::make_unique<RegisterProduct>(p, pass);
  return std::make_unique<TensorProduct>(p, pass);
}

} // namespace snug
