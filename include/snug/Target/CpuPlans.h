//===- CpuPlans.h - How the CPU runtime carries out each library kernel ---===//
//
// The compiler fills in a plan and embeds its bytes; the precompiled runtime
// follows it. Both work out the workspace from the same functions here. Plans
// suit every instruction set, hold only 64-bit integers, and this header needs
// no system header.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdint.h>

namespace snug::cpu {

/// The widest vector of any instruction set, and the widest row of a register tile.
constexpr int64_t kLineBytes = 64, kPanelBytes = 4 * kLineBytes;

/// This many lines or matrices use half of the lanes of a vector, or more.
constexpr int64_t kFewestInLanes = 8;

constexpr int64_t wholeLines(int64_t bytes) { return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes; }

/// Several axes counted as one, in row-major order, and how far each moves in memory.
struct Walk {
  static constexpr int kMostAxes = 6;
  int64_t rank = 0;
  int64_t extents[kMostAxes] = {}, strides[kMostAxes] = {};

  constexpr bool isContiguous() const { return rank == 1 && strides[0] == 1; }
  constexpr int64_t lastExtent() const { return extents[rank - 1]; }
  constexpr int64_t lastStride() const { return strides[rank - 1]; }
};

/// Where the elements of a stack of matrices lie.
struct MatrixLayout {
  Walk batch, rows, columns;
};

/// How the micro-kernel gets a factor of a product.
enum class Feed : int64_t {
  InPlace,           ///< It reads the array where it lies.
  Streamed,          ///< The same, for B: a few rows at a time, each from end to end.
  Copied,            ///< The runtime copies blocks as they lie: A's by columns, B's by rows.
  Transposed,        ///< The runtime transposes blocks: A's or B's columns are contiguous.
  Computed,          ///< Generated code evaluates blocks, along rows.
  ComputedByColumns, ///< The same, along columns.
};

/// What the factors of a product are held as while they are multiplied. All but the first are packed for a matrix unit,
/// with the neighbouring terms of a sum sharing a word of 32 bits.
enum class Terms : int64_t { OfSums, BF16, F16, Bytes, Shorts, Words };

/// The elements that are fetched from memory while the block before them is multiplied.
struct Prefetch {
  /// 0 for none.
  int64_t elementBytes = 0;
  MatrixLayout layout;
};

/// C[rows, columns] = A[rows, depth] B[depth, columns], with vectors along the columns.
struct ContractionPlan {
  /// Rows that are fed and finished together: a multiple of every register tile's height.
  static constexpr int64_t kRowGroup = 48;
  /// The most terms, or words of them, that are summed in a register before they join the rest.
  static constexpr int64_t kMostDepth = 384, kMostWords = 512;
  /// Few enough for the hardware to prefetch each.
  static constexpr int64_t kStreamedRows = 32;

  /// Packed terms are staged this many lines, or words, at a time, and at most this many bytes of words across.
  static constexpr int64_t kStaged = 16, kWidestStage = 1024;

  /// Of a sum.
  int64_t elementBytes = 0;
  Terms terms = Terms::OfSums;
  /// Whether A's bytes are fed with their top bit flipped, because the unit takes them with the other signedness.
  int64_t flipsA = 0;
  /// Whether A's rows lie as packed ones would, so that whole strips of them need no copy.
  int64_t aIsPacked = 0;
  int64_t batch = 1, rows = 1, columns = 1, depth = 1;
  /// One task works on one block of C. Each block but the last has whole vectors.
  int64_t rowBlock = 0, columnBlock = 0, depthBlock = 0;
  /// How much of B's depth is held at once: some whole blocks, or all of it.
  int64_t depthSpan = 0;
  /// The terms come in runs of this many, which are evenly spaced in each factor that is read in place.
  int64_t depthRun = 0;
  /// Above 1, the depth is shared among this many tasks, whose sums are added afterwards.
  int64_t depthParts = 1;
  Feed aFeed = Feed::InPlace, bFeed = Feed::InPlace;
  /// Whether unfinished sums may be kept in C, and whether finished ones are simply stored there.
  int64_t parksInResult = 0, storesDirectly = 0;
  /// Whether sums are transposed to be finished, since the result lies along the rows.
  int64_t finishesByColumns = 0;
  Prefetch nextA, nextB;
  MatrixLayout a, b, c;

  constexpr bool isPacked() const { return terms != Terms::OfSums; }
  constexpr int64_t termBytes() const {
    return terms == Terms::Bytes ? 1 : terms == Terms::OfSums || terms == Terms::Words ? elementBytes : 2;
  }
  constexpr int64_t groupRows() const { return rows < kRowGroup ? rows : kRowGroup; }
  constexpr int64_t blocksInSpan() const { return (depthSpan + depthBlock - 1) / depthBlock; }
  constexpr int64_t blockRowBytes() const { return wholeLines(columnBlock * elementBytes); }
  constexpr int64_t depthBytes() const { return wholeLines(depthBlock * termBytes()); }
  constexpr bool parksInWorkspace() const { return depth > depthSpan && !parksInResult && depthParts == 1; }

  constexpr bool packsAByColumns() const { return aFeed == Feed::Copied || aFeed == Feed::ComputedByColumns; }
  constexpr bool readsBInPlace() const { return bFeed == Feed::InPlace || bFeed == Feed::Streamed; }

  /// Says which part of B a worker holds.
  constexpr int64_t tagBytes() const { return readsBInPlace() ? 0 : kLineBytes; }
  constexpr int64_t packedABytes() const {
    if (isPacked())
      return kRowGroup * depthBytes();
    if (aFeed == Feed::InPlace)
      return 0;
    return packsAByColumns() ? depthBlock * wholeLines(groupRows() * elementBytes) : groupRows() * depthBytes();
  }
  constexpr int64_t packedBBytes() const {
    int64_t row = blockRowBytes(), panels = (row + kPanelBytes - 1) / kPanelBytes;
    int64_t words = isPacked() ? blocksInSpan() * depthBytes() / elementBytes : depthSpan;
    // A unit's panels are all as wide as the first, which may be half of the widest.
    bool isOnePanel = isPacked() ? row <= kPanelBytes / 2 : panels == 1;
    return readsBInPlace() ? 0 : words * (isOnePanel ? row : panels * kPanelBytes);
  }
  /// What is noted about each block of packed terms of B.
  constexpr int64_t surveyBytes() const { return isPacked() ? blocksInSpan() * blockRowBytes() : 0; }
  /// For a part of a factor on its way to being transposed or interleaved, or for the sums of streamed rows.
  constexpr int64_t stagingBytes() const {
    if (isPacked())
      return kStaged * (depthBytes() > kWidestStage ? depthBytes() : kWidestStage);
    if (bFeed == Feed::Streamed)
      return groupRows() * blockRowBytes();
    return bFeed == Feed::ComputedByColumns ? kLineBytes / elementBytes * depthBytes() : 0;
  }
  constexpr int64_t sumBytes() const {
    return blockRowBytes() * (parksInWorkspace() ? rowBlock : storesDirectly || depthParts > 1 ? 0 : groupRows());
  }
  constexpr int64_t workerBytes() const {
    return tagBytes() + packedABytes() + packedBBytes() + surveyBytes() + stagingBytes() + sumBytes();
  }
  /// One copy of C for each part of the depth.
  constexpr int64_t sharedBytes() const { return depthParts > 1 ? depthParts * rows * blockRowBytes() : 0; }
};

struct SortPlan {
  /// Keys that are made in one go.
  static constexpr int64_t kChunk = 1024;
  /// Their keys and places fit in registers.
  static constexpr int64_t kMostKeptInLanes = 8;
  /// From this length on, a pass over a line is worth a job of the pool.
  static constexpr int64_t kShortestShared = 64 * kChunk;

  int64_t outer = 1, length = 1, inner = 1, keep = 1;
  int64_t operands = 1;
  /// The 32-bit words in an element's keys; 0 if there is only a comparator.
  int64_t words = 0;
  /// Whether the only operand has 32 bits, so that its keys may stand for it; and whether it is a float.
  int64_t keysMaySuffice = 0, isFloat = 0;
  /// Whether, if they do, lines are sorted a vector of them at a time.
  int64_t sortsInLanes = 0;
  /// Whether the first few of each line are selected so.
  int64_t selectsInLanes = 0;
  /// Whether all threads work on one line, in the first one's workspace.
  int64_t sharesLines = 0;
  /// For a top-k that discards as it goes, the elements that it holds at most; else 0.
  int64_t candidates = 0;
  /// Whether a line is held in its items alone. That takes keys of one word, and operands no wider.
  int64_t isCompact = 0;

  constexpr bool worksInLanes() const { return sortsInLanes || selectsInLanes; }
  /// Of one word of each key. There is always room for the final order, which has one word for each kept element.
  constexpr int64_t wordBytes() const {
    if (worksInLanes())
      return kLineBytes * length;
    if (isCompact)
      return 0;
    return wholeLines(4 * (candidates ? (keep > kChunk ? keep : kChunk) : length));
  }
  constexpr int64_t keyBytes() const { return wordBytes() * (words ? words : 1); }
  /// A word and a position each, and a vector to spare.
  constexpr int64_t itemBytes() const {
    if (selectsInLanes && length < 2 * keep)
      return 2 * kLineBytes * keep;
    return (worksInLanes() ? wordBytes() : wholeLines(8 * (candidates ? candidates : length))) + kLineBytes;
  }
  constexpr int64_t workerBytes() const { return keyBytes() + itemBytes(); }
  constexpr int64_t sharedBytes() const { return 0; }
};

struct FftPlan {
  /// The largest prime factor that gets a butterfly of its own, whose cost for each point grows with it.
  static constexpr int64_t kLargestRadix = 61;

  int64_t elementBytes = 0;
  int64_t outer = 1, length = 1, inner = 1;
  /// A line is transformed as a matrix of this shape. With one column, each lane of a vector works on a line of its
  /// own. If the matrix is larger than the line, the transform is done as a convolution.
  int64_t rows = 1, columns = 1;

  constexpr int64_t points() const { return rows * columns; }
  constexpr int64_t planeBytes(int64_t count) const { return wholeLines(count * elementBytes); }
  /// The roots of unity and the order of the results.
  constexpr int64_t tableBytes(int64_t count) const { return 2 * planeBytes(count) + wholeLines(4 * count); }
  constexpr int64_t groupBytes() const { return 2 * kLineBytes * rows; }
  /// The matrix between its two passes, in whole vectors of rows.
  constexpr int64_t middleBytes() const { return columns == 1 ? 0 : 2 * planeBytes(rows) * columns; }
  constexpr int64_t workerBytes() const {
    return groupBytes() + middleBytes() + (points() == length ? 0 : 2 * planeBytes(points()));
  }
  constexpr int64_t sharedBytes() const {
    int64_t convolution = points() == length ? 0 : 2 * planeBytes(length) + 2 * planeBytes(points());
    return tableBytes(rows) + tableBytes(columns) + convolution;
  }
};

/// For each of `lines` vectors b, solves M x = b with a triangular M of `size` rows. Also plans a Cholesky factor.
struct TriangularPlan {
  /// Unknowns that are solved for together; their panel stays in the L2 cache.
  static constexpr int64_t kBlock = 1024;

  int64_t batch = 1, size = 1, lines = 1;
  /// Whether M is the transpose of the array, and whether it is the rows of b and x that are the vectors.
  int64_t transposed = 0, linesAreRows = 0;
  int64_t lower = 1, unitDiagonal = 0;
  /// Whether each lane of a vector has a matrix of its own.
  int64_t worksInLanes = 0;

  /// A vector of larger matrices would crowd the cache, and more lines fill the lanes themselves.
  static constexpr bool suitsLanes(int64_t batch, int64_t size, int64_t lines) {
    return batch >= kFewestInLanes && size <= 32 && lines <= kFewestInLanes;
  }
  constexpr int64_t workerBytes() const {
    return worksInLanes ? kLineBytes * size * (size + lines) : kPanelBytes * (size > kBlock ? 2 * kBlock : size);
  }
  constexpr int64_t sharedBytes() const { return 0; }
};

struct LapackPlan {
  enum class Routine : int64_t { Getrf, Geqrf, Orgqr, Syevd, Gesdd, Gesvd, Geev, Gees, Gehrd, Sytrd, Geqp3, Ormqr };
  Routine routine = Routine::Getrf;
  /// Letters, as LAPACK spells them: 's', 'd', 'c' or 'z', and the routine's own option.
  int64_t prefix = 0, mode = 0;
  int64_t elementBytes = 0, realBytes = 0;
  int64_t batch = 1, rows = 0, columns = 0, reflectors = 0;
  /// The lengths of the work arrays: of elements, of reals for a complex routine, and of integers.
  int64_t work = 0, realWork = 0, integerWork = 0;

  /// The other matrices, such as singular vectors, and the number of lines.
  int64_t leftBytes = 0, rightBytes = 0, lines = 1;

  /// What follows the last array, for LAPACK to read past its end.
  int64_t roomBytes = 0;

  constexpr int64_t least() const { return rows < columns ? rows : columns; }
  constexpr int64_t matrixBytes() const { return rows * columns * elementBytes; }
  /// The room for any one vector of pivots, reflectors' scales or values.
  constexpr int64_t lineBytes() const {
    return wholeLines((routine == Routine::Geqp3   ? columns
                       : routine == Routine::Ormqr ? reflectors
                                                   : least()) *
                      (elementBytes < 8 ? 8 : elementBytes));
  }
  constexpr int64_t workerBytes() const { return 0; }
  /// LAPACK sees only this, so every array that it takes has a copy here. Its integers may have 8 bytes.
  constexpr int64_t sharedBytes() const {
    return wholeLines(matrixBytes()) + wholeLines(leftBytes) + wholeLines(rightBytes) + lines * lineBytes() +
           wholeLines(work * elementBytes) + wholeLines(realWork * realBytes) + wholeLines(8 * integerWork) +
           wholeLines(roomBytes);
  }
};

} // namespace snug::cpu
