//===- GpuChainSchedule.cpp - Chooses tiles for chains --------------------===//
//
// A tile of the plane and the sums of a pass must fit the registers, and its
// factors shared memory. Among the tiles that do, a rough model of cycles picks.
// The tile's width fixes the order of the sums, so it is chosen as if there were
// rows without end: then every tile of a chain rounds alike.
//
//===----------------------------------------------------------------------===//

#include "GpuScheduler.h"

#include "snug/Support/Arithmetic.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace snug {
namespace {

/// Of a thread's 255, what may be planned with; and what addresses, counters and fragments in flight take of that.
constexpr int64_t kMostRegisters = 232, kBaseRegisters = 56, kRegistersPerMultiprocessor = 65536;
/// Views of an operand may bring a few more values for each column than the graph shows.
constexpr int64_t kSpareColumnWords = 4;
/// A table of skipped tiles takes a bit for each. A longer chain skips none.
constexpr int64_t kMostSkippedTiles = 32768;
/// Loads may wait in this many registers.
constexpr int64_t kMostHeldRegisters = 40;

int64_t pitchOf(const ChainSize::Matrix &matrix) {
  return roundUp(matrix.extent, kChainAcrossGrain) + kGpuVectorBytes / byteWidth(matrix.type);
}

int64_t lineBytes(ArrayRef<ChainSize::Matrix> matrices) {
  int64_t bytes = 0;
  for (const ChainSize::Matrix &matrix : matrices)
    bytes += pitchOf(matrix) * byteWidth(matrix.type);
  return bytes;
}

int64_t tableBytes(int64_t columns, const ChainTiles &tiles) {
  int64_t count = ceilDiv(columns, tiles.columns);
  return count > kMostSkippedTiles ? 0 : roundUp(ceilDiv(count, kWarpSize) * 4, kGpuVectorBytes);
}

int64_t registersOf(const ChainSize::Pass &pass, const ChainTiles &tiles) {
  int64_t rows = 2 * tiles.fragments, elements = rows * tiles.columns / kLanesPerRow;
  int64_t planes = std::max<int64_t>({std::ssize(pass.products), std::ssize(pass.sums), 1});
  int64_t registers =
      kBaseRegisters + planes * elements + rows * (pass.rowWords + ceilDiv(pass.listWords, kLanesPerRow));
  for (const ChainSize::Product &sum : pass.sums)
    registers += rows * roundUp(sum.extent, kChainAcrossGrain) / kLanesPerRow;
  // Each of a thread's copies has an address and a bound.
  int64_t copies = tiles.columns * lineBytes(pass.matrices) / kGpuVectorBytes / tiles.threads();
  return registers + 3 * pass.columnWords + std::max<int64_t>(3 * (copies - 8), 0);
}

class ChainModel {
public:
  ChainModel(const ChainSize &size, const Target &target)
      : size(size), gpu(gpuModelOf(target)), prices(target.priced()) {}

  /// In the cycles of a multiprocessor that makes 128 multiply-adds in each.
  std::pair<ChainTiles, double> choose() const {
    constexpr int64_t kEndlessRows = 1 << 20;
    return best(size.batch, size.rows, best(1, kEndlessRows, 0).first.columns);
  }

private:
  std::pair<ChainTiles, double> best(int64_t batch, int64_t rows, int onlyWidth) const {
    std::pair<ChainTiles, double> best({}, INFINITY);
    for (int width : {64, 32, 16})
      for (int warps : {4, 8, 2, 1})
        for (int fragments : {1, 2})
          for (int buffers : {2, 1})
            if (ChainTiles tiles{warps, fragments, width, buffers}; !onlyWidth || width == onlyWidth)
              if (double time = cycles(tiles, batch, rows); time < best.second)
                best = {tiles, time};
    return best;
  }

  /// What one warp's tile keeps busy: the multiprocessor's schedulers, its tensor cores and its shared memory.
  struct Load {
    double issue = 0, tensor = 0, shared = 0;
  };

  void addProduct(Load &load, const ChainSize::Product &product, const ChainTiles &tiles) const {
    constexpr double kFmaRate = 128, kSchedulers = 4, kSharedBytesPerCycle = 128;
    auto across = double(roundUp(product.extent, kChainAcrossGrain));
    double height = tiles.fragments * kFragmentRows, terms = height * tiles.columns * across;
    ProductUnit unit = unitFor(product.type, product.allowsTf32, gpu);
    if (unit == ProductUnit::Fma) {
      // Each read brings four terms to each of four or eight lanes.
      double reads = across / 4 * (2 * tiles.fragments + double(tiles.columns) / kLanesPerRow);
      load.issue += terms / kFmaRate + reads / kSchedulers;
      load.shared += 2.5 * reads;
      return;
    }
    double bytes = across * (tiles.columns + height / 2) * double(byteWidth(product.type));
    load.tensor += terms / kFmaRate / (isHalf(unit) ? prices.f16Speed : prices.tf32Speed);
    load.shared += bytes / kSharedBytesPerCycle;
    load.issue += (terms / 1024 + bytes / (isHalf(unit) ? 512 : 100)) / kSchedulers;
  }

  double tileCycles(const ChainSize::Pass &pass, const ChainTiles &tiles) const {
    constexpr double kIssueRate = 128, kTileInstructions = 40, kRowInstructions = 24, kExposed = 0.25;
    double rows = 2 * tiles.fragments, elements = tiles.fragments * kFragmentRows * tiles.columns;
    Load load{.issue = (elements * double(pass.cost) + kWarpSize * (kTileInstructions + rows * kRowInstructions)) /
                       kIssueRate,
              .shared = double(pass.columnWords * tiles.columns) / 8};
    for (const ChainSize::Product &product : llvm::concat<const ChainSize::Product>(pass.products, pass.sums))
      addProduct(load, product, tiles);
    for (const ChainSize::Product &sum : pass.sums)
      load.issue += tiles.fragments * kFragmentRows * double(sum.extent) / kIssueRate;
    double bytes = double(tiles.columns * (lineBytes(pass.matrices) + 4 * pass.columnWords));
    double traffic = bytes * prices.memory.front().seconds / (2 * kIssueRate * prices.flopSeconds) / tiles.warps;
    double most = std::max({load.issue, load.tensor, load.shared, traffic});
    return tiles.warps * (most + kExposed * (load.issue + load.tensor + load.shared + traffic - most));
  }

  double cycles(const ChainTiles &tiles, int64_t batch, int64_t rows) const {
    constexpr double kWarpsToFill = 6, kPassCycles = 1000;
    int64_t registers = 0, shared = 0;
    double busy = 0, count = double(ceilDiv(size.columns, tiles.columns));
    bool waitsForLoads = tiles.buffers == 1;
    for (const ChainSize::Pass &pass : size.passes) {
      registers = std::max(registers, registersOf(pass, tiles));
      int64_t columnBytes = lineBytes(pass.matrices) + 4 * (pass.columnWords + kSpareColumnWords);
      shared = std::max(shared, tiles.buffers * tiles.columns * columnBytes);
      int64_t held = tiles.columns * lineBytes(pass.matrices) / 4 / tiles.threads();
      waitsForLoads |=
          !gpu.hasAmpereMma && held > std::min(kMostHeldRegisters, kMostRegisters - registersOf(pass, tiles));
      busy += tileCycles(pass, tiles) * (pass.isMasked ? (count + 1) / 2 : count) + kPassCycles;
    }
    shared += tiles.rows() * lineBytes(size.rowMatrices) + tableBytes(size.columns, tiles);
    if (registers > kMostRegisters || shared > gpu.blockSharedBytes())
      return INFINITY;
    // The driver keeps a KiB for each block.
    int64_t blocks = ceilDiv(batch * ceilDiv(rows, tiles.rows()), gpu.card.multiprocessors);
    int64_t resident = std::min({blocks, std::max<int64_t>(gpu.sharedKiB * kKiB / (shared + kKiB), 1),
                                 kRegistersPerMultiprocessor / (roundUp(registers + 16, 8) * tiles.threads())});
    double waiting = waitsForLoads ? 1 + 0.4 / double(resident) : 1;
    // Under a mask the longest block takes twice the mean, and the last ones end unevenly.
    bool isUneven = llvm::any_of(size.passes, [](const ChainSize::Pass &pass) { return pass.isMasked; });
    return (isUneven ? std::max(double(blocks) + 0.5, 2.0) : double(blocks)) * busy * waiting *
           std::max(1.0, kWarpsToFill / double(resident * tiles.warps));
  }

  const ChainSize &size;
  const GpuModel &gpu;
  const Processor &prices;
};

/// Lays out what a chain's block keeps in shared memory.
class FactorPlanner {
public:
  FactorPlanner(const ChainKernel &chain, ArrayRef<Slot> slots, const ChainTiles &tiles, const GpuModel &gpu)
      : chain(chain), slots(slots), tiles(tiles), gpu(gpu) {}

  std::vector<FactorTile> ofRows() const {
    std::vector<FactorTile> factors;
    for (const ChainKernel::Product &product : chain.products)
      addMatrix(factors, product.rows, chain.rows, tiles.rows(), /*spare=*/-1);
    return factors;
  }

  std::vector<FactorTile> ofColumns(const ChainKernel::Pass &pass, const ChainSize::Pass &size) const {
    std::vector<ExprId> needed = neededBy(chain, pass);
    SmallVector<ChainKernel::Matrix> matrices;
    for (ExprId id : needed)
      if (const Expr &expr = chain.exprs[id];
          expr.kind == ExprKind::Argument && expr.value < std::ssize(chain.products))
        matrices.push_back(chain.products[expr.value].columns);
    for (const ChainKernel::Fold &fold : pass.folds)
      if (fold.kind == FoldKind::Product)
        matrices.push_back(fold.weights);
    std::vector<FactorTile> factors;
    int64_t spare = std::min(kMostHeldRegisters, kMostRegisters - registersOf(size, tiles));
    for (const ChainKernel::Matrix &matrix : matrices)
      spare -= addMatrix(factors, matrix, chain.columns, tiles.columns, spare);
    int64_t words = size.columnWords + kSpareColumnWords;
    for (ExprId id : columnValues(pass, needed))
      if ((words -= ceilDiv(byteWidth(chain.exprs[id].type), 4)) >= 0)
        factors.push_back({.value = id, .axes = chain.columns, .size = tiles.columns, .pitch = tiles.columns});
    return factors;
  }

private:
  /// Returns how many of the `spare` registers it takes.
  int64_t addMatrix(std::vector<FactorTile> &factors, const ChainKernel::Matrix &matrix, const AxisList &lines,
                    int count, int64_t spare) const {
    if (llvm::any_of(factors,
                     [&](const auto &old) { return old.value == matrix.value && old.terms[0] == matrix.axis; }))
      return 0;
    ChainSize::Matrix size{chain.axes[matrix.axis].extent, chain.exprs[matrix.value].type};
    FactorWork factor(chain.exprs, matrix.value);
    FactorTile tile{.value = matrix.value,
                    .axes = lines,
                    .terms = {matrix.axis},
                    .size = count,
                    .depth = int(roundUp(size.extent, kChainAcrossGrain)),
                    .readsAlongDepth = factor.bytesAlong(matrix.axis) <= factor.bytesAlong(lines.back()),
                    .depthIsMinor = true,
                    .pitch = int(pitchOf(size))};
    tile.lanes = dividingPowerOfTwo(chain.axes[tile.laneAxis()].extent, kGpuVectorBytes / byteWidth(size.type));
    int64_t registers = 0;
    for (const Expr *load : factor.loads)
      registers +=
          ceilDiv(count * tile.depth / tile.lanes, tiles.threads()) * ceilDiv(tile.lanes * byteWidth(load->type), 4);
    tile.transfer = copiesAsIs(tile, chain.exprs, slots, gpu) ? Transfer::Async
                    : registers <= spare                      ? Transfer::Held
                                                              : Transfer::Direct;
    factors.push_back(tile);
    return tile.transfer == Transfer::Held ? registers : 0;
  }

  /// What the plane reads that is the same all down a column, and comes from memory.
  SmallVector<ExprId> columnValues(const ChainKernel::Pass &pass, ArrayRef<ExprId> needed) const {
    uint64_t rows = bitsOf(chain.rows), columns = bitsOf(chain.columns);
    std::vector<bool> loads(chain.exprs.size()), isRead(chain.exprs.size());
    for (ExprId id : needed) {
      loads[id] = chain.exprs[id].kind == ExprKind::Load;
      for (ExprId operand : chain.exprs[id].operands) {
        loads[id] = loads[id] || loads[operand];
        isRead[operand] = isRead[operand] || (chain.exprs[id].axes & rows) != 0;
      }
    }
    for (const ChainKernel::Fold &fold : pass.folds)
      for (ExprId input : fold.reduction.inputs)
        isRead[input] = true;
    return SmallVector<ExprId>(llvm::make_filter_range(needed, [&](ExprId id) {
      return loads[id] && isRead[id] && !(chain.exprs[id].axes & rows) && (chain.exprs[id].axes & columns);
    }));
  }

  const ChainKernel &chain;
  ArrayRef<Slot> slots;
  const ChainTiles &tiles;
  const GpuModel &gpu;
};

} // namespace

void GpuScheduler::schedule(const ChainKernel &chain) {
  ChainPass pass{.kernel = chain, .tiles = ChainModel(chain.size, target).choose().first};
  auto bytesOf = [&](ArrayRef<FactorTile> factors) {
    int64_t bytes = 0;
    for (const FactorTile &factor : factors)
      bytes += factor.elements() * byteWidth(chain.exprs[factor.value].type);
    return bytes;
  };
  FactorPlanner planner(chain, kernel.slots, pass.tiles, gpuModelOf(target));
  pass.rowFactors = planner.ofRows();
  int64_t table = tableBytes(chain.size.columns, pass.tiles), columnBytes = 0;
  for (auto [each, size] : llvm::zip_equal(pass.kernel.passes, chain.size.passes)) {
    if (table == 0)
      each.skips.clear();
    int64_t bytes = pass.tiles.buffers * bytesOf(pass.columnFactors.emplace_back(planner.ofColumns(each, size)));
    columnBytes = std::max(columnBytes, bytes + (each.skips.empty() ? 0 : table));
  }
  int64_t grid = chain.size.batch * ceilDiv(chain.size.rows, pass.tiles.rows());
  add(pass, kernelSlots(), grid, bytesOf(pass.rowFactors) + columnBytes).block = pass.tiles.threads();
}

double priceGpuChain(const Processor &gpu, const ChainSize &size) {
  constexpr double kFlopsPerCycle = 256;
  return ChainModel(size, Target::cuda(gpu.version)).choose().second * kFlopsPerCycle * gpu.multiprocessors *
         gpu.flopSeconds;
}

} // namespace snug
