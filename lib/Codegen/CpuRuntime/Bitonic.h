//===- Bitonic.h - Sorts unsigned integers with vector minima and maxima --===//
//
// A bitonic network in which every exchange puts the smaller value first, so an
// array behaves as if it were padded with infinities to a power of two. It has
// no branch that depends on the data. It works depth first: in registers, then
// in each level of cache.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Tasks.h"

namespace snug::cpu {

/// With `EachLane`, every lane holds a sequence of its own, which needs no shuffles.
template <typename T, bool EachLane = false> class Bitonic {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  /// The lanes that belong to one sequence.
  static constexpr int kRun = EachLane ? 1 : kStep;
  /// Vectors that are sorted in registers.
  static constexpr int kHeld = EachLane ? kVectorRegisters / 2 : 8;

public:
  /// The caller pads the last vector with the largest value.
  static void sort(T *values, int64_t vectors) {
    if (vectors <= kHeld)
      return inRegisters<true>(values, vectors);
    int64_t half = lowerHalf(vectors);
    T *middle = values + half * kStep;
    sort(values, half);
    sort(middle, vectors - half);
    exchangeOutward(middle, 0, vectors - half);
    merge(values, half);
    merge(middle, vectors - half);
  }

  /// The same network on all of a launch's threads. Its widest stages go breadth first, each pass a job of its own.
  static void sortTogether(SnugLaunch *launch, T *values, int64_t vectors) {
    constexpr int64_t kBlocksPerThread = 4, kLeastBlock = 64;
    if (launch->threads == 1 || vectors <= 2 * kLeastBlock)
      return sort(values, vectors);
    const int64_t block = lowerHalf(max(2 * kLeastBlock, 2 * vectors / (kBlocksPerThread * launch->threads)));
    auto forBlocks = [&](auto visit) {
      forRanges(launch, ceilDiv(vectors, block), [&](int64_t begin, int64_t end, int64_t) {
        for (int64_t first = begin * block; first < end * block; first += block)
          visit(first, min(block, vectors - first));
      });
    };
    // A pass is a task for each block in the upper half of a pair of runs.
    auto exchangeRuns = [&](int64_t run, bool isMirrored) {
      forRanges(launch, vectors / (2 * run) * (run / block) + ceilDiv(max(0, vectors % (2 * run) - run), block),
                [&](int64_t begin, int64_t end, int64_t) {
                  for (int64_t done = begin * block; done < end * block; done += block) {
                    int64_t middle = done / run * 2 * run + run, inside = done % run;
                    int64_t count = min(block, vectors - middle - inside);
                    if (isMirrored)
                      exchangeOutward(values + middle * kStep, inside, count);
                    else
                      exchangeAcross(values + (middle - run + inside) * kStep, run, count);
                  }
                });
    };
    forBlocks([&](int64_t first, int64_t count) { sort(values + first * kStep, count); });
    for (int64_t sorted = block; sorted < vectors; sorted *= 2) {
      for (int64_t run = sorted; run >= block; run /= 2)
        exchangeRuns(run, run == sorted);
      forBlocks([&](int64_t first, int64_t count) { merge(values + first * kStep, count); });
    }
  }

private:
  /// The largest power of two below `count`.
  static constexpr int64_t lowerHalf(int64_t count) { return int64_t(1) << (63 - __builtin_clzll(count - 1)); }

  /// Sorts a bitonic sequence.
  static void merge(T *values, int64_t vectors) {
    if (vectors <= kHeld)
      return inRegisters<false>(values, vectors);
    int64_t half = lowerHalf(vectors);
    exchangeAcross(values, half, vectors - half);
    merge(values, half);
    merge(values + half * kStep, vectors - half);
  }

  /// Orders `count` vectors, from `first` past the middle, with their mirror images before it.
  SNUG_INLINE static void exchangeOutward(T *middle, int64_t first, int64_t count) {
    SNUG_PLAIN_LOOP
    for (T *low = middle - (first + 1) * kStep, *high = middle + first * kStep; count-- > 0;
         low -= kStep, high += kStep) {
      V x = load(low), y = load(high);
      exchangeMirrored(x, y);
      store(low, x);
      store(high, y);
    }
  }

  /// Orders `count` vectors with those that lie `distance` later.
  SNUG_INLINE static void exchangeAcross(T *low, int64_t distance, int64_t count) {
    SNUG_PLAIN_LOOP
    for (T *high = low + distance * kStep; count-- > 0; low += kStep, high += kStep) {
      V x = load(low), y = load(high);
      exchange(x, y);
      store(low, x);
      store(high, y);
    }
  }

  template <bool Unsorted, int Count = kHeld> SNUG_INLINE static void inRegisters(T *values, int64_t vectors) {
    if constexpr (Count > 1)
      if (vectors < Count)
        return inRegisters<Unsorted, Count - 1>(values, vectors);
    V held[Count];
    SNUG_UNROLL
    for (int i = 0; i < Count; ++i)
      held[i] = load(values + i * kStep);
    if constexpr (Unsorted)
      sortHeld<Count>(held);
    else
      mergeHeld<Count>(held);
    SNUG_UNROLL
    for (int i = 0; i < Count; ++i)
      store(values + i * kStep, held[i]);
  }

  template <int Count> SNUG_INLINE static void sortHeld(V *held) {
    if constexpr (Count == 1) {
      held[0] = sortLanes<kRun>(held[0]);
    } else {
      constexpr int kHalf = lowerHalf(Count);
      sortHeld<kHalf>(held);
      sortHeld<Count - kHalf>(held + kHalf);
      SNUG_UNROLL
      for (int i = 0; i < Count - kHalf; ++i)
        exchangeMirrored(held[kHalf - 1 - i], held[kHalf + i]);
      mergeHeld<kHalf>(held);
      mergeHeld<Count - kHalf>(held + kHalf);
    }
  }

  template <int Count> SNUG_INLINE static void mergeHeld(V *held) {
    if constexpr (Count == 1) {
      held[0] = mergeLanes<kRun>(held[0]);
    } else {
      constexpr int kHalf = lowerHalf(Count);
      SNUG_UNROLL
      for (int i = 0; i < Count - kHalf; ++i)
        exchange(held[i], held[kHalf + i]);
      mergeHeld<kHalf>(held);
      mergeHeld<Count - kHalf>(held + kHalf);
    }
  }

  /// These work on each run of `Size` lanes.
  template <int Size> SNUG_INLINE static V sortLanes(V x) {
    if constexpr (Size == 1)
      return x;
    else
      return mergeLanes<Size / 2>(exchangeLanes<Size - 1>(sortLanes<Size / 2>(x), IndicesBelow<kStep>()));
  }
  template <int Size> SNUG_INLINE static V mergeLanes(V x) {
    if constexpr (Size == 1)
      return x;
    else
      return mergeLanes<Size / 2>(exchangeLanes<Size / 2>(x, IndicesBelow<kStep>()));
  }

  /// Orders each lane with the one whose number differs in the bits of `Flip`.
  template <int Flip, int... I> SNUG_INLINE static V exchangeLanes(V x, Indices<int, I...>) {
    V y = __builtin_shufflevector(x, x, (I ^ Flip)...);
    exchange(x, y);
    return __builtin_shufflevector(x, y, (I < (I ^ Flip) ? I : kStep + I)...);
  }

  template <int... I> SNUG_INLINE static V reversed(V x, Indices<int, I...>) {
    return __builtin_shufflevector(x, x, (I ^ (kRun - 1))...);
  }
  SNUG_INLINE static void exchangeMirrored(V &low, V &high) {
    high = reversed(high, IndicesBelow<kStep>());
    exchange(low, high);
    high = reversed(high, IndicesBelow<kStep>());
  }
  SNUG_INLINE static void exchange(V &low, V &high) {
    V least = __builtin_elementwise_min(low, high);
    high = __builtin_elementwise_max(low, high);
    low = least;
  }
};

} // namespace snug::cpu
