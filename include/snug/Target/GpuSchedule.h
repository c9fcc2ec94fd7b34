//===- GpuSchedule.h - How a kernel is laid over a GPU's threads ----------===//
//
// A kernel becomes one or more passes, each a launch on a one-dimensional grid.
// A column sum with few columns, for example, is a pass that leaves partial sums
// in the workspace and a pass that adds them up. All of this is decided without
// LLVM, so the planner knows the workspace and reports know the launch shapes.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "snug/Target/Target.h"

namespace snug {

constexpr int kWarpSize = 32;
/// Leaves each thread the full 255 registers.
constexpr int kGpuBlockSize = 256;
/// What a block has without asking the driver for more.
constexpr int64_t kGpuSharedLimit = 48 * 1024;
/// The widest load or store.
constexpr int64_t kGpuVectorBytes = 16;
/// Smaller buffers may be only element-aligned.
constexpr int64_t kAlignedBufferBytes = 64;

/// The data sheet of a large card.
struct GpuCard {
  int multiprocessors;
  /// In F32, and on dense halves that are summed in F32.
  double teraflops, halfTeraflops;
  /// In GB/s.
  double bandwidth;
  double cacheMiB;
};

/// What a generation of GPUs has.
struct GpuModel {
  int sm;
  /// The oldest version of PTX that knows it, so that old drivers take the code.
  int ptx;
  GpuCard card;
  /// Of one multiprocessor.
  int sharedKiB;
  /// Tensor cores take bf16 and tf32, and twice as many terms at a time. Copies to shared memory can be asynchronous.
  bool hasAmpereMma = false;
  /// 0 where tensor cores have no more F64 than the rest of the chip.
  int f64MmaRows = 0;
  bool hasVectorAtomics = false;

  /// What a block may ask for, here and on every later GPU, all of which run this one's code.
  int64_t blockSharedBytes() const { return (hasAmpereMma ? 99 : 64) * int64_t(1024); }
};
/// The newest that snug knows whose code the target can run.
const GpuModel &gpuModelOf(const Target &target);

/// Maps, scatters and reductions. Each point of `parallel` belongs to a group of `sharers` threads in each of `splits`
/// blocks. They take turns over the points of `serial`, and run all of `unrolled` at each.
struct LoopPass {
  LoopKernel kernel;
  AxisList parallel, serial, unrolled;
  /// A thread takes `lanes` neighbours along `laneAxis`, the last of `parallel` or `serial`, whose extent they divide.
  int laneAxis = -1, lanes = 1;
  int sharers = 1;
  /// Whether the sharers are neighbours in a warp, as suits a row; otherwise the groups are, as suits columns.
  bool adjacent = false;
  /// Above 1, accumulators go to the pass's last slots as [splits, parallel], and the final stores are left out.
  int64_t splits = 1;
  /// A thread makes `trips` rounds of `batch` turns, whose loads are all in flight together.
  int64_t trips = 1;
  int batch = 1;
  bool operator==(const LoopPass &) const = default;
};

/// A map whose `staged` loads run along `readAxis` while its stores run along the last axis. They cross in square
/// tiles of shared memory, a warp wide.
struct TransposePass {
  LoopKernel kernel;
  int readAxis = 0;
  SmallVector<ExprId, 2> staged;
  bool operator==(const TransposePass &) const = default;
};

/// How a slab gets from global to shared memory.
enum class Transfer : uint8_t {
  Held,   ///< Its loads wait in registers while the slab before it is multiplied.
  Async,  ///< By `cp.async`, which needs no registers. It is a plain load, or zero.
  Direct, ///< By a loop that waits for each load.
};

/// One factor of a product, as a block brings it into shared memory, in slabs of `size` lines by `depth` terms.
struct FactorTile {
  /// The factor, or what it widens.
  ExprId value = kNoExpr;
  /// The rows or the columns of the product, and the terms.
  AxisList axes, terms;
  int size = 0, depth = 1;
  /// Threads read runs of `lanes` along the last of `terms` if this is set, else along the last of `axes`.
  bool readsAlongDepth = false;
  int lanes = 1;
  /// In shared memory it is [size][pitch] if this is set, else [depth][pitch].
  bool depthIsMinor = false;
  int pitch = 0;
  Transfer transfer = Transfer::Held;

  int laneAxis() const { return (readsAlongDepth ? terms : axes).back(); }
  int64_t elements() const { return int64_t(depthIsMinor ? size : depth) * pitch; }
  bool operator==(const FactorTile &) const = default;
};

/// A value that is a load where `condition` holds, and else zero. With no condition it is the load.
struct CopiedLoad {
  ExprId load = kNoExpr, condition = kNoExpr;
};
std::optional<CopiedLoad> asCopiedLoad(ArrayRef<Expr> exprs, ExprId value);

/// Multiply-adds on a tile of registers, or the `mma` instruction for a type.
enum class ProductUnit : uint8_t { Fma, MmaF16, MmaBF16, MmaTf32, MmaF64, MmaBytes };
inline bool isHalf(ProductUnit unit) { return unit == ProductUnit::MmaF16 || unit == ProductUnit::MmaBF16; }
/// For float factors of up to 32 bits.
ProductUnit unitFor(DType factors, bool allowsTf32, const GpuModel &gpu);

struct ContractionPass {
  ContractionKernel kernel;
  ProductUnit unit = ProductUnit::Fma;
  FactorTile rows, columns;
  AxisList batch;
  /// A block sums `steps` slabs, and has room for `stages` of them.
  int64_t steps = 0;
  int stages = 2;
  /// Above 1, sums go to the pass's last slot as [splits, batch, rows, columns], and the stores are left out.
  int64_t splits = 1;
  /// Sums reach the stores through shared memory, as [stagedRows][stagedPitch], in runs of `lanes` columns.
  int stagedRows = 0, stagedPitch = 0, lanes = 1;
  bool operator==(const ContractionPass &) const = default;
};

/// The rows of one fragment of a tensor core. Four neighbouring lanes share each of them.
constexpr int kFragmentRows = 16, kLanesPerRow = 4;
/// A chain's factors are padded with zeros to whole fragments.
constexpr int64_t kChainAcrossGrain = 16;

/// Each warp of a chain's block has `fragments` of rows to itself, and all take the same `columns` at a time.
struct ChainTiles {
  int warps = 1, fragments = 1, columns = 0;
  /// With two, the next columns arrive while these are worked on.
  int buffers = 2;

  int rows() const { return warps * fragments * kFragmentRows; }
  int threads() const { return warps * kWarpSize; }
  bool operator==(const ChainTiles &) const = default;
};

struct ChainPass {
  ChainKernel kernel;
  ChainTiles tiles;
  /// They stay in shared memory throughout.
  std::vector<FactorTile> rowFactors;
  /// For each pass over the columns: its matrices, then values that are the same along a column, which have no terms.
  std::vector<std::vector<FactorTile>> columnFactors;
  bool operator==(const ChainPass &) const = default;
};

/// The passes of a sort. Slots: n inputs, then n outputs.
struct SortPass {
  enum class Kind : uint8_t {
    Tiles,  ///< Sorts each `run` elements of a line in shared memory, and keeps the first `keep` of each.
    Merge,  ///< Merges pairs of sorted runs of `run` elements, and keeps the first `keep` of the line.
    Select, ///< A warp keeps the first `keep` of each `run` elements in its lanes.
  };
  Kind kind = Kind::Tiles;
  ScalarFunction comparator;
  Lines lines;
  int64_t run = 0, keep = 0;
  /// The length of the output's lines.
  int64_t outputLength = 0;
  /// Elements for each thread, and in `Tiles` threads for each run.
  int items = 1, sharers = 1;
  bool operator==(const SortPass &) const = default;
};

/// Each `segment` elements of a line belong to `sharers` threads, which take `items` each at a time. Slots: n inputs,
/// n outputs, and with `carried` the n scanned totals of all segments but the last.
struct ScanPass {
  ScanKernel kernel;
  int64_t segment = 0;
  int sharers = 1, items = 1;
  /// The loads of this many turns are in flight together.
  int batch = 1;
  /// The outputs are just the totals of all segments but the last, in the order of the scan.
  bool totalsOnly = false;
  bool carried = false;
  bool operator==(const ScanPass &) const = default;
};

/// Stockham stages, one for each of `radices`, which follow stages whose radices multiply to `done`. With several, a
/// block keeps `linesPerBlock` lines in shared memory between them.
struct FftPass {
  FftKernel kernel;
  SmallVector<int64_t, 8> radices;
  int64_t done = 1;
  int linesPerBlock = 0;
  bool operator==(const FftPass &) const = default;
};
/// Larger radices are summed term by term, one thread for each result.
constexpr int64_t kLargestButterfly = 8;

/// A block solves for `kWarpsPerBlock * perWarp` right-hand sides, a warp's height of unknowns at a time.
struct SolvePass {
  TriangularSolveKernel kernel;
  int perWarp = 1;
  bool operator==(const SolvePass &) const = default;
};
constexpr int kWarpsPerBlock = kGpuBlockSize / kWarpSize;

/// Round r makes the r-th panel of columns, a warp wide: one pass updates it and factors its diagonal tile, the next
/// divides the tiles below by that factor.
struct CholeskyPass {
  CholeskyKernel kernel;
  bool divides = false;
  bool operator==(const CholeskyPass &) const = default;
};

/// What a slot of a pass is bound to: a slot of the kernel or, if that is negative, a place in the workspace.
struct GpuBinding {
  int slot = -1;
  int64_t offset = 0;
};

struct GpuPass {
  std::variant<LoopPass, TransposePass, ContractionPass, SortPass, ScanPass, FftPass, SolvePass, CholeskyPass,
               ChainPass>
      body;
  std::vector<Slot> slots;
  std::vector<GpuBinding> bindings;
  bool inPlace = false;
  int64_t grid = 1;
  int block = kGpuBlockSize;
  int64_t sharedBytes = 0;

  bool hasSameCode(const GpuPass &other) const {
    return body == other.body && slots == other.slots && inPlace == other.inPlace && grid == other.grid &&
           block == other.block;
  }
};

/// cuSOLVER's routine on each member of a batch in turn. `source` is copied to `matrix`, which the routine overwrites.
/// `line` holds pivots, reflectors' scales, eigenvalues or singular values.
struct SolverCall {
  struct Strided {
    GpuBinding start;
    /// In bytes, from one member to the next.
    int64_t stride = 0;
  };
  struct Copy {
    GpuBinding to, from;
    int64_t bytes = 0;
  };
  LapackKernel kernel;
  Strided source, matrix, line, left, right, info, work;
  int64_t workElements = 0;
  /// Above 1 it is a batched Jacobi method, whose SVD gives all of U, and V itself.
  int64_t membersPerCall = 1;
  /// For arrays that are too small to be sure of a complex number's alignment, and so pass through the workspace.
  std::vector<Copy> before, after;
};

/// cuBLASLt's `result = left * right + addend`, in its column-major terms; or else cuDNN's convolution.
struct VendorCall {
  /// Each array is dense, with its channels last. `left` is the image. `right` is the filter and `result` the output,
  /// or, for the filter's gradient, the other way round.
  struct Convolution {
    struct Side {
      int64_t image = 0, output = 0, taps = 0, padding = 0, stride = 1, dilation = 1;
    };
    bool makesFilter = false;
    int64_t images = 1, channels = 0, features = 0;
    Side sides[2];
  };
  struct Matrix {
    GpuBinding start;
    /// It starts this many bytes further for each unit of the integer in a slot, such as a loop's index.
    SmallVector<std::pair<int, int64_t>, 2> shifts;
    bool isTransposed = false;
    /// In elements.
    int64_t pitch = 0, batchStride = 0;
  };
  DType factorType = DType::F32, resultType = DType::F32;
  bool usesTf32 = false;
  int64_t batch = 1, rows = 0, columns = 0, terms = 0;
  Matrix left, right, result;
  std::optional<Matrix> addend;
  std::optional<Convolution> convolution;
  int64_t workOffset = 0, workBytes = 0;
  /// It stands for the first passes. The next ones come before it, and the rest after it.
  size_t replacedPasses = 0, passesBefore = 0;
};

/// The launcher skips to a multiple of this in a library's workspace.
constexpr int64_t kLibraryWorkAlignment = 256;

struct GpuSchedule {
  /// A library or the caller does its work, so no graph and no kernel can hold it.
  bool needsHost = false;
  /// It comes before the passes.
  std::optional<SolverCall> solver;
  /// It serves where the library is present and has a kernel for it.
  std::optional<VendorCall> vendor;
  std::vector<GpuPass> passes;
  /// The passes run this many times over, and are told which round it is.
  int64_t rounds = 1;
  int64_t workspaceBytes = 0;
};

GpuSchedule scheduleForGpu(const Kernel &kernel, const Target &target);

/// "map", "row reduce", "contraction 128x128 mma"...
std::string describe(const GpuPass &pass);

/// Whether `index` is a multiple of `lanes` wherever `axis` is, and grows by one with each step of it.
bool isAlignedRun(ArrayRef<Expr> exprs, ExprId index, int axis, int lanes);

/// Whether one instruction can add a run of F32 elements to memory.
inline bool hasVectorAtomics(const Target &target) { return gpuModelOf(target).hasVectorAtomics; }

ProductPrice priceGpuProduct(const Processor &gpu, const ProductSize &size, DType type);
double priceGpuChain(const Processor &gpu, const ChainSize &size);
int64_t gpuWorkspace(const Kernel &kernel, const Target &target);

} // namespace snug
