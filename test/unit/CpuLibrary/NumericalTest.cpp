//===- NumericalTest.cpp - FFTs, triangular solves, Cholesky factors and LAPACK -===//

#include "Harness.h"

#include "snug/Interpreter/Compare.h"

#include <gtest/gtest.h>

#include <cmath>

namespace snug::testing {
namespace {

using enum DType;

void checkFft(DType type, Lines lines, bool inverse) {
  Shape shape{type, {lines.outer, lines.length, lines.inner}};
  SCOPED_TRACE(shape.str());
  Tensors inputs{randomTensor(shape, 1), randomTensor(shape, 2)};
  expectKernelGives({.inPlace = true, .body = FftKernel{lines, inverse}}, inputs,
                    interpretOne(Op::PlanarFft, inputs, {shape, shape}, PlanarFftAttrs{1, inverse}));
}

TEST(Fft, EveryRadix) {
  for (int64_t length : {1, 2, 8, 45, 61, 154, 768})
    checkFft(length % 2 ? F64 : F32, {19, length, 1}, length % 3 == 0);
}

TEST(Fft, LinesSideBySide) {
  checkFft(F32, {1, 60, 37}, false);
  checkFft(F64, {5, 12, 3}, true);
}

TEST(Fft, LongLines) {
  checkFft(F32, {2, 6000, 1}, false);
  checkFft(F64, {1, 1 << 15, 1}, true);
  checkFft(F64, {1, 61 * 59, 2}, false);
}

TEST(Fft, LargePrimeFactors) {
  checkFft(F32, {4, 67, 1}, true);
  checkFft(F64, {2, 2 * 101, 3}, false);
  checkFft(F64, {1, 10007, 1}, false);
}

/// Well conditioned in either triangle, with or without its diagonal, and positive definite.
Tensor dominantMatrices(DType type, int64_t batch, int64_t size) {
  Tensor a = randomTensor({type, {batch, size, size}}, 1);
  auto scale = [&](auto *elements) {
    for (int64_t i = 0; i < batch * size * size; ++i)
      elements[i] = i / size % size == i % size ? elements[i] + 3 : elements[i] / size;
  };
  type == F32 ? scale(a.as<float>()) : scale(a.as<double>());
  return a;
}

void checkSolve(DType type, int64_t batch, int64_t size, int64_t lines, TriangularSolveAttrs attrs) {
  Shape shape{type, {batch, attrs.left ? size : lines, attrs.left ? lines : size}};
  SCOPED_TRACE(shape.str());
  Tensors inputs{dominantMatrices(type, batch, size), randomTensor(shape, 2)};
  expectKernelGives({.inPlace = true, .body = TriangularSolveKernel{batch, shape.dims[1], shape.dims[2], attrs}},
                    inputs, interpretOne(Op::TriangularSolve, inputs, {shape}, attrs));
}

TEST(TriangularSolve, EveryForm) {
  for (int form = 0; form < 8; ++form) {
    SCOPED_TRACE(form);
    TriangularSolveAttrs attrs{bool(form & 1), bool(form & 2), bool(form & 4), form % 3 == 0};
    checkSolve(F32, 2, 23, 70, attrs);
    checkSolve(form % 2 ? F32 : F64, 21, 4 * form + 1, 1 + form % 3, attrs);
    checkSolve(F64, 1, form % 3 ? 300 : 1100, form < 4 ? 1 : 35, attrs);
  }
}

void checkCholesky(const Tensor &a) {
  SCOPED_TRACE(a.shape().str());
  expectKernelGives({.inPlace = true, .body = CholeskyKernel{a.shape().dims[0], a.shape().dims[1]}}, {a},
                    interpretOne(Op::Cholesky, {a}, {a.shape()}, {}));
}

TEST(Cholesky, OneOrManyMatrices) {
  checkCholesky(dominantMatrices(F32, 5, 1));
  checkCholesky(dominantMatrices(F32, 4, 70));
  checkCholesky(dominantMatrices(F32, 37, 32));
  checkCholesky(dominantMatrices(F64, 9, 3));
  checkCholesky(dominantMatrices(F64, 1, 333));
}

TEST(Cholesky, GivesNaNsFromTheFirstPivotThatIsNotPositive) {
  for (auto [batch, size] : {std::pair(1, 50), {11, 30}}) {
    Tensor a = dominantMatrices(F64, batch, size);
    a.as<double>()[20 * size + 20] = -1;
    checkCholesky(a);
  }
}

/// Matrices are given as LAPACK counts them. A complex array is passed as pairs of reals.
class Lapack : public ::testing::TestWithParam<DType> {
protected:
  using Routine = LapackAttrs::Routine;
  static constexpr int64_t kBatch = 2;

  Shape elements(Dims dims) const {
    dims.insert(dims.begin(), kBatch);
    if (isComplex(GetParam()))
      dims.push_back(2);
    return {realType(GetParam()), dims};
  }
  Shape matrix(int64_t rows, int64_t columns) const { return elements({columns, rows}); }
  Shape reals(int64_t count) const { return {realType(GetParam()), {kBatch, count}}; }
  static Shape info() { return {S32, {kBatch}}; }

  void check(Routine routine, char mode, ArrayRef<Shape> operands, ArrayRef<Shape> results) const {
    Tensors inputs;
    for (const Shape &shape : operands)
      inputs.push_back(randomTensor(shape, 1));
    LapackAttrs attrs{routine, GetParam(), mode, 1};
    expectKernelGives({.body = LapackKernel{attrs, kBatch, operands[0].dims[2], operands[0].dims[1]}}, inputs,
                      interpretOne(Op::Lapack, inputs, results, attrs));
  }
};

TEST_P(Lapack, EveryRoutine) {
  check(Routine::Getrf, 0, {matrix(9, 5)}, {matrix(9, 5), {S32, {kBatch, 5}}, info()});
  check(Routine::Geqrf, 0, {matrix(5, 9)}, {matrix(5, 9), elements({5})});
  check(Routine::Orgqr, 0, {matrix(9, 5), elements({4})}, {matrix(9, 5)});
  check(Routine::Syevd, 'L', {matrix(7, 7)}, {matrix(7, 7), reals(7), info()});
  check(Routine::Gesdd, 'N', {matrix(40, 30)}, {reals(30), info()});
  check(Routine::Gesdd, 'S', {matrix(5, 30)}, {reals(5), matrix(5, 5), matrix(5, 30), info()});
  check(Routine::Gesdd, 'A', {matrix(30, 4)}, {reals(4), matrix(30, 30), matrix(4, 4), info()});
}

INSTANTIATE_TEST_SUITE_P(Types, Lapack, ::testing::Values(F32, C128));

} // namespace
} // namespace snug::testing
