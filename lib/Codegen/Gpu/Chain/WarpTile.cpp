//===- WarpTile.cpp - A warp's tile of a chain's plane, and its products --===//

#include "WarpTile.h"

#include <numeric>

namespace snug {

namespace {

constexpr int kRun = 4, kFragmentColumns = TensorCores::kColumns;
/// Multiply-adds in the body of a loop: enough to hide its reads, and few enough to assemble quickly.
constexpr int kUnrolledProducts = 512;

/// Runs one product on the fragment at these rows and columns of a row-major share.
void multiplyAt(TensorCores &cores, ArrayRef<Ir> left, ArrayRef<Ir> right, IrValues &sums, int width, int row,
                int column) {
  Ir *upper = &sums[row * width + column], *lower = upper + width;
  IrValues fragment{upper[0], upper[1], lower[0], lower[1]};
  cores.multiply(left, right, fragment);
  std::copy_n(fragment.begin(), 2, upper);
  std::copy_n(fragment.begin() + 2, 2, lower);
}

Share inRows(ArrayRef<Ir> values, int width) {
  Share share;
  for (; !values.empty(); values = values.drop_front(width))
    share.emplace_back(values.take_front(width));
  return share;
}

} // namespace

IrValues WarpTile::readWidened(const Slab &slab, Index element) {
  IrValues run = p.loadRun(slab.memory, element, kRun);
  for (Ir &value : run)
    value = p.convert(value, slab.memory.type, DType::F32);
  return run;
}

Share WarpTile::multiplyInLanes(const Slab &left, const Slab &right, int terms) {
  Variables sums(p.ir(), IrValues(rows * columns, p.constant(DType::F32, 0)));
  // In straight-line code the sums would sink to their uses, and all their factors would wait in registers.
  int unrolled = std::gcd(terms / 2, kUnrolledProducts / (rows * columns));
  p.loop(terms / unrolled, [&](Index trip) {
    IrValues values = sums.get();
    for (int term = 0; term < unrolled; term += kRun) {
      Share factors;
      for (int row = 0; row < rows; ++row)
        factors.push_back(readWidened(left, rowAt(row) * left.pitch + trip * unrolled + term));
      for (int column = 0; column < columns; ++column)
        for (auto [lane, factor] :
             llvm::enumerate(readWidened(right, columnAt(column) * right.pitch + trip * unrolled + term)))
          for (int row = 0; row < rows; ++row)
            values[row * columns + column] = p.fma(factors[row][lane], factor, values[row * columns + column]);
    }
    sums.set(values);
  });
  return inRows(sums.get(), columns);
}

Share WarpTile::multiply(ProductUnit unit, const Slab &left, const Slab &right, int terms) {
  if (unit == ProductUnit::Fma)
    return multiplyInLanes(left, right, terms);
  TensorCores cores(p, unit, left.memory.type, right.memory.type);
  auto rounded = [&](IrValues fragment) {
    for (Ir &value : fragment)
      value = unit == ProductUnit::MmaTf32 ? cores.rounded(value) : value;
    return fragment;
  };
  IrValues sums(rows * columns, p.constant(DType::F32, 0));
  for (int64_t term = 0; term < terms; term += cores.terms()) {
    Share lefts;
    for (int row = 0; row < rows; row += 2)
      lefts.push_back(rounded(cores.readRows(left, top + row / 2 * kFragmentRows, p.index(term))));
    for (int column = 0; column < columns; column += 4) {
      IrValues pair =
          rounded(cores.readColumns(right, p.index(int64_t(column) / 2 * kFragmentColumns), p.index(term), 2));
      for (int row = 0; row < rows; row += 2)
        for (int half : {0, 2})
          multiplyAt(cores, lefts[row / 2], ArrayRef(pair).slice(half, 2), sums, columns, row, column + half);
    }
  }
  return inRows(sums, columns);
}

/// Each of the four lanes in turn lends its columns to the others.
void WarpTile::accumulateInLanes(const Share &tile, const Slab &weights, const Variables &sums, int width) {
  p.loop(kLanesPerRow, [&](Index lender) {
    IrValues values = sums.get();
    for (int column = 0; column < columns; ++column) {
      IrValues lent;
      for (const IrValues &row : tile)
        lent.push_back(row[column]);
      lent = p.shuffle(PassBuilder::Shuffle::FromLane, lent, lender, kLanesPerRow);
      for (int first = 0; first < width; first += kRun) {
        Index element = placeOf(lender, column, 2) * weights.pitch + placeOf(quarter(), first, kRun);
        for (auto [lane, weight] : llvm::enumerate(readWidened(weights, element)))
          for (int row = 0; row < rows; ++row)
            values[row * width + first + lane] = p.fma(lent[row], weight, values[row * width + first + lane]);
      }
    }
    sums.set(values);
  });
}

Ir WarpTile::packedPair(Ir low, Ir high, DType type) {
  llvm::IRBuilder<> &b = p.ir();
  Ir pair = llvm::PoisonValue::get(llvm::FixedVectorType::get(low->getType(), 2));
  pair = b.CreateInsertElement(b.CreateInsertElement(pair, low, uint64_t(0)), high, 1);
  if (low->getType()->isFloatTy())
    pair = b.CreateFPTrunc(pair, llvm::FixedVectorType::get(type == DType::F16 ? b.getHalfTy() : b.getBFloatTy(), 2));
  return b.CreateBitCast(pair, b.getInt32Ty());
}

/// Two fragments. A lane's terms l and l + 4 are taken to be columns 2 l and 2 l + 1, which it holds of the tile.
IrValues WarpTile::readTf32Weights(TensorCores &cores, const Slab &weights, int column, int across) {
  llvm::IRBuilder<> &b = p.ir();
  IrValues values;
  if (weights.memory.type == DType::F32) {
    for (int piece = 0; piece < 4; ++piece) {
      Index element = columnAt(column + piece % 2) * weights.pitch + p.lane() / kLanesPerRow;
      values.push_back(cores.rounded(p.load(weights.memory, element + (across + piece / 2 * kFragmentColumns))));
    }
    return values;
  }
  Index element = (p.lane() % 8 + column / 2 * kFragmentColumns) * weights.pitch + p.lane() / 8 % 2 * kFragmentColumns;
  for (Ir pair : cores.readSquares(weights.memory, element + across, 2, /*transposes=*/true))
    for (Ir half : {pair, b.CreateLShr(pair, 16)})
      values.push_back(b.CreateBitCast(p.convert(b.CreateTrunc(half, b.getInt16Ty()), weights.memory.type, DType::F32),
                                       b.getInt32Ty()));
  return values;
}

void WarpTile::accumulate(ProductUnit unit, const Share &tile, const Slab &weights, const Variables &sums, int width) {
  if (unit == ProductUnit::Fma)
    return accumulateInLanes(tile, weights, sums, width);
  DType type = weights.memory.type;
  TensorCores cores(p, unit, type, type);
  IrValues values = sums.get();
  for (int column = 0; column < columns; column += cores.terms() / kLanesPerRow) {
    Share lefts(rows / 2);
    for (int row = 0; row < rows; row += 2)
      for (int piece = 0; piece < 4; ++piece) {
        const IrValues &line = tile[row + piece % 2];
        lefts[row / 2].push_back(isHalf(unit)
                                     ? packedPair(line[column + piece / 2 * 2], line[column + piece / 2 * 2 + 1], type)
                                     : cores.rounded(line[column + piece / 2]));
      }
    for (int first = 0; first < width; first += 4) {
      int across = first * kLanesPerRow;
      IrValues pair = isHalf(unit) ? cores.readColumns({weights.memory, weights.pitch, false}, p.zero() + across,
                                                       p.zero() + column * kLanesPerRow, 2)
                                   : readTf32Weights(cores, weights, column, across);
      for (int row = 0; row < rows; row += 2)
        for (int half : {0, 2})
          multiplyAt(cores, lefts[row / 2], ArrayRef(pair).slice(half, 2), values, width, row, first + half);
    }
  }
  sums.set(values);
}

} // namespace snug
