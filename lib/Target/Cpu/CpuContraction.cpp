//===- CpuContraction.cpp - Chooses how a contraction is fed and blocked --===//
//
// The micro-kernel broadcasts elements of A and loads vectors of B. Either
// factor can be B; a rough count of cycles decides. A factor is read where it
// lies if that is fast, copied if it is a plain array, and else evaluated into
// blocks by generated code.
//
// The depth is cut by its length alone, so a tile of a product rounds as the
// whole would. The exception is a small result with a very long sum, unless it is pinned.
//
//===----------------------------------------------------------------------===//

#include "snug/Target/CpuLibrary.h"

#include "snug/Graph/Folds.h"
#include "snug/Kernel/ExprBuilder.h"
#include "snug/Support/Arithmetic.h"

#include <llvm/ADT/STLExtras.h>

#include <map>

namespace snug {
namespace {

using cpu::ContractionPlan;
using cpu::Feed;
using cpu::kLineBytes;
using cpu::kPanelBytes;

/// Long enough that adding a tile to C costs little, short enough that a group of A's rows stays in cache.
constexpr int64_t kUsualDepth = 256;
/// A block of B takes half of a 1 MiB L2 cache if every further block would mean another trip to memory for A.
constexpr int64_t kLargeBlockBytes = 512 * kKiB, kSmallBlockBytes = 64 * kKiB;
/// An array up to this size is likely to be in the L2 cache, however it is walked.
constexpr int64_t kCachedBytes = 256 * kKiB;
/// Copying a vector of B costs about as much as multiplying it by three rows, so this many make it a small part.
constexpr int64_t kRowsPerCopy = 5 * ContractionPlan::kRowGroup;
/// These many panels of B repay transposing A, or reading it once for each block of them.
constexpr int64_t kPanelsPerTranspose = 4, kFewestHeldPanels = 2;
/// With more rows, reloading the sums after each few terms costs more than copying B.
constexpr int64_t kMostStreamingRows = ContractionPlan::kRowGroup;
/// A result up to this size gives threads too little to share; they share the depth, if each gets this much of it.
constexpr int64_t kSmallResultBytes = 16 * kKiB, kDepthPerPart = 4096;
/// Cycles for a vector that is copied, transposed, or gathered lane by lane.
constexpr double kCopyCycles = 3, kTransposeCycles = 7, kGatherCycles = 30;

class Scheduler {
public:
  Scheduler(const Kernel &kernel, bool inBounds, bool swapped)
      : kernel(kernel), body(std::get<ContractionKernel>(kernel.body)), inBounds(inBounds), plan(schedule.plan),
        lanes(kLineBytes / byteWidth(body.type)) {
    schedule.a = swapped ? body.rhs : body.lhs;
    schedule.b = swapped ? body.lhs : body.rhs;
    groupAxes(swapped);
    chooseResult();
    chooseFeedOfA();
    chooseFeedOfB();
    findDepthRun();
    chooseBlocks();
    choosePrefetches();
  }

  ContractionSchedule schedule;

private:
  int64_t countOf(const AxisGroup &group) const { return pointsOf(body.axes, group); }

  void groupAxes(bool swapped) {
    for (int axis = 0; axis < int(body.axes.size()); ++axis) {
      if (body.axes[axis].kind == AxisKind::Reduced)
        schedule.depth.push_back(axis);
      else if (!body.exprs[body.rhs].dependsOn(axis))
        schedule.rows.push_back(axis);
      else
        (body.exprs[body.lhs].dependsOn(axis) ? schedule.batch : schedule.columns).push_back(axis);
    }
    if (swapped)
      std::swap(schedule.rows, schedule.columns);
    plan.elementBytes = byteWidth(body.type);
    plan.batch = countOf(schedule.batch);
    plan.rows = countOf(schedule.rows);
    plan.columns = countOf(schedule.columns);
    plan.depth = countOf(schedule.depth);
    plan.depthBlock = plan.depth <= ContractionPlan::kMostDepth
                          ? plan.depth
                          : roundUp(ceilDiv(plan.depth, ceilDiv(plan.depth, kUsualDepth)), lanes);
    if (!body.pinnedFactors && plan.batch == 1 && plan.rows * plan.columns * plan.elementBytes <= kSmallResultBytes)
      plan.depthParts = std::clamp<int64_t>(plan.depth / kDepthPerPart, 1, kernel.threads);
    // A tile that is one vector wide loads once more than it multiplies.
    schedule.cycles = double(plan.rows) * double(plan.depth) * std::max(1.2, double(ceilDiv(plan.columns, lanes)));
  }

  std::optional<cpu::Walk> walkOf(ExprId index, const AxisGroup &group) const {
    cpu::Walk walk;
    for (int axis : group) {
      std::optional<int64_t> stride = strideAlong(body.exprs, index, axis);
      int64_t extent = body.axes[axis].extent;
      if (!stride)
        return std::nullopt;
      if (walk.rank > 0 && walk.strides[walk.rank - 1] == *stride * extent)
        extent *= walk.extents[--walk.rank];
      if (walk.rank == cpu::Walk::kMostAxes)
        return std::nullopt;
      walk.extents[walk.rank] = extent;
      walk.strides[walk.rank++] = *stride;
    }
    return walk;
  }

  bool findLayout(cpu::MatrixLayout &layout, ExprId index, const AxisGroup &rows, const AxisGroup &columns) const {
    auto batchWalk = walkOf(index, schedule.batch), rowWalk = walkOf(index, rows), columnWalk = walkOf(index, columns);
    if (!batchWalk || !rowWalk || !columnWalk)
      return false;
    layout = {*batchWalk, *rowWalk, *columnWalk};
    return true;
  }

  bool isPlain(ExprId factor, cpu::MatrixLayout &layout, const AxisGroup &rows, const AxisGroup &columns) const {
    const Expr &load = body.exprs[factor];
    return load.kind == ExprKind::Load && (inBounds || !load.guarded) &&
           findLayout(layout, load.operands[0], rows, columns);
  }

  double accessCycles(ExprId index, int axis) const {
    std::optional<int64_t> stride = strideAlong(body.exprs, index, axis);
    return stride && std::abs(*stride) <= 1 ? 1 : kGatherCycles;
  }

  /// For each element, when vectors run along the last axis of `group`.
  double evaluationCycles(ArrayRef<ExprId> roots, const AxisGroup &group, double storeCycles) const {
    int axis = group.back();
    std::vector<bool> needed(body.exprs.size());
    for (ExprId root : roots)
      needed[root] = true;
    double perVector = storeCycles;
    for (size_t id = body.exprs.size(); id-- > 0;) {
      const Expr &expr = body.exprs[id];
      if (!needed[id] || !expr.dependsOn(axis))
        continue;
      for (ExprId operand : expr.operands)
        needed[operand] = true;
      if (expr.kind == ExprKind::Load)
        perVector += accessCycles(expr.operands[0], axis);
      else if (expr.kind == ExprKind::Scalar)
        perVector += costOf(expr.op, expr.type) / 2.0;
    }
    int64_t extent = body.axes[axis].extent;
    return perVector * double(ceilDiv(extent, lanes)) / double(extent);
  }

  void chooseResult() {
    const Store &first = body.stores.front();
    if (plan.depthParts == 1 && kernel.slots[first.slots[0]].type == body.type &&
        findLayout(plan.c, first.index, schedule.rows, schedule.columns) && plan.c.columns.isContiguous()) {
      plan.parksInResult = !kernel.inPlace;
      plan.storesDirectly =
          body.stores.size() == 1 && body.exprs[first.values[0]].kind == ExprKind::Argument && !kernel.inPlace;
    }
    if (plan.storesDirectly)
      return;
    SmallVector<ExprId> values;
    double storeCycles = 0;
    for (const Store &store : body.stores) {
      values.push_back(store.values[0]);
      storeCycles += kCopyCycles * accessCycles(store.index, schedule.columns.back());
    }
    schedule.cycles +=
        double(plan.rows) * double(plan.columns) * evaluationCycles(values, schedule.columns, storeCycles);
  }

  /// Picks the direction in which generated code evaluates a factor.
  Feed computed(ExprId factor, const AxisGroup &rows, const AxisGroup &columns, double byColumnsCycles) {
    double byRows = evaluationCycles(factor, columns, kCopyCycles);
    double byColumns = evaluationCycles(factor, rows, byColumnsCycles);
    schedule.cycles += double(countOf(rows)) * double(countOf(columns)) * std::min(byRows, byColumns);
    return byRows <= byColumns ? Feed::Computed : Feed::ComputedByColumns;
  }

  /// How far apart the terms of one block of the depth lie.
  int64_t spanOf(const cpu::Walk &depth) const {
    return std::abs(depth.strides[depth.rank - 1]) * plan.elementBytes * plan.depthBlock;
  }

  void chooseFeedOfA() {
    double vectors = double(plan.rows) * double(plan.depth) / double(lanes);
    if (!isPlain(schedule.a, plan.a, schedule.rows, schedule.depth)) {
      plan.aFeed = computed(schedule.a, schedule.rows, schedule.depth, kCopyCycles);
    } else if (plan.a.rows.isContiguous() && plan.columns >= kPanelsPerTranspose * kPanelBytes / plan.elementBytes &&
               plan.rows >= lanes) {
      // Down a column each term takes a cache line, and a strip would not stay in L1 from one panel to the next.
      plan.aFeed = Feed::Transposed;
      schedule.cycles += vectors * kTransposeCycles;
    } else if (plan.a.rows.isContiguous() && spanOf(plan.a.columns) > kCachedBytes) {
      plan.aFeed = Feed::Copied;
      schedule.cycles += vectors * kCopyCycles;
    }
  }

  /// The share of a vector that runs along `walk` fill, or 0 if they are not contiguous.
  double fillOf(const cpu::Walk &walk) const {
    int64_t run = walk.lastExtent();
    return walk.lastStride() == 1 ? double(run) / double(roundUp(run, lanes)) : 0;
  }

  bool isUncached(int64_t count) const { return count * plan.depth * plan.elementBytes > kLargeBlockBytes; }

  Feed feedOfWholeVectors() const {
    int64_t span = spanOf(plan.b.rows);
    bool isAligned = plan.b.rows.lastStride() % lanes == 0;
    bool isLikePanel = span <= kPanelBytes * plan.depthBlock;
    bool isBrieflyUsed = plan.rows <= ContractionPlan::kRowGroup && span <= kCachedBytes;
    if (isAligned && (isLikePanel || isBrieflyUsed))
      return Feed::InPlace;
    return plan.rows <= kMostStreamingRows && span > kCachedBytes ? Feed::Streamed : Feed::Copied;
  }

  void chooseFeedOfB() {
    double vectors = double(plan.depth) * double(plan.columns) / double(lanes);
    bool plain = isPlain(schedule.b, plan.b, schedule.depth, schedule.columns);
    if (plain && fillOf(plan.b.columns) > 0 &&
        fillOf(plan.b.columns) * kTransposeCycles >= fillOf(plan.b.rows) * kCopyCycles) {
      plan.bFeed = plan.b.columns.isContiguous() && plan.columns % lanes == 0 ? feedOfWholeVectors() : Feed::Copied;
      // Short runs straddle vectors and panels.
      double perVector = kCopyCycles * (plan.b.columns.isContiguous() ? 1 : 2) / fillOf(plan.b.columns);
      schedule.cycles += plan.bFeed == Feed::Copied ? vectors * perVector : 0;
    } else if (plain && fillOf(plan.b.rows) > 0) {
      plan.bFeed = Feed::Transposed;
      // Unlike reading in place, it cannot overlap with the wait for memory.
      schedule.cycles += vectors * kTransposeCycles * (isUncached(plan.columns) ? 2 : 1) / fillOf(plan.b.rows);
    } else {
      plan.bFeed = computed(schedule.b, schedule.depth, schedule.columns, kCopyCycles + kTransposeCycles);
    }
  }

  void findDepthRun() {
    plan.depthRun = plan.depth;
    if (plan.aFeed == Feed::InPlace)
      plan.depthRun = plan.a.columns.lastExtent();
    if (plan.readsBInPlace())
      plan.depthRun = std::min(plan.depthRun, plan.b.rows.lastExtent());
  }

  /// Equal blocks of at most `most`, in multiples of `unit`.
  static int64_t evenBlock(int64_t count, int64_t most, int64_t unit) {
    return std::min(count, roundUp(ceilDiv(count, ceilDiv(count, std::max(unit, most / unit * unit))), unit));
  }

  /// With all of B's depth at hand, A is read along whole rows and C is visited once; but blocks are narrower, so A is
  /// read more often.
  bool holdsWholeDepth(int64_t blockBytes) const {
    int64_t rowBytes = cpu::wholeLines(plan.columns * plan.elementBytes);
    if (plan.aFeed == Feed::InPlace)
      rowBytes = std::min(rowBytes, kFewestHeldPanels * kPanelBytes);
    return plan.depthParts == 1 && plan.rows > ContractionPlan::kRowGroup && plan.depth * rowBytes <= blockBytes;
  }

  int64_t bytesForB() const {
    if (plan.aFeed == Feed::InPlace && !isUncached(2 * plan.rows) && !isUncached(plan.columns))
      return kSmallBlockBytes;
    // Few rows leave little time to fetch B, so the next block needs room too.
    return plan.rows <= 2 * kRowsPerCopy ? kLargeBlockBytes / 2 : kLargeBlockBytes;
  }

  void chooseBlocks() {
    int64_t panel = kPanelBytes / plan.elementBytes, blockBytes = bytesForB();
    plan.depthSpan = holdsWholeDepth(blockBytes) ? plan.depth : plan.depthBlock;
    if (plan.parksInWorkspace())
      blockBytes = std::min(blockBytes, kLargeBlockBytes / 2);
    // The sums of a group of rows are bounded as B's block is.
    int64_t mostColumns = plan.bFeed == Feed::Streamed
                              ? kSmallBlockBytes / (plan.rows * plan.elementBytes)
                              : blockBytes / (std::max(plan.depthSpan, kUsualDepth / 2) * plan.elementBytes);
    plan.columnBlock = plan.depthParts > 1 ? plan.columns : evenBlock(plan.columns, mostColumns, panel);
    plan.rowBlock =
        plan.parksInWorkspace() ? evenBlock(plan.rows, kRowsPerCopy, ContractionPlan::kRowGroup) : plan.rows;
    if (plan.depthParts == 1)
      shareAmongThreads(panel);
  }

  static bool liesInRuns(Feed feed, const cpu::MatrixLayout &layout) {
    return feed != Feed::Computed && feed != Feed::ComputedByColumns && layout.rows.rank == 1 &&
           layout.columns.rank == 1 && (layout.rows.isContiguous() || layout.columns.isContiguous());
  }

  void choosePrefetches() {
    plan.prefetchesA = liesInRuns(plan.aFeed, plan.a) && isUncached(plan.rows);
    bool hasTimeAndRoom =
        plan.bFeed != Feed::InPlace && plan.rows > kMostStreamingRows && plan.packedBBytes() <= kCachedBytes;
    plan.prefetchesB =
        liesInRuns(plan.bFeed, plan.b) && isUncached(plan.columns) && (plan.bFeed == Feed::Streamed || hasTimeAndRoom);
  }

  /// Cuts blocks smaller while threads would otherwise wait for each other. More blocks of rows mean more copies of B.
  void shareAmongThreads(int64_t panel) {
    constexpr int64_t kTasksPerThread = 8, kRowUnit = ContractionPlan::kRowGroup / 2;
    auto tasks = [&] {
      return plan.batch * ceilDiv(plan.rows, plan.rowBlock) * ceilDiv(plan.columns, plan.columnBlock);
    };
    auto halve = [](int64_t &block, int64_t unit) { block = roundUp(ceilDiv(block, 2), unit); };
    // A thread that holds all of B's depth keeps it from one block of rows to the next.
    bool keepsB = plan.depthSpan == plan.depth && plan.rows >= 2 * kRowsPerCopy * kernel.threads;
    int64_t fewestRows = plan.bFeed == Feed::InPlace || keepsB ? kRowUnit : 4 * kRowsPerCopy;
    while (kernel.threads > 1 && tasks() < kTasksPerThread * kernel.threads) {
      bool isUneven = tasks() % kernel.threads != 0;
      if (plan.rowBlock >= 2 * fewestRows)
        halve(plan.rowBlock, kRowUnit);
      else if (isUneven && plan.columnBlock > panel && plan.columnBlock >= plan.rowBlock)
        halve(plan.columnBlock, panel);
      else if (isUneven && plan.rowBlock > kRowUnit)
        halve(plan.rowBlock, kRowUnit);
      else if (isUneven && plan.columnBlock > panel)
        halve(plan.columnBlock, panel);
      else
        break;
    }
  }

  const Kernel &kernel;
  const ContractionKernel &body;
  bool inBounds;
  ContractionPlan &plan;
  int64_t lanes;
};

Kernel plainProduct(int64_t rows, int64_t columns, int64_t depth, DType type, bool transposesB) {
  ExprBuilder exprs;
  ExprId row = exprs.axis(0, rows), column = exprs.axis(1, columns), term = exprs.axis(2, depth);
  ContractionKernel body{.axes = {{rows}, {columns}, {depth, AxisKind::Reduced}},
                         .lhs = exprs.load(0, type, rows * depth, exprs.linear({{depth, row}, {1, term}})),
                         .rhs = exprs.load(1, type, depth * columns,
                                           transposesB ? exprs.linear({{depth, column}, {1, term}})
                                                       : exprs.linear({{columns, term}, {1, column}})),
                         .type = type,
                         .stores = {{{2}, {exprs.argument(0, type)}, exprs.linear({{columns, row}, {1, column}})}}};
  body.exprs = exprs.all();
  return {.slots = {{type, rows * depth}, {type, depth * columns}, {type, rows * columns, true}},
          .body = std::move(body)};
}

} // namespace

ProductPrice priceCpuProduct(const Processor &, const ProductSize &size, DType type) {
  // The choice of a schedule ignores what all have in common: in terms of a sum, the cost of its leaving the registers,
  // and in columns of the result, that of bringing in a row of A.
  constexpr double kStoringTerms = 6, kFetchingColumns = 10;
  // A search prices the same few sizes thousands of times.
  thread_local std::map<std::tuple<int64_t, int64_t, int64_t, DType>, ProductPrice> known;
  type = isHalf(type) ? DType::F32 : type;
  auto [entry, isNew] = known.try_emplace({size.rows, size.columns, size.depth, type});
  if (isNew) {
    ContractionSchedule best =
        scheduleContraction(plainProduct(size.rows, size.columns, size.depth, type, false), true);
    const ContractionPlan &plan = best.plan;
    double vectors = size.terms() / double(size.batch) * double(byteWidth(type)) / kLineBytes;
    entry->second = {best.cycles / vectors + kStoringTerms / double(size.depth) +
                         kFetchingColumns / double(plan.columns),
                     plan.workerBytes()};
    // How the factors lie, and so which is copied, is known only once the kernel is formed.
    Kernel kernel = plainProduct(size.rows, size.columns, size.depth, type, true);
    for (bool swaps : {false, true})
      entry->second.workspace =
          std::max(entry->second.workspace, Scheduler(kernel, true, swaps).schedule.plan.workerBytes());
  }
  return entry->second;
}

ContractionSchedule scheduleContraction(const Kernel &kernel, bool inBounds) {
  Scheduler given(kernel, inBounds, false), swapped(kernel, inBounds, true);
  return (swapped.schedule.cycles < given.schedule.cycles ? swapped : given).schedule;
}

} // namespace snug
