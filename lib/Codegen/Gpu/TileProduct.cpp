//===- TileProduct.cpp - Multiplies two slabs in shared memory into registers -===//
//
// Either each thread keeps a small rectangle of sums and makes multiply-adds, or
// each warp keeps 16 by 8 fragments and uses the tensor cores. The fragments'
// layouts are those of the PTX manual's section on `mma`.
//
//===----------------------------------------------------------------------===//

#include "TileProduct.h"

#include <fmt/format.h>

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
    int unrolled = std::min(pass.depth, kUnrolledTerms);
    p.loop(pass.depth / unrolled, [&](Index trip) {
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
      : p(p), pass(pass), isHalfUnit(pass.unit == ProductUnit::MmaF16 || pass.unit == ProductUnit::MmaBF16),
        terms(isHalfUnit ? 16 : 8) {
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
    for (int term = 0; term < pass.depth; term += terms) {
      SmallVector<IrValues, 8> columns;
      for (int column = 0, count = std::min(across, 2); column < across; column += count) {
        IrValues pieces = readFragment(columnSlab, pass.columns, left + column * kWidth, term, count);
        for (int number = 0; number < count; ++number)
          columns.push_back({pieces[2 * number], pieces[2 * number + 1]});
      }
      for (int row = 0; row < down; ++row) {
        IrValues rows = readFragment(rowSlab, pass.rows, top + row * kHeight, term, 2);
        for (int column = 0; column < across; ++column)
          multiply(rows, columns[column], llvm::MutableArrayRef(values).slice((row * across + column) * 4, 4));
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
  static constexpr int kHeight = 16, kWidth = 8;

  /// A register for each piece of 8 lines by half the terms, in the order in which `mma` takes them: for rows all
  /// `eighths` of the first half and then of the second, for columns both halves of each eighth.
  IrValues readFragment(const Memory &slab, const FactorTile &tile, Index line, int term, int eighths) {
    auto place = [&](Index across, Index deep) {
      return tile.depthIsMinor ? across * tile.pitch + deep : deep * tile.pitch + across;
    };
    bool isRows = &tile == &pass.rows;
    auto linesBefore = [&](auto piece) { return (isRows ? piece % eighths : piece / 2) * 8; };
    auto termsBefore = [&](auto piece) { return (isRows ? piece / eighths : piece % 2) * (terms / 2) + term; };
    llvm::Type *word = p.ir().getInt32Ty();
    if (isHalfUnit || (pass.unit == ProductUnit::MmaTf32 && tile.depthIsMinor)) {
      // Each group of eight lanes names the rows of one piece.
      Index piece = p.lane() / 8 % (2 * eighths), row = p.lane() % 8;
      Index first = place(line + linesBefore(piece), termsBefore(piece));
      Ir address = p.ir().CreatePtrToInt(p.addressOf(slab, first + row * tile.pitch), word);
      return p.assembly(fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [${}];", 2 * eighths,
                                    tile.depthIsMinor ? "" : ".trans", operandList(0, 2 * eighths), 2 * eighths),
                        SmallVector<llvm::Type *, 4>(2 * eighths, word), {address});
    }
    IrValues pieces;
    for (int piece = 0; piece < 2 * eighths; ++piece) {
      Ir value = p.load(slab, place(line + p.lane() / 4 + linesBefore(piece), p.lane() % 4 + termsBefore(piece)));
      pieces.push_back(pass.unit == ProductUnit::MmaTf32 ? p.ir().CreateBitCast(value, word) : value);
    }
    return pieces;
  }

  void multiply(ArrayRef<Ir> a, ArrayRef<Ir> b, llvm::MutableArrayRef<Ir> c) {
    if (pass.unit == ProductUnit::MmaF64 && gpuModelOf(p.target).f64MmaRows == 8) {
      for (int piece = 0; piece < 4; ++piece)
        mma("m8n8k4", a[piece], b[piece / 2], c.slice(piece % 2 * 2, 2));
    } else if (pass.unit == ProductUnit::MmaF64 || !gpuModelOf(p.target).hasAmpereMma) {
      std::string_view shape = isHalfUnit ? "m16n8k8" : "m16n8k4";
      mma(shape, a.take_front(2), b[0], c);
      mma(shape, a.take_back(2), b[1], c);
    } else {
      mma(isHalfUnit ? "m16n8k16" : "m16n8k8", a, b, c);
    }
  }

  void mma(std::string_view shape, ArrayRef<Ir> a, ArrayRef<Ir> b, llvm::MutableArrayRef<Ir> c) {
    std::string_view sum = nameOf(pass.kernel.type);
    std::string_view factor =
        pass.unit == ProductUnit::MmaTf32 ? "tf32" : nameOf(pass.kernel.exprs[pass.rows.value].type);
    size_t afterA = c.size() + a.size(), afterB = afterA + b.size();
    std::string text = fmt::format("mma.sync.aligned.{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {6};", shape, sum,
                                   factor, operandList(0, c.size()), operandList(c.size(), a.size()),
                                   operandList(afterA, b.size()), operandList(afterB, c.size()));
    IrValues operands(a);
    llvm::append_range(operands, b);
    llvm::append_range(operands, c);
    llvm::copy(p.assembly(text, SmallVector<llvm::Type *, 4>(c.size(), c[0]->getType()), operands), c.begin());
  }

  /// "{$2, $3}"
  static std::string operandList(size_t first, size_t count) {
    std::string text = "{";
    for (size_t number = first; number < first + count; ++number)
      text += fmt::format("{}${}", number == first ? "" : ", ", number);
    return text + "}";
  }

  PassBuilder &p;
  const ContractionPass &pass;
  bool isHalfUnit;
  /// The depth of a fragment, and how many a warp has.
  int terms, down, across;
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
