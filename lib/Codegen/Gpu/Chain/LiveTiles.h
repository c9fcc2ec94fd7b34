//===- LiveTiles.h - Which tiles of a block's rows a mask leaves ----------===//
//
// Each thread bounds the masks over one tile, by interval arithmetic from the least
// and the greatest of what differs only along the rows or only along the columns.
// The answers are bits in shared memory, so the block knows its next tile early.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Points.h"

namespace snug {

class LiveTiles {
public:
  /// `origin` has the batch set. It ends with a barrier, unless there is nothing to skip.
  LiveTiles(PassBuilder &p, const ChainPass &chain, ArrayRef<ChainKernel::Skip> skips, const Points &origin,
            Index firstRow);

  /// The first from `tile` on, or else `count` or more. Unless `skips` is true, all are live.
  Index next(Index tile, Ir skips) const;

  const int64_t count;

private:
  PassBuilder &p;
  Memory table;
};

} // namespace snug
