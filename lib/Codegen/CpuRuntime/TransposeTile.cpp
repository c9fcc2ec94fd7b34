//===- TransposeTile.cpp - Copies a strided tile to the stack, transposed -===//
//
// Element (row, column) of the tile is `source[column * stride + row]`. Unless `lead`
// is 0, the tile that lies so many elements further is prefetched.
//
//===----------------------------------------------------------------------===//

#include <stdint.h>

namespace {

constexpr int kLineBytes = 64;

template <int... Lane> struct LaneList {};

/// Interleaves the halves of `a` and `b` that start at lane `From`.
template <int From, typename Row, int... Lane> Row zip(Row a, Row b, LaneList<Lane...>) {
  return __builtin_shufflevector(a, b, (From + Lane / 2 + Lane % 2 * int(sizeof...(Lane)))...);
}

template <typename T, int... Lane>
void transposeSquare(T *tile, int64_t pitch, const T *source, int64_t stride, LaneList<Lane...> lanes) {
  constexpr int kSide = sizeof...(Lane);
  using Row [[gnu::vector_size(kSide * sizeof(T))]] = T;
  Row rows[kSide], zipped[kSide];
  (__builtin_memcpy(&rows[Lane], source + Lane * stride, sizeof(Row)), ...);
  // Each round rotates the bits of (row, lane) by one place.
#pragma unroll
  for (int round = 1; round < kSide; round *= 2) {
    ((zipped[Lane] = zip<Lane % 2 * kSide / 2>(rows[Lane / 2], rows[Lane / 2 + kSide / 2], lanes)), ...);
    ((rows[Lane] = zipped[Lane]), ...);
  }
  (__builtin_memcpy(tile + Lane * pitch, &rows[Lane], sizeof(Row)), ...);
}

template <typename T, int... Lane>
void transposeTile(T *tile, int64_t pitch, const T *source, int64_t stride, int64_t rows, int64_t columns, int64_t lead,
                   LaneList<Lane...> lanes) {
  constexpr int64_t kSide = sizeof...(Lane);
  if (rows < kSide || columns < kSide) {
    for (int64_t column = 0; column < columns; ++column)
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t row = 0; row < rows; ++row)
        tile[row * pitch + column] = source[column * stride + row];
    return;
  }
  // The last square of each side moves back to overlap the one before.
  for (int64_t c = 0; c < columns; c += kSide)
    for (int64_t r = 0; r < rows; r += kSide) {
      const int64_t column = c + kSide < columns ? c : columns - kSide, row = r + kSide < rows ? r : rows - kSide;
      if (constexpr int kSecondLevel = 2; lead && r * sizeof(T) % kLineBytes == 0)
        (__builtin_prefetch(source + lead + (column + Lane) * stride + r, /*write=*/0, kSecondLevel), ...);
      transposeSquare(tile + row * pitch + column, pitch, source + column * stride + row, stride, lanes);
    }
}

using Four = LaneList<0, 1, 2, 3>;
using Eight = LaneList<0, 1, 2, 3, 4, 5, 6, 7>;
#ifdef __AVX512F__
using WordLanes = LaneList<0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15>;
using DoubleWordLanes = Eight;
#else
using WordLanes = Four;
using DoubleWordLanes = Four;
#endif

} // namespace

#define DEFINE_TRANSPOSE(bits, Lanes)                                                                                  \
  extern "C" void snug_transpose_tile##bits(uint##bits##_t *tile, int64_t pitch, const uint##bits##_t *source,         \
                                            int64_t stride, int64_t rows, int64_t columns, int64_t lead) {             \
    transposeTile(tile, pitch, source, stride, rows, columns, lead, Lanes());                                          \
  }

DEFINE_TRANSPOSE(8, Eight)
DEFINE_TRANSPOSE(16, Eight)
DEFINE_TRANSPOSE(32, WordLanes)
DEFINE_TRANSPOSE(64, DoubleWordLanes)
