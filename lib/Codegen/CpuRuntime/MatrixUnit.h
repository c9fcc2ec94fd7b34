//===- MatrixUnit.h - One description of a micro-kernel, for every matrix unit -===//
//
// A unit's instruction multiplies a fragment of A by one of B, and adds to a
// fragment of sums. It takes terms in words of 32 bits. A `Unit` states:
//
//   kRows, kColumns, kWords     the sizes of its fragments
//   kMostDown, kMostAcross      how many lie along the sides of a tile
//   kMostSums                   how many fragments of sums its registers hold
//   kWordsPerFetch              how often it stops to prefetch
//   Registers<Down, Across>     sums that start at 0, with `loadA`, `loadB`, `multiplyAdd` and `store`
//
// Instructions beyond a family's own are written in assembly, so the compiler uses them nowhere else.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "MicroKernel.h"

namespace snug::cpu {

/// A strip of A's rows by a panel of B's columns. Both are read, and `out` is written, in whole fragments.
struct Tile {
  /// Word w of row i is `a[i * aStride + w]`, and of column j, `b[w * bStride + j]`.
  const uint32_t *a, *b;
  void *out;
  int64_t aStride, bStride, outStride;
  int64_t rows, columns, words;
  /// Both advance once for each `MatrixUnit::wordsPerFetch` words, or are null.
  Lookahead *nextA, *nextB;
};

struct MatrixUnit {
  static constexpr int64_t kMostRows = 32, kMostColumns = 64;

  /// Of the largest tile.
  int64_t stripRows, panelColumns;
  int64_t wordsPerFetch;
  void (*multiply)(const Tile &);
  /// A thread calls these, if there are any, around its use of the unit.
  void (*acquire)(), (*release)();
};

#define SNUG_INLINE_LAMBDA __attribute__((always_inline))

/// A loop whose counter is a template's argument, as the number of a tile register must be.
template <int Count, typename Body> SNUG_INLINE void forEachIndex(Body body) {
  [&]<int... I>(Indices<int, I...>) SNUG_INLINE_LAMBDA { (body.template operator()<I>(), ...); }(IndicesBelow<Count>());
}

template <typename Unit, int Down, int Across> SNUG_INLINE void multiplyFragments(const Tile &tile, int64_t row) {
  typename Unit::template Registers<Down, Across> registers;
  const int64_t aStride = tile.aStride, bStride = tile.bStride, outStride = tile.outStride;
  const uint32_t *a = tile.a + row * aStride, *b = tile.b;
  SNUG_PLAIN_LOOP
  for (int64_t left = tile.words; left > 0; left -= Unit::kWordsPerFetch) {
    if (row == 0 && tile.nextA) {
      tile.nextA->advance();
      tile.nextB->advance();
    }
    int64_t words = min(left, Unit::kWordsPerFetch);
    SNUG_PLAIN_LOOP
    do {
      forEachIndex<Down>([&]<int I>() SNUG_INLINE_LAMBDA {
        registers.template loadA<I>(a + I * Unit::kRows * aStride, aStride);
        forEachIndex<Across>([&]<int J>() SNUG_INLINE_LAMBDA {
          if constexpr (I == 0)
            registers.template loadB<J>(b + J * Unit::kColumns, bStride);
          registers.template multiplyAdd<I, J>();
        });
      });
      a += Unit::kWords;
      b += Unit::kWords * bStride;
    } while ((words -= Unit::kWords) > 0);
  }
  uint32_t *out = static_cast<uint32_t *>(tile.out) + row * outStride;
  forEachIndex<Down>([&]<int I>() SNUG_INLINE_LAMBDA {
    forEachIndex<Across>([&]<int J>() SNUG_INLINE_LAMBDA {
      registers.template store<I, J>(out + I * Unit::kRows * outStride + J * Unit::kColumns, outStride);
    });
  });
}

/// A narrow tile takes the whole strip at once, to keep enough sums in flight. A wide one takes it in halves.
template <typename Unit, int Across = Unit::kMostAcross> void multiplyTile(const Tile &tile) {
  if constexpr (Across > 1)
    if (tile.columns <= (Across - 1) * Unit::kColumns)
      return multiplyTile<Unit, Across - 1>(tile);
  constexpr int kDown = Unit::kMostDown * Across <= Unit::kMostSums ? Unit::kMostDown : Unit::kMostDown / 2;
  SNUG_PLAIN_LOOP
  for (int64_t row = 0; row < tile.rows; row += kDown * Unit::kRows)
    multiplyFragments<Unit, kDown, Across>(tile, row);
}

template <typename Unit> constexpr MatrixUnit describe(void (*acquire)() = nullptr, void (*release)() = nullptr) {
  constexpr int64_t kRows = Unit::kMostDown * Unit::kRows, kColumns = Unit::kMostAcross * Unit::kColumns;
  static_assert(kRows <= MatrixUnit::kMostRows && MatrixUnit::kMostColumns % kColumns == 0);
  return {kRows, kColumns, Unit::kWordsPerFetch, multiplyTile<Unit>, acquire, release};
}

} // namespace snug::cpu
