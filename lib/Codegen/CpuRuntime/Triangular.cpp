//===- Triangular.cpp - Triangular solves and Cholesky factors ------------===//
//
// Both leave nearly all their arithmetic to the micro-kernel. A solve copies a
// panel of right-hand sides so that each lane holds one, and substitutes
// forward, a register tile at a time. An upper triangle is a lower one read
// backwards. A factor grows by one panel of columns at a time.
//
// Many small matrices are instead taken a vector at a time, one in each lane.
// They round as they would alone, so that a tile of a batch has the same bits.
//
//===----------------------------------------------------------------------===//

#include "MicroKernel.h"
#include "Tasks.h"

#include "snug/Target/CpuPlans.h"

namespace snug::cpu {
namespace {

constexpr int64_t kBlock = TriangularPlan::kBlock, kGroup = ContractionPlan::kRowGroup;
/// The terms that are summed in a register.
constexpr int64_t kSteps = 256;
template <typename T> constexpr int64_t kWidth = kPanelBytes / sizeof(T);

/// One of the strides is 1 or -1.
template <typename T> struct Matrix {
  T *origin;
  int64_t rowStride, columnStride;

  T &operator()(int64_t row, int64_t column) const { return origin[row * rowStride + column * columnStride]; }
  Matrix from(int64_t row, int64_t column) const { return {&(*this)(row, column), rowStride, columnStride}; }
  Matrix transposed() const { return {origin, columnStride, rowStride}; }
  Matrix upsideDown(int64_t rows) const { return {&(*this)(rows - 1, 0), -rowStride, columnStride}; }
};

/// Calls `move(panel, panelStride, array, offsets, lanes)` for each vector of columns of `x`, whose rows are adjacent.
template <typename T, typename Move> void forLanes(T *panel, Matrix<T> x, int64_t rows, int64_t columns, Move move) {
  int64_t top = x.rowStride < 0 ? rows - 1 : 0, offsets[kLanes<T>];
  fillOffsets(offsets, kLanes<T>, 0, x.columnStride);
  for (int64_t j = 0; j < columns; j += kLanes<T>)
    move(panel + top * kWidth<T> + j, x.rowStride * kWidth<T>, &x(top, j), offsets, min(kLanes<T>, columns - j));
}

template <typename T> void loadPanel(T *panel, Matrix<T> x, int64_t rows, int64_t columns) {
  if (x.columnStride != 1)
    return forLanes(panel, x, rows, columns, [&](T *to, int64_t stride, T *from, int64_t *offsets, int64_t lanes) {
      transposeIn(to, stride, from, offsets, lanes, rows);
    });
  for (int64_t i = 0; i < rows; ++i)
    copyAndPad(panel + i * kWidth<T>, &x(i, 0), columns);
}

template <typename T> void storePanel(T *panel, Matrix<T> x, int64_t rows, int64_t columns) {
  if (x.columnStride != 1)
    return forLanes(panel, x, rows, columns, [&](T *from, int64_t stride, T *to, int64_t *offsets, int64_t lanes) {
      transposeOut(to, offsets, from, stride, lanes, rows);
    });
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t j = 0; j < columns; j += kLanes<T>)
      storeFirst(&x(i, j), load(panel + i * kWidth<T> + j), columns - j);
}

/// Subtracts products of a matrix and a panel.
template <typename T> class Eliminator {
public:
  Eliminator(Matrix<T> m, int64_t mostRows, int64_t resultStride) {
    fillOffsets(mRows, min(mostRows, kGroup), 0, m.rowStride);
    fillOffsets(resultRows, min(mostRows, kGroup), 0, resultStride);
    this->resultStride = resultStride;
  }

  /// result[rows, columns] -= m[rows, depth] panel[depth, columns]
  void subtract(T *result, Matrix<T> m, const T *panel, int64_t rows, int64_t columns, int64_t depth) const {
    TermRun terms{};
    Product<T> product{.columns = columns,
                       .terms = &terms,
                       .termsEnd = &terms + 1,
                       .aStep = m.columnStride,
                       .bStep = kWidth<T>,
                       .aRows = mRows,
                       .panelStride = kPanelColumns<T>,
                       .sign = -1};
    product.inRows = product.outRows = resultRows;
    for (int64_t i = 0; i < rows; i += kGroup, result += kGroup * resultStride)
      for (int64_t k = 0; k < depth; k += kSteps) {
        product.rows = min(kGroup, rows - i);
        terms.count = min(kSteps, depth - k);
        product.a = &m(i, k);
        product.b = panel + k * kWidth<T>;
        product.in = product.out = result;
        multiply(product);
      }
  }

private:
  int64_t resultStride, mRows[kGroup], resultRows[kGroup];
};

/// Solves for the few rows of a panel that one register tile holds.
template <typename T> void substitute(T *panel, Matrix<T> m, int64_t rows, int64_t columns, bool unitDiagonal) {
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t j = 0; j < columns; j += kLanes<T>) {
      Vector<T> rest = load(panel + i * kWidth<T> + j);
      SNUG_PLAIN_LOOP
      for (int64_t k = 0; k < i; ++k)
        rest = fma(Vector<T>(-m(i, k)), load(panel + k * kWidth<T> + j), rest);
      store(panel + i * kWidth<T> + j, unitDiagonal ? rest : rest / m(i, i));
    }
}

/// Solves m x = b for a lower triangular `m` and at most a panel of columns. `x` may be `b`.
template <typename T>
void solvePanel(Matrix<T> m, Matrix<T> b, Matrix<T> x, int64_t size, int64_t columns, bool unitDiagonal, T *panel) {
  Eliminator<T> eliminator(m, size, kWidth<T>);
  for (int64_t first = 0; first < size; first += kBlock) {
    int64_t rows = min(kBlock, size - first);
    loadPanel(panel, b.from(first, 0), rows, columns);
    for (int64_t known = 0; known < first; known += kBlock) {
      T *solved = panel + kBlock * kWidth<T>;
      loadPanel(solved, x.from(known, 0), kBlock, columns);
      eliminator.subtract(panel, m.from(first, known), solved, rows, columns, kBlock);
    }
    for (int64_t i = 0; i < rows; i += kPanelRows) {
      int64_t count = min(kPanelRows, rows - i);
      eliminator.subtract(panel + i * kWidth<T>, m.from(first + i, first), panel, count, columns, i);
      substitute(panel + i * kWidth<T>, m.from(first + i, first + i), count, columns, unitDiagonal);
    }
    storePanel(panel, x.from(first, 0), rows, columns);
  }
}

/// These see an array in such a way that the system is lower triangular, and the vectors are columns.
template <typename T> Matrix<T> triangleAt(T *origin, const TriangularPlan &plan) {
  Matrix<T> m{origin, plan.size, 1};
  if (plan.transposed)
    m = m.transposed();
  return plan.lower ? m : m.upsideDown(plan.size).transposed().upsideDown(plan.size).transposed();
}
template <typename T> Matrix<T> vectorsAt(T *origin, const TriangularPlan &plan) {
  Matrix<T> x = plan.linesAreRows ? Matrix<T>{origin, 1, plan.size} : Matrix<T>{origin, plan.lines, 1};
  return plan.lower ? x : x.upsideDown(plan.size);
}

/// A vector's worth of the arrays of a batch, from `first` on.
template <typename T> struct LaneGroup {
  SnugLaunch *launch;
  int64_t first, count;

  void moveIn(int slot, int64_t elements, Vector<T> *lanes) const {
    int64_t starts[kLanes<T>];
    fillOffsets(starts, kLanes<T>, first * elements, elements);
    transposeIn(reinterpret_cast<T *>(lanes), kLanes<T>, static_cast<T *>(launch->slots[slot]), starts, count,
                elements);
  }
  void moveOut(int slot, int64_t elements, const Vector<T> *lanes) const {
    int64_t starts[kLanes<T>];
    fillOffsets(starts, kLanes<T>, first * elements, elements);
    transposeOut(static_cast<T *>(launch->slots[slot]), starts, reinterpret_cast<const T *>(lanes), kLanes<T>, count,
                 elements);
  }
};

/// Calls `visit(group, workspace)`.
template <typename T, typename Visit> void forLaneGroups(SnugLaunch *launch, const TriangularPlan &plan, Visit visit) {
  forRanges(launch, ceilDiv(plan.batch, kLanes<T>), [&](int64_t begin, int64_t end, int64_t worker) {
    for (int64_t first = begin * kLanes<T>; first < end * kLanes<T>; first += kLanes<T>)
      visit(LaneGroup<T>{launch, first, min(kLanes<T>, plan.batch - first)},
            workerSpace(launch, plan, worker).template take<Vector<T>>(plan.workerBytes()));
  });
}

template <typename T> void solveInLanes(SnugLaunch *launch, const TriangularPlan &plan) {
  forLaneGroups<T>(launch, plan, [&](LaneGroup<T> group, Vector<T> *triangle) {
    const int64_t n = plan.size;
    Vector<T> *vectors = triangle + n * n;
    group.moveIn(0, n * n, triangle);
    group.moveIn(1, n * plan.lines, vectors);
    const Matrix<Vector<T>> m = triangleAt(triangle, plan), x = vectorsAt(vectors, plan);
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = 0, tile = i - i % kPanelRows; j < plan.lines; ++j) {
        Vector<T> earlier = 0;
        SNUG_PLAIN_LOOP
        for (int64_t k = 0; k < tile; ++k)
          earlier = fma(m(i, k), x(k, j), earlier);
        Vector<T> rest = x(i, j) - earlier;
        SNUG_PLAIN_LOOP
        for (int64_t k = tile; k < i; ++k)
          rest = fma(-m(i, k), x(k, j), rest);
        x(i, j) = plan.unitDiagonal ? rest : rest / m(i, i);
      }
    group.moveOut(2, n * plan.lines, vectors);
  });
}

template <typename T> void solve(SnugLaunch *launch, const TriangularPlan &plan) {
  if (plan.worksInLanes)
    return solveInLanes<T>(launch, plan);
  int64_t n = plan.size, panels = ceilDiv(plan.lines, kWidth<T>);
  auto vectorsOf = [&](int slot, int64_t batch, int64_t line) {
    return vectorsAt(static_cast<T *>(launch->slots[slot]) + batch * n * plan.lines, plan).from(0, line);
  };
  forRanges(launch, plan.batch * panels, [&](int64_t begin, int64_t end, int64_t worker) {
    T *panel = workerSpace(launch, plan, worker).template take<T>(plan.workerBytes());
    for (int64_t task = begin; task < end; ++task) {
      int64_t batch = task / panels, line = task % panels * kWidth<T>;
      Matrix<T> m = triangleAt(static_cast<T *>(launch->slots[0]) + batch * n * n, plan);
      solvePanel(m, vectorsOf(1, batch, line), vectorsOf(2, batch, line), n, min(kWidth<T>, plan.lines - line),
                 plan.unitDiagonal, panel);
    }
  });
}

/// Factors a square of at most one panel in place, and zeroes its upper triangle.
template <typename T> void factorSquare(Matrix<T> l, int64_t size) {
  for (int64_t j = 0; j < size; ++j) {
    T pivot = l(j, j) > 0 ? __builtin_elementwise_sqrt(l(j, j)) : T(__builtin_nan(""));
    l(j, j) = pivot;
    // The upper triangle's row holds the column for a moment, so that the updates are contiguous.
    T *column = &l(j, 0);
    SNUG_PLAIN_LOOP
    for (int64_t i = j + 1; i < size; ++i)
      column[i] = l(i, j) /= pivot;
    for (int64_t i = j + 1; i < size; ++i)
      for (int64_t k = j + 1; k <= i; k += kLanes<T>) {
        int64_t count = i + 1 - k;
        storeFirst(&l(i, k), fma(Vector<T>(-column[i]), loadFirst(column + k, count), loadFirst(&l(i, k), count)),
                   count);
      }
    for (int64_t k = j + 1; k < size; k += kLanes<T>)
      storeFirst(column + k, Vector<T>(0), size - k);
  }
}

/// `launch` runs the tasks of one matrix.
template <typename T> void factorMatrix(SnugLaunch *launch, const TriangularPlan &plan, const T *a, T *result) {
  int64_t n = plan.size;
  Matrix<T> l{result, n, 1};
  for (int64_t i = 0; i < n; ++i)
    for (int64_t j = 0; j < n; j += kLanes<T>)
      storeFirst(&l(i, j), j <= i ? loadFirst(a + i * n + j, i + 1 - j) : Vector<T>(0), n - j);

  auto panelOf = [&](int64_t worker) { return workerSpace(launch, plan, worker).template take<T>(plan.workerBytes()); };
  for (int64_t j = 0; j < n; j += kWidth<T>) {
    int64_t width = min(kWidth<T>, n - j), below = j + width;
    // Each task packs the panel for itself, so there are no more of them than threads.
    int64_t share = roundUp(ceilDiv(n - j, launch->threads), kGroup);
    forRanges(launch, j == 0 ? 0 : ceilDiv(n - j, share), [&](int64_t begin, int64_t end, int64_t worker) {
      Eliminator<T> eliminator(l, n, n);
      int64_t row = j + begin * share, rows = min((end - begin) * share, n - row);
      for (int64_t k = 0; k < j; k += kBlock) {
        loadPanel(panelOf(worker), l.from(j, k).transposed(), min(kBlock, j - k), width);
        eliminator.subtract(&l(row, j), l.from(row, k), panelOf(worker), rows, width, min(kBlock, j - k));
      }
    });
    factorSquare(l.from(j, j), width);
    forRanges(launch, ceilDiv(n - below, kWidth<T>), [&](int64_t begin, int64_t end, int64_t worker) {
      for (int64_t row = below + begin * kWidth<T>; row < below + end * kWidth<T>; row += kWidth<T>) {
        Matrix<T> x = l.from(row, j).transposed();
        solvePanel(l.from(j, j), x, x, width, min(kWidth<T>, n - row), false, panelOf(worker));
      }
    });
  }
}

template <typename T> void factorInLanes(SnugLaunch *launch, const TriangularPlan &plan) {
  forLaneGroups<T>(launch, plan, [&](LaneGroup<T> group, Vector<T> *square) {
    const int64_t n = plan.size;
    const Matrix<Vector<T>> l{square, n, 1};
    group.moveIn(0, n * n, square);
    for (int64_t j = 0; j < n; ++j)
      for (int64_t i = j; i < n; ++i) {
        Vector<T> rest = l(i, j);
        SNUG_PLAIN_LOOP
        for (int64_t k = 0; k < j; ++k)
          rest = fma(-l(i, k), l(j, k), rest);
        l(j, i) = 0;
        l(i, j) = i > j ? rest / l(j, j) : rest > 0 ? __builtin_elementwise_sqrt(rest) : T(__builtin_nan(""));
      }
    group.moveOut(1, n * n, square);
  });
}

template <typename T> void factor(SnugLaunch *launch, const TriangularPlan &plan) {
  if (plan.worksInLanes)
    return factorInLanes<T>(launch, plan);
  const T *a = static_cast<T *>(launch->slots[0]);
  T *l = static_cast<T *>(launch->slots[1]);
  if (plan.batch == 1)
    return factorMatrix(launch, plan, a, l);
  forRanges(launch, plan.batch, [&](int64_t begin, int64_t end, int64_t worker) {
    SnugLaunch alone{launch->slots, workerSpace(launch, plan, worker).next, 1, SNUG_OK, launch->stop};
    for (int64_t batch = begin, elements = plan.size * plan.size; batch < end; ++batch)
      factorMatrix(&alone, plan, a + batch * elements, l + batch * elements);
  });
}

} // namespace

extern "C" void snug_solve_f32(SnugLaunch *launch, const TriangularPlan *plan) { solve<float>(launch, *plan); }
extern "C" void snug_solve_f64(SnugLaunch *launch, const TriangularPlan *plan) { solve<double>(launch, *plan); }
extern "C" void snug_cholesky_f32(SnugLaunch *launch, const TriangularPlan *plan) { factor<float>(launch, *plan); }
extern "C" void snug_cholesky_f64(SnugLaunch *launch, const TriangularPlan *plan) { factor<double>(launch, *plan); }

} // namespace snug::cpu
