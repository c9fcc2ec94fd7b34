//===- SlabReader.h - Brings a factor into shared memory, slab by slab ----===//
//
// A slab is started, other work is done, and it is finished. Where a slab reaches
// past the factor's lines or terms it holds zeros.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Points.h"

namespace snug {

class SlabReader {
public:
  /// Takes shared memory for `buffers` slabs. `origin` has the other axes set, and slabs cover `paddedTerms` in all.
  SlabReader(PassBuilder &p, const FactorTile &tile, const Points &origin, int buffers, int64_t paddedTerms);

  struct Place {
    Index line, term, buffer;
  };

  Memory slab(Index buffer) const { return {p.addressOf(slabs, buffer * tile.elements()), slabs.type}; }

  /// Returns what `finish` needs. Only a `Held` slab leaves shared memory alone.
  IrValues start(Place place);
  /// Takes its own values from the front of `held`. An `Async` slab also needs `waitForCopies`.
  void finish(Place place, ArrayRef<Ir> &held);

  const FactorTile &tile;
  /// Is applied to each element of a slab that is not `Async`.
  std::function<Ir(Ir)> convert;

private:
  /// Of one run, within the slab.
  struct Position {
    Index line, term;
    /// The thread has a run in this turn, and it lies within the factor.
    Ir exists, isInside;
  };

  int turns() const;
  Position positionOf(Index turn, Place place) const;
  Points pointsAt(Position position, Place place) const;
  Index offsetOf(Position position) const;
  void copy(Index turn, Place place);
  void store(Position position, Points &points, Index buffer);

  PassBuilder &p;
  const Points &origin;
  int64_t lines, terms, paddedTerms;
  int runs;
  Memory slabs;
  SmallVector<ExprId, 2> loads;
  /// How many values each load gave in the last `start`.
  SmallVector<size_t, 8> counts;
};

/// Ends a group of the thread's asynchronous copies.
void commitCopies(PassBuilder &p);
/// Waits for all groups but the newest `pending`.
void waitForCopies(PassBuilder &p, int pending);

} // namespace snug
