//===- SlabReader.cpp - Brings a factor into shared memory, slab by slab --===//

#include "SlabReader.h"

#include "snug/Support/Arithmetic.h"

#include <fmt/format.h>

#include <numeric>

namespace snug {

namespace {

/// Narrow elements stay as they were loaded, since taking them apart would wait for the load.
IrValues packed(llvm::IRBuilder<> &b, ArrayRef<Ir> run) {
  llvm::Type *type = run[0]->getType();
  if (run.size() == 1 || !(type->isIntegerTy(8) || type->isIntegerTy(16)))
    return IrValues(run);
  Ir all = llvm::PoisonValue::get(llvm::FixedVectorType::get(type, run.size()));
  for (auto [lane, value] : llvm::enumerate(run))
    all = b.CreateInsertElement(all, value, lane);
  return {all};
}

IrValues unpacked(llvm::IRBuilder<> &b, ArrayRef<Ir> values) {
  IrValues run;
  for (int lane = 0; lane < lanesOf(values[0]); ++lane)
    run.push_back(b.CreateExtractElement(values[0], lane));
  return run.empty() ? IrValues(values) : run;
}

} // namespace

SlabReader::SlabReader(PassBuilder &p, const FactorTile &tile, const Points &origin, int buffers, int64_t paddedTerms)
    : tile(tile), convert(std::identity()), p(p), origin(origin), lines(pointsOf(origin.axes, tile.axes)),
      terms(pointsOf(origin.axes, tile.terms)), paddedTerms(paddedTerms), runs(tile.size * tile.depth / tile.lanes),
      slabs(p.takeShared(origin.exprs[tile.value].type, buffers * tile.elements())) {
  for (ExprId id : neededBy(origin.exprs, tile.value))
    if (origin.exprs[id].kind == ExprKind::Load)
      loads.push_back(id);
}

int SlabReader::turns() const { return int(ceilDiv(runs, p.pass.block)); }

SlabReader::Position SlabReader::positionOf(Index turn, Place place) const {
  int inRow = (tile.readsAlongDepth ? tile.depth : tile.size) / tile.lanes, threads = p.pass.block;
  Index run = turn * threads + p.thread, minor, major;
  Ir exists = p.isBelow(run, runs, int64_t(turns()) * threads);
  if (runs % threads == 0 && threads % inRow == 0) {
    // A thread then keeps to one place in a row, and its turns differ by constants.
    minor = p.thread % inRow * tile.lanes;
    major = p.thread / inRow + turn * (threads / inRow);
  } else {
    run = run.atMost(runs - 1);
    minor = run % inRow * tile.lanes;
    major = run / inRow;
  }
  Index line = tile.readsAlongDepth ? major : minor, term = tile.readsAlongDepth ? minor : major;
  return {line, term, exists,
          p.both(p.isBelow(place.line + line, lines, roundUp(lines, tile.size)),
                 p.isBelow(place.term + term, terms, paddedTerms))};
}

/// Past the edge of the factor, these are the last points inside it.
Points SlabReader::pointsAt(Position position, Place place) const {
  Index line = place.line + position.line, term = place.term + position.term;
  Points points = origin;
  points.moveTo(tile.axes,
                lines % tile.size == 0 ? line : line.atMost(lines - (tile.readsAlongDepth ? 1 : tile.lanes)));
  points.moveTo(tile.terms, terms == paddedTerms ? term : term.atMost(terms - (tile.readsAlongDepth ? tile.lanes : 1)));
  points.spread(tile.laneAxis(), tile.lanes);
  return points;
}

Index SlabReader::offsetOf(Position position) const {
  return tile.depthIsMinor ? position.line * tile.pitch + position.term : position.term * tile.pitch + position.line;
}

void SlabReader::copy(Index turn, Place place) {
  llvm::IRBuilder<> &b = p.ir();
  Position position = positionOf(turn, place);
  Points points = pointsAt(position, place);
  CopiedLoad copied = *asCopiedLoad(origin.exprs, tile.value);
  const Expr &load = origin.exprs[copied.load];
  const Memory &slot = p.slots[load.value];
  Ir element = points.value(load.operands[0]), isRead = position.isInside;
  if (copied.condition != kNoExpr)
    isRead = p.both(isRead, points.value(copied.condition));
  if (load.guarded) {
    isRead = p.both(isRead, b.CreateICmpULT(element, b.getInt64(slot.elements)));
    element = b.CreateSelect(isRead, element, b.getInt64(0));
  }
  int64_t bytes = tile.lanes * byteWidth(slot.type);
  p.when(position.exists, [&] {
    // What it does not read it fills with zeros. Only the widest copy can pass by the L1 cache.
    p.assembly(
        fmt::format("cp.async.{}.shared.global [$0], [$1], {}, $2;", bytes == kGpuVectorBytes ? "cg" : "ca", bytes), {},
        {b.CreatePtrToInt(p.addressOf(slab(place.buffer), offsetOf(position)), b.getInt32Ty()),
         p.addressOf(slot, element), b.CreateSelect(isRead, b.getInt32(bytes), b.getInt32(0))});
  });
}

void SlabReader::store(Position position, Points &points, Index buffer) {
  IrValues run;
  for (int lane = 0; lane < tile.lanes; ++lane)
    run.push_back(
        convert(p.ir().CreateSelect(position.isInside, points.value(tile.value, lane), p.constant(slabs.type, 0))));
  p.when(position.exists, [&] {
    if (tile.readsAlongDepth == tile.depthIsMinor)
      return p.storeRun(slab(buffer), offsetOf(position), run);
    for (auto [lane, value] : llvm::enumerate(run))
      p.store(slab(buffer), offsetOf(position) + int64_t(lane) * tile.pitch, value);
  });
}

IrValues SlabReader::start(Place place) {
  IrValues held;
  counts.clear();
  if (tile.transfer == Transfer::Direct) {
    // The loads of a few turns are in flight together.
    int batch = std::gcd(turns(), 4);
    p.loop(turns() / batch, [&](Index trip) {
      SmallVector<std::pair<Position, Points>, 4> loaded;
      for (int turn = 0; turn < batch; ++turn) {
        Position position = positionOf(trip * batch + turn, place);
        loaded.emplace_back(position, pointsAt(position, place)).second.evaluate(tile.value);
      }
      for (auto &[position, points] : loaded)
        store(position, points, place.buffer);
    });
    return held;
  }
  for (int64_t turn = 0; turn < turns(); ++turn) {
    if (tile.transfer == Transfer::Async) {
      copy(p.index(turn), place);
      continue;
    }
    Points points = pointsAt(positionOf(p.index(turn), place), place);
    for (ExprId load : loads) {
      IrValues values = packed(p.ir(), points.evaluate(load));
      llvm::append_range(held, values);
      counts.push_back(values.size());
    }
  }
  return held;
}

void SlabReader::finish(Place place, ArrayRef<Ir> &held) {
  const size_t *count = counts.data();
  for (int64_t turn = 0; turn < turns() && tile.transfer == Transfer::Held; ++turn) {
    Position position = positionOf(p.index(turn), place);
    Points points = pointsAt(position, place);
    for (ExprId load : loads) {
      points.assume(load, unpacked(p.ir(), held.take_front(*count)));
      held = held.drop_front(*count++);
    }
    store(position, points, place.buffer);
  }
}

void commitCopies(PassBuilder &p) { p.assembly("cp.async.commit_group;", {}, {}); }

void waitForCopies(PassBuilder &p, int pending) { p.assembly(fmt::format("cp.async.wait_group {};", pending), {}, {}); }

} // namespace snug
