//===- CpuProductPrice.cpp - What a product of plain arrays costs on a CPU -===//

#include "snug/Target/CpuLibrary.h"

#include "snug/Graph/Folds.h"
#include "snug/Kernel/ExprBuilder.h"

#include <map>

namespace snug {
namespace {

Kernel plainProduct(const ProductSize &size, DType factors, DType sums, bool transposesB) {
  auto [batch, rows, columns, depth] = size;
  ExprBuilder exprs;
  ExprId row = exprs.axis(0, rows), column = exprs.axis(1, columns), term = exprs.axis(2, depth);
  auto factor = [&](int slot, ExprId line, int64_t lines, bool isAlongDepth) {
    ExprId index =
        isAlongDepth ? exprs.linear({{size.depth, line}, {1, term}}) : exprs.linear({{lines, term}, {1, line}});
    return exprs.convert(exprs.load(slot, factors, lines * size.depth, index), sums);
  };
  ContractionKernel body{.axes = {{rows}, {columns}, {depth, AxisKind::Reduced}},
                         .lhs = factor(0, row, rows, true),
                         .rhs = factor(1, column, columns, transposesB),
                         .type = sums,
                         .stores = {{{2}, {exprs.argument(0, sums)}, exprs.linear({{columns, row}, {1, column}})}}};
  body.exprs = exprs.all();
  return {.slots = {{factors, rows * depth}, {factors, depth * columns}, {sums, rows * columns, true}},
          .body = std::move(body)};
}

} // namespace

ProductPrice priceCpuProduct(const Processor &, const ProductSize &size, DType factors) {
  // The choice of a schedule ignores what all have in common: in terms of a sum, the cost of its leaving the registers,
  // and in columns of the result, that of bringing in a row of A.
  constexpr double kStoringTerms = 6, kFetchingColumns = 10;
  // Packing a factor of bytes takes as long as multiplying it by this many lines of the other.
  constexpr double kPackingLines = 24;
  // A search prices the same few sizes thousands of times.
  thread_local std::map<std::tuple<int64_t, int64_t, int64_t, DType>, ProductPrice> known;
  auto [entry, isNew] = known.try_emplace({size.rows, size.columns, size.depth, factors});
  if (isNew) {
    DType wide = factors == DType::F64 ? factors : DType::F32, sums = isFloat(factors) ? wide : DType::S32;
    ContractionSchedule best = scheduleContraction(plainProduct(size, wide, wide, false), true);
    double vectors = size.terms() / double(size.batch) * double(byteWidth(wide)) / cpu::kLineBytes;
    entry->second.effort =
        best.cycles / vectors + kStoringTerms / double(size.depth) + kFetchingColumns / double(best.plan.columns);
    if (byteWidth(factors) < byteWidth(sums))
      entry->second.effort +=
          kPackingLines / double(byteWidth(factors)) * (1 / double(size.rows) + 1 / double(size.columns));
    // How the factors lie, and so which is copied, is known only once the kernel is formed.
    for (bool transposesB : {false, true})
      entry->second.workspace =
          std::max(entry->second.workspace, cpuLibraryWorkspace(plainProduct(size, factors, sums, transposesB)));
    ProductSize swapped{size.batch, size.columns, size.rows, size.depth};
    entry->second.workspace =
        std::max(entry->second.workspace, cpuLibraryWorkspace(plainProduct(swapped, factors, sums, true)));
  }
  return entry->second;
}

} // namespace snug
