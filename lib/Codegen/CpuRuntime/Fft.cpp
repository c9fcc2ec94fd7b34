//===- Fft.cpp - Fourier transforms of any length, in n log n -------------===//
//
// Short lines are transformed a vector of them at a time. A long line is seen
// as a matrix: its columns are transformed that way, turned by roots of unity,
// and then its rows. A length with a large prime factor becomes a convolution
// of a longer, smooth length (Bluestein), as jk = (j^2 + k^2 - (k - j)^2) / 2.
//
//===----------------------------------------------------------------------===//

#include "Butterflies.h"
#include "MicroKernel.h"

namespace snug::cpu {
namespace {

/// Real and imaginary parts, whose elements lie `stride` apart along a line.
template <typename T> struct Planes {
  T *re, *im;
  int64_t stride;

  Planes from(int64_t offset) const { return {re + offset, im + offset, stride}; }
  Planes every(int64_t step) const { return {re, im, stride * step}; }
  /// Swapping the parts before and after a transform inverts it.
  Planes swapped() const { return {im, re, stride}; }
  Complex<T> get(int64_t k) const { return {re[k * stride], im[k * stride]}; }
  void set(int64_t k, Complex<T> z) const {
    re[k * stride] = z.re;
    im[k * stride] = z.im;
  }
};

/// Where each lane's line starts. They ascend.
template <typename T> struct Lanes {
  int64_t count, starts[kLanes<T>];

  Lanes(int64_t first, int64_t end, int64_t stride) : count(min(kLanes<T>, end - first)) {
    fillOffsets(starts, kLanes<T>, first * stride, stride);
  }
  bool areAdjacent() const { return starts[count - 1] - starts[0] == count - 1; }
};

template <typename T> class Fft {
  using Point = Complex<Vector<T>>;
  static constexpr int kStep = kLanes<T>;
  using Roots = Complex<Vector<double, kStep>>;
  static constexpr int64_t kLongStep = 32;
  /// As many as the widest vector holds, so that every instruction set rounds alike.
  static constexpr int kWidest = kLineBytes / sizeof(T);
  struct FirstRoots {
    double re[kWidest], im[kWidest];
  };

public:
  Fft(SnugLaunch *launch, const FftPlan &plan)
      : launch(launch), plan(plan), shared{launch->workspace}, down(plan, plan.rows, shared),
        across(plan, plan.columns, shared) {}

  void run(Planes<T> input, Planes<T> output) {
    int64_t lines = plan.outer * plan.inner;
    if (plan.columns > 1)
      prepareTurns();
    if (plan.points() != plan.length)
      prepareConvolution();
    forRanges(launch, plan.columns == 1 ? ceilDiv(lines, kStep) : lines,
              [&](int64_t begin, int64_t end, int64_t worker) {
                for (int64_t i = begin; i < end; ++i) {
                  Carver space = workerSpace(launch, plan, worker);
                  if (plan.columns == 1)
                    transformLines(input, output, i * kStep, space);
                  else if (plan.points() == plan.length)
                    transformMatrix(input.from(startOf(i)), output.from(startOf(i)), space);
                  else
                    convolve(input.from(startOf(i)), output.from(startOf(i)), space);
                }
              });
  }

private:
  int64_t startOf(int64_t line) const { return line / plan.inner * plan.length * plan.inner + line % plan.inner; }

  Planes<T> takePlanes(Carver &space, int64_t count) const {
    return {space.take<T>(plan.planeBytes(count)), space.take<T>(plan.planeBytes(count)), 1};
  }

  static void gather(Point *points, Planes<T> x, const Lanes<T> &lanes, int64_t length) {
    if (lanes.areAdjacent()) {
      for (int64_t k = 0, at = lanes.starts[0]; k < length; ++k, at += x.stride)
        points[k] = {loadFirst(x.re + at, lanes.count), loadFirst(x.im + at, lanes.count)};
    } else if (x.stride == 1) {
      transposeIn(reinterpret_cast<T *>(&points->re), 2 * kStep, x.re, lanes.starts, lanes.count, length);
      transposeIn(reinterpret_cast<T *>(&points->im), 2 * kStep, x.im, lanes.starts, lanes.count, length);
    } else {
      for (int64_t k = 0; k < length; ++k) {
        points[k] = {0, 0};
        SNUG_PLAIN_LOOP
        for (int64_t lane = 0; lane < lanes.count; ++lane)
          lanesOf(points[k]).set(lane, x.from(lanes.starts[lane]).get(k));
      }
    }
  }

  static Planes<T> lanesOf(Point &point) {
    return {reinterpret_cast<T *>(&point.re), reinterpret_cast<T *>(&point.im), 1};
  }

  /// Calls `put(lane, isReal, values)` with a vector of each lane's results, from result `first` on. Past the end of
  /// the line they repeat.
  template <typename Put>
  SNUG_INLINE static void transposePoints(const Point *points, const Butterflies<T> &order, int64_t first, Put put) {
    SNUG_PLAIN_LOOP
    for (int part = 0; part < 2; ++part) {
      Vector<T> square[kStep];
      SNUG_UNROLL
      for (int k = 0; k < kStep; ++k) {
        const Point &point = points[order.positionOf(min(first + k, order.length - 1))];
        square[k] = part == 0 ? point.re : point.im;
      }
      transposeSquare<T>(square);
      SNUG_UNROLL
      for (int lane = 0; lane < kStep; ++lane)
        put(lane, part == 0, square[lane]);
    }
  }

  /// Lines often lie a power of two apart, and so share their sets in the cache. Each is written a long run at a time.
  static void scatterRuns(Planes<T> x, const Lanes<T> &lanes, const Point *points, const Butterflies<T> &order) {
    constexpr int64_t kRun = 512 / sizeof(T);
    alignas(kLineBytes) T runs[2][kStep][kRun];
    for (int64_t first = 0; first < order.length; first += kRun) {
      const int64_t count = min(kRun, order.length - first);
      for (int64_t k = 0; k < count; k += kStep)
        transposePoints(points, order, first + k,
                        [&](int lane, bool isReal, Vector<T> values) { store(&runs[isReal][lane][k], values); });
      for (bool isReal : (bool[]){true, false})
        for (int64_t lane = 0; lane < lanes.count; ++lane) {
          T *line = (isReal ? x.re : x.im) + lanes.starts[lane] + first;
          SNUG_PLAIN_LOOP
          for (int64_t k = 0; k < count; k += kStep)
            storeFirst(line + k, load(&runs[isReal][lane][k]), count - k);
        }
    }
  }

  static void scatter(Planes<T> x, const Lanes<T> &lanes, Point *points, const Butterflies<T> &order) {
    if (lanes.areAdjacent()) {
      for (int64_t k = 0, at = lanes.starts[0]; k < order.length; ++k, at += x.stride) {
        storeFirst(x.re + at, points[order.positionOf(k)].re, lanes.count);
        storeFirst(x.im + at, points[order.positionOf(k)].im, lanes.count);
      }
    } else if (x.stride == 1) {
      scatterRuns(x, lanes, points, order);
    } else {
      for (int64_t k = 0; k < order.length; ++k) {
        SNUG_PLAIN_LOOP
        for (int64_t lane = 0; lane < lanes.count; ++lane)
          x.from(lanes.starts[lane]).set(k, lanesOf(points[order.positionOf(k)]).get(lane));
      }
    }
  }

  void transformLines(Planes<T> input, Planes<T> output, int64_t first, Carver space) const {
    Point *points = space.take<Point>(plan.groupBytes());
    Lanes<T> lanes(first, plan.outer * plan.inner, 1);
    SNUG_PLAIN_LOOP
    for (int64_t lane = 0; lane < lanes.count; ++lane)
      lanes.starts[lane] = startOf(first + lane);
    gather(points, input, lanes, plan.length);
    down.transform(points);
    scatter(output, lanes, points, down);
  }

  /// The output may be the input.
  void transformMatrix(Planes<T> input, Planes<T> output, Carver space) const {
    Point *points = space.take<Point>(plan.groupBytes());
    Point *middle = space.take<Point>(plan.middleBytes());
    int64_t columns = plan.columns;
    for (int64_t column = 0; column < columns; column += kStep) {
      gather(points, input.every(columns), {column, columns, input.stride}, plan.rows);
      down.transform(points);
      turn(points, column);
      for (int64_t row = 0; row < plan.rows; row += kStep)
        transposePoints(points, down, row,
                        [&, to = middle + row / kStep * columns + column](int lane, bool isReal, Vector<T> values) {
                          if (column + lane < columns)
                            (isReal ? to[lane].re : to[lane].im) = values;
                        });
    }
    for (int64_t row = 0; row < plan.rows; row += kStep, middle += columns) {
      across.transform(middle);
      scatter(output.every(plan.rows), {row, plan.rows, output.stride}, middle, across);
    }
  }

  void prepareTurns() {
    SNUG_PLAIN_LOOP
    for (int lane = 0; lane < kWidest; ++lane) {
      Complex<double> near = rootOfUnity(lane, plan.points()), far = rootOfUnity(lane * kLongStep, plan.points());
      shortSteps.re[lane] = near.re;
      shortSteps.im[lane] = near.im;
      longSteps.re[lane] = far.re;
      longSteps.im[lane] = far.im;
    }
  }

  /// Multiplies element (k, j) by root kj. Powers are built up in double precision, in long steps and then short ones.
  void turn(Point *points, int64_t firstColumn) const {
    int64_t within = firstColumn % kWidest;
    auto rootsOf = [&](const FirstRoots &table, int64_t step) {
      Complex<double> base = rootOfUnity((firstColumn - within) * step, plan.points());
      return Roots{load<double, kStep>(table.re + within), load<double, kStep>(table.im + within)} *
             Roots{base.re, base.im};
    };
    Roots shortStep = rootsOf(shortSteps, 1), longStep = rootsOf(longSteps, kLongStep), anchor{1, 0};
    for (int64_t first = 0; first < plan.rows; first += kLongStep, anchor = anchor * longStep) {
      auto root = anchor;
      SNUG_PLAIN_LOOP
      for (int64_t k = first; k < min(plan.rows, first + kLongStep); ++k, root = root * shortStep) {
        Point &point = points[down.positionOf(k)];
        point = point * Point{__builtin_convertvector(root.re, Vector<T>), __builtin_convertvector(root.im, Vector<T>)};
      }
    }
  }

  /// The filter is the transform of the conjugate chirp, scaled for the way back.
  void prepareConvolution() {
    int64_t points = plan.points();
    chirp = takePlanes(shared, plan.length);
    filter = takePlanes(shared, points);
    __builtin_memset(filter.re, 0, 2 * plan.planeBytes(points));
    for (int64_t k = 0; k < plan.length; ++k) {
      Complex<double> root = rootOfUnity(k * k, 2 * plan.length);
      Complex<T> tap{T(root.re / double(points)), T(-root.im / double(points))};
      chirp.set(k, {T(root.re), T(root.im)});
      filter.set(k, tap);
      filter.set(k == 0 ? 0 : points - k, tap);
    }
    transformMatrix(filter, filter, workerSpace(launch, plan, 0));
  }

  /// `y` is contiguous.
  static void multiplyPoints(Planes<T> result, Planes<T> x, Planes<T> y, int64_t count) {
    if (result.stride != 1 || x.stride != 1) {
      SNUG_PLAIN_LOOP
      for (int64_t k = 0; k < count; ++k)
        result.set(k, x.get(k) * y.get(k));
      return;
    }
    for (int64_t k = 0; k < count; k += kStep) {
      auto read = [&](Planes<T> z) { return Point{loadFirst(z.re + k, count - k), loadFirst(z.im + k, count - k)}; };
      Point product = read(x) * read(y);
      storeFirst(result.re + k, product.re, count - k);
      storeFirst(result.im + k, product.im, count - k);
    }
  }

  void convolve(Planes<T> input, Planes<T> output, Carver space) const {
    Planes<T> padded = takePlanes(space, plan.points());
    __builtin_memset(padded.re, 0, 2 * plan.planeBytes(plan.points()));
    multiplyPoints(padded, input, chirp, plan.length);
    transformMatrix(padded, padded, space);
    multiplyPoints(padded, padded, filter, plan.points());
    transformMatrix(padded.swapped(), padded.swapped(), space);
    multiplyPoints(output, padded, chirp, plan.length);
  }

  SnugLaunch *launch;
  const FftPlan &plan;
  Carver shared;
  Butterflies<T> down, across;
  /// Root j, and root j * kLongStep.
  FirstRoots shortSteps, longSteps;
  Planes<T> chirp{}, filter{};
};

template <typename T> void transform(SnugLaunch *launch, const FftPlan &plan, bool inverse) {
  auto planesAt = [&](int slot) {
    Planes<T> planes{static_cast<T *>(launch->slots[slot]), static_cast<T *>(launch->slots[slot + 1]), plan.inner};
    return inverse ? planes.swapped() : planes;
  };
  Fft<T>(launch, plan).run(planesAt(0), planesAt(2));
}

} // namespace

extern "C" void snug_fft_f32(SnugLaunch *launch, const FftPlan *plan, int64_t inverse) {
  transform<float>(launch, *plan, inverse);
}
extern "C" void snug_fft_f64(SnugLaunch *launch, const FftPlan *plan, int64_t inverse) {
  transform<double>(launch, *plan, inverse);
}

} // namespace snug::cpu
