//===- ContractionBlocks.cpp - Cuts a product into blocks for the caches and the threads -===//

#include "ContractionBlocks.h"

#include <algorithm>

namespace snug {
namespace {

using cpu::ContractionPlan;
using cpu::Feed;

/// Long enough that adding a tile to C costs little, short enough that a group of A's rows stays in cache.
constexpr int64_t kUsualDepth = 256;
/// A block of B takes half of the L2 cache if every further block would mean another trip to memory for A. It takes
/// more than the usual only beside a huge A, which dwarfs the workspace.
constexpr int64_t kSmallBlockBytes = 64 * kKiB, kUsualBlockBytes = 512 * kKiB, kHugeBytes = 4 * kMiB;
/// Copying a vector of B costs about as much as multiplying it by three rows, so this many make it a small part. A
/// matrix unit needs more.
constexpr int64_t kRowsPerCopy = 5 * ContractionPlan::kRowGroup, kRowsPerPacking = 8 * ContractionPlan::kRowGroup;
/// Whole groups of rows, on every matrix unit.
constexpr int64_t kPackedRowUnit = 2 * ContractionPlan::kRowGroup;
/// These many panels of B repay reading A once for each block of them: if C is then visited once, and if not.
constexpr int64_t kFewestHeldPanels = 2, kUsualPanels = 4;

int64_t panelOf(const ContractionPlan &plan) { return cpu::kPanelBytes / plan.elementBytes; }

/// Equal blocks of at most `most`, in multiples of `unit`.
int64_t evenBlock(int64_t count, int64_t most, int64_t unit) {
  return std::min(count, roundUp(ceilDiv(count, ceilDiv(count, std::max(unit, most / unit * unit))), unit));
}

/// Whether A costs little to feed again for each block of columns.
bool rereadsA(const ContractionPlan &plan) { return plan.aFeed == Feed::InPlace || plan.isPacked(); }

/// With all of B's depth at hand, A is read along whole rows and C is visited once; but blocks are narrower, so A is
/// read more often.
bool holdsWholeDepth(const ContractionPlan &plan, int64_t blockBytes) {
  int64_t columns = cpu::wholeLines(plan.columns * plan.elementBytes) / plan.elementBytes;
  if (rereadsA(plan))
    columns = std::min(columns, kFewestHeldPanels * panelOf(plan));
  return plan.depthParts == 1 && (plan.rows > ContractionPlan::kRowGroup || plan.isPacked()) &&
         plan.depth * columns * plan.termBytes() <= blockBytes;
}

int64_t bytesForB(const ContractionPlan &plan, int64_t cacheBytes) {
  if (plan.aFeed == Feed::InPlace && !isUncached(plan, 2 * plan.rows) && !isUncached(plan, plan.columns))
    return kSmallBlockBytes;
  // Few rows leave little time to fetch B, so the next block needs room too.
  if (plan.rows <= (plan.isPacked() ? ContractionPlan::kRowGroup : 2 * kRowsPerCopy))
    return kUsualBlockBytes / 2;
  bool isHuge = plan.rows * plan.depth * plan.termBytes() >= kHugeBytes;
  return isHuge ? cacheBytes / 2 : std::min(cacheBytes / 2, kUsualBlockBytes);
}

/// Cuts blocks smaller while threads would otherwise wait for each other. More blocks of rows mean more copies of B.
void shareAmongThreads(ContractionPlan &plan, int threads) {
  constexpr int64_t kTasksPerThread = 8;
  int64_t panel = panelOf(plan), rowUnit = plan.isPacked() ? kPackedRowUnit : ContractionPlan::kRowGroup / 2;
  auto tasks = [&] { return plan.batch * ceilDiv(plan.rows, plan.rowBlock) * ceilDiv(plan.columns, plan.columnBlock); };
  auto halve = [](int64_t &block, int64_t unit) { block = roundUp(ceilDiv(block, 2), unit); };
  // A thread that holds all of B's depth keeps it from one block of rows to the next.
  bool keepsB = plan.depthSpan == plan.depth && plan.rows >= 2 * kRowsPerCopy * threads;
  int64_t fewestRows = plan.bFeed == Feed::InPlace || keepsB ? rowUnit : 4 * kRowsPerCopy;
  while (threads > 1 && tasks() < kTasksPerThread * threads) {
    bool isUneven = tasks() % threads != 0;
    // Half as many tasks will do, if more would copy B again.
    if (!isUneven && fewestRows > rowUnit && 2 * tasks() >= kTasksPerThread * threads)
      break;
    if (plan.rowBlock >= 2 * fewestRows)
      halve(plan.rowBlock, rowUnit);
    else if (isUneven && plan.columnBlock > panel && plan.columnBlock >= plan.rowBlock)
      halve(plan.columnBlock, panel);
    else if (isUneven && plan.rowBlock > rowUnit)
      halve(plan.rowBlock, rowUnit);
    else if (isUneven && plan.columnBlock > panel)
      halve(plan.columnBlock, panel);
    else
      break;
  }
}

} // namespace

int64_t depthBlockOf(const ContractionPlan &plan, int64_t cacheBytes) {
  int64_t line = cpu::kLineBytes / plan.termBytes();
  // The cores with the largest cache have AMX, whose taller strip of A must stay in the L1 cache too.
  int64_t mostWords = ContractionPlan::kMostWords / (cacheBytes > kMiB ? 2 : 1);
  if (plan.isPacked())
    return evenBlock(plan.depth, mostWords * plan.elementBytes / plan.termBytes(), line);
  return plan.depth <= ContractionPlan::kMostDepth ? plan.depth : evenBlock(plan.depth, kUsualDepth, line);
}

void chooseBlocks(ContractionPlan &plan, int threads, int64_t cacheBytes) {
  int64_t panel = panelOf(plan), blockBytes = bytesForB(plan, cacheBytes);
  plan.depthSpan = holdsWholeDepth(plan, blockBytes) ? plan.depth : plan.depthBlock;
  if (plan.parksInWorkspace())
    blockBytes = std::min(blockBytes, kUsualBlockBytes / 2);
  // A longer span visits C less often.
  if (plan.depthSpan < plan.depth && plan.parksInResult && rereadsA(plan) && plan.columns > kUsualPanels * panel)
    plan.depthSpan *=
        std::clamp<int64_t>(blockBytes / (kUsualPanels * panel * plan.depthBytes()), 1, plan.depth / plan.depthBlock);
  // The sums of a group of rows are bounded as B's block is.
  int64_t mostColumns = plan.bFeed == Feed::Streamed
                            ? kSmallBlockBytes / (plan.rows * plan.elementBytes)
                            : std::min(blockBytes / (plan.depthSpan * plan.termBytes()),
                                       std::min(blockBytes, kUsualBlockBytes) / (kUsualDepth / 2 * plan.elementBytes));
  plan.columnBlock = plan.depthParts > 1 ? plan.columns : evenBlock(plan.columns, mostColumns, panel);
  plan.rowBlock = !plan.parksInWorkspace() ? plan.rows
                  : plan.isPacked()        ? evenBlock(plan.rows, kRowsPerPacking, kPackedRowUnit)
                                           : evenBlock(plan.rows, kRowsPerCopy, ContractionPlan::kRowGroup);
  if (plan.depthParts == 1)
    shareAmongThreads(plan, threads);
}

} // namespace snug
