//===- MicroKernel.h - The register-blocked product and the transpose that feeds it -===//
//
// Operands are addressed through small tables of offsets, so one kernel reads
// packed panels, strided arrays and a convolution's windows alike:
//
//   out[outRows[i] + j] = in[inRows[i] + j] + sign * sum over terms t of a[aRows[i] + t.a] * b[t.b + j]
//
// Terms are summed in order, with one rounding each, so the
// result does not depend on the instruction set or on the shape of the tiles.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Simd.h"

namespace snug::cpu {

/// The widest register tile has this many vectors in each of its rows.
constexpr int kPanelVectors = kVectorRegisters / 8;
template <typename T> constexpr int kPanelColumns = kPanelVectors * kLanes<T>;
/// The height of that tile.
constexpr int kPanelRows = 6;

/// Terms of the sum that are evenly spaced in both factors, and where the first of them lies.
struct TermRun {
  int64_t a, b, count;
};

/// Equal runs of memory that will be read soon. Some is fetched before each tile, and arrives while that works.
struct Lookahead {
  const char *run = nullptr;
  int64_t runBytes = 0, stride = 0, runs = 0, bytesPerTile = 0, fetched = 0;

  SNUG_INLINE void advance() {
    constexpr int kLine = 64, kSecondLevel = 2;
    SNUG_PLAIN_LOOP
    for (int64_t due = bytesPerTile; due > 0 && runs > 0;) {
      int64_t bytes = min(due, runBytes - fetched);
      SNUG_PLAIN_LOOP
      for (const char *line = __builtin_align_down(run + fetched, kLine); line < run + fetched + bytes; line += kLine)
        __builtin_prefetch(line, /*write=*/0, kSecondLevel);
      due -= bytes;
      if ((fetched += bytes) < runBytes)
        return;
      fetched = 0;
      run += stride;
      --runs;
    }
  }
};

/// Where a block of sums goes, and what to fetch meanwhile.
template <typename T> struct Destination {
  /// If null, the sum is stored as it is.
  const T *in;
  const int64_t *inRows;
  T *out;
  const int64_t *outRows;
  Lookahead nextA = {}, nextB = {};
};

template <typename T> struct Product : Destination<T> {
  int64_t rows, columns;
  const TermRun *terms, *termsEnd;
  /// From one term of a run to the next.
  int64_t aStep, bStep;
  const T *a;
  const int64_t *aRows;
  /// Whole vectors are read. Each panel of `kPanelColumns` starts `panelStride` after the one before.
  const T *b;
  int64_t panelStride;
  T sign;
  /// If not null, each sum goes on from here and not from 0.
  const T *start = nullptr;
  const int64_t *startRows = nullptr;
};

template <typename T> void multiply(Product<T> &product);

/// to[i * toStride + j] = from[fromRows[i] + j], for at most one panel of columns j. If `to` is aligned, writes zeros
/// up to a whole vector.
template <typename T>
void copyRows(T *to, int64_t toStride, const T *from, const int64_t *fromRows, int64_t rows, int64_t columns);
/// to[j * toStride + i] = from[fromRows[i] + j], for at most one vector of rows i. Writes zeros up to a whole vector.
template <typename T>
void transposeIn(T *to, int64_t toStride, const T *from, const int64_t *fromRows, int64_t rows, int64_t columns);
/// The same for integers, whose bits are only moved.
inline void transposeIn(uint32_t *to, int64_t toStride, const uint32_t *from, const int64_t *fromRows, int64_t rows,
                        int64_t columns) {
  transposeIn(reinterpret_cast<float *>(to), toStride, reinterpret_cast<const float *>(from), fromRows, rows, columns);
}
/// The reverse: to[toRows[i] + j] = from[j * fromStride + i].
template <typename T>
void transposeOut(T *to, const int64_t *toRows, const T *from, int64_t fromStride, int64_t rows, int64_t columns);

SNUG_INLINE void fillOffsets(int64_t *offsets, int64_t count, int64_t first, int64_t stride) {
  SNUG_PLAIN_LOOP
  for (int64_t i = 0; i < count; ++i)
    offsets[i] = first + i * stride;
}

} // namespace snug::cpu
