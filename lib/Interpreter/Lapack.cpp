//===- Lapack.cpp - Factorisations, by LAPACK -----------------------------===//
//
// The signs and order of factors are LAPACK's own choice, so the reference
// calls it too, in the module's precision. It is loaded on first use.
//
//===----------------------------------------------------------------------===//

#include "Element.h"
#include "Operations.h"

#include "snug/Support/Error.h"
#include "snug/Support/FindLapack.h"

#include <llvm/ADT/StringExtras.h>

namespace snug::reference {
namespace {

using Arguments = std::vector<const void *>;

const SnugLapack &findLapack() {
  if (const SnugLapack *lapack = snug_find_lapack())
    return *lapack;
  throw Error(ExitCode::Unsupported, "",
              "this module calls LAPACK, and none was found\nnote: install one, as with "
              "apt-get install libopenblas0, or set SNUG_LAPACK to its path");
}

/// Calls routines for one element type on one matrix of a batch at a time.
class Caller {
public:
  Caller(DType type, int64_t batches, int64_t side)
      : type(type), batches(batches), roomBytes(snug_lapack_room(side * byteWidth(type))) {}

  /// Zeros, with room after them.
  Tensor array(const Shape &shape) const {
    return filled({DType::U8, {shape.bytes() + roomBytes}}, {}).prefixAs(shape);
  }

  Tensor copy(const Tensor &x) const {
    Tensor result = array(x.shape());
    std::copy_n(x.data(), x.shape().bytes(), result.data());
    return result;
  }

  int64_t batch = 0;
  const void *at(const Tensor &x) const { return x.data() + x.shape().bytes() / batches * batch; }

  /// Fortran takes every argument by pointer, then the length of each character argument by value.
  void call(const char *realName, const char *complexName, Arguments arguments) const {
    char prefix = infoOf(type).lapackPrefix;
    std::string name = prefix + std::string(isComplex(type) ? complexName : realName) + "_";
    void *routine = snug_lapack_routine(&findLapack(), name.c_str());
    if (!routine)
      throw Error(ExitCode::Unsupported, "", "this module calls " + name + ", which the LAPACK in use lacks");
    arguments.resize(kMostArguments, reinterpret_cast<const void *>(uintptr_t(1)));
    [&]<size_t... I>(std::index_sequence<I...>) {
      reinterpret_cast<void (*)(decltype((void)I, Arguments::value_type())...)>(routine)(arguments[I]...);
    }(std::make_index_sequence<kMostArguments>());
  }

  /// For a routine whose `before` arguments are followed by a work array and its length: asks for that length first.
  void callWithWork(const char *realName, const char *complexName, const Arguments &before, const Arguments &after) {
    auto callWith = [&](const Tensor &work, int64_t length) {
      Arguments arguments = before;
      arguments.insert(arguments.end(), {work.data(), &length});
      arguments.insert(arguments.end(), after.begin(), after.end());
      call(realName, complexName, arguments);
    };
    Tensor wanted = array({type, {}});
    callWith(wanted, -1);
    // The length comes back as a float, which may have been rounded down.
    int64_t length = int64_t(convert(wanted, DType::F64).numberAt(0) * 1.01) + 1;
    callWith(array({type, {length}}), length);
  }

private:
  /// zgesvd and the Schur forms have 15, and two lengths.
  static constexpr size_t kMostArguments = 17;
  DType type;
  int64_t batches, roomBytes;
};

/// A real matrix's conjugate eigenvectors share two columns, of which the first has the positive imaginary eigenvalue.
Tensor asComplexVectors(const Tensor &packed, const Tensor &imaginary, const Shape &shape) {
  Tensor result(shape), parts = result.viewedAs({packed.shape().type, {2 * shape.elements()}});
  int64_t n = imaginary.shape().dims.back();
  for (int64_t i = 0; i < shape.elements(); ++i) {
    double sign = imaginary.numberAt(i / n), x = packed.numberAt(i);
    bool isFirst = sign > 0 && i / n % n < n - 1, isSecond = sign < 0 && i / n % n > 0;
    store(parts, 2 * i, {encodeNumber(parts.shape().type, isSecond ? packed.numberAt(i - n) : x)});
    store(parts, 2 * i + 1, {encodeNumber(parts.shape().type, isFirst ? packed.numberAt(i + n) : isSecond ? -x : 0)});
  }
  return result;
}

/// Geev or Gees, for one matrix. `vectors` are the left and the right ones, or else the first is Schur's.
void findEigenvalues(Caller &c, const LapackAttrs &attrs, const int64_t &n, const Tensor &a, ArrayRef<Tensor> values,
                     ArrayRef<Tensor> vectors, const Tensor &reals, int64_t &info) {
  bool isSchur = attrs.routine == LapackAttrs::Routine::Gees;
  int64_t sorted = 0;
  Arguments before = isSchur ? Arguments{&attrs.mode, "N", nullptr, &n, c.at(a), &n, &sorted}
                             : Arguments{attrs.mode == 'L' || attrs.mode == 'B' ? "V" : "N",
                                         attrs.mode == 'R' || attrs.mode == 'B' ? "V" : "N", &n, c.at(a), &n};
  for (const Tensor &part : values)
    before.push_back(c.at(part));
  for (const Tensor &side : vectors.take_front(isSchur ? 1 : 2))
    before.insert(before.end(), {c.at(side), &n});
  Arguments after(isComplex(attrs.type), reals.data());
  after.insert(after.end(), isSchur, nullptr);
  after.push_back(&info);
  c.callWithWork(isSchur ? "gees" : "geev", isSchur ? "gees" : "geev", before, after);
}

} // namespace

Tensors lapack(const Node &node, ArrayRef<Tensor> operands) {
  using Routine = LapackAttrs::Routine;
  const auto &attrs = node.as<LapackAttrs>();
  const Dims &dims = operands.front().shape().dims;
  int64_t n = dims[attrs.batchRank], m = dims[attrs.batchRank + 1], least = std::min(m, n);
  int64_t batches = product(ArrayRef(dims).take_front(attrs.batchRank));
  Caller c(attrs.type, batches, std::max(m, n));
  Tensors results;
  for (const Shape &shape : node.shapes)
    results.push_back(c.array(shape));
  if (product(dims) == 0)
    return results;

  // Every routine overwrites its matrix, which is the first result of most.
  Tensor a = c.copy(operands.front()), scales = c.copy(operands.back());
  if (!attrs.findsSingularValues() && attrs.routine != Routine::Geev)
    results.front() = a.viewedAs(node.shape());
  bool isEigenproblem = attrs.routine == Routine::Geev || attrs.routine == Routine::Gees;
  size_t valueCount = isComplex(attrs.type) ? 1 : 2;
  Tensors vectors;
  if (isEigenproblem)
    vectors = {c.copy(a), c.copy(a)};
  // Enough for every routine that takes these, by the formulas in LAPACK's documentation.
  bool wantsReals = isComplex(attrs.type) && attrs.routine > Routine::Orgqr;
  int64_t realCount = wantsReals ? least * (5 * least + 2 * std::max(m, n) + 7) : 0, integerCount = 8 * n + 3, one = 1;
  Tensor reals = c.array({realType(attrs.type), {realCount}}), integers = c.array({DType::S64, {integerCount}});
  for (int64_t info = 0; c.batch < batches; ++c.batch) {
    switch (attrs.routine) {
    case Routine::Getrf:
      c.call("getrf", "getrf", {&m, &n, c.at(a), &m, integers.data(), &info});
      for (int64_t i = 0; i < least; ++i)
        results[1].as<int32_t>()[c.batch * least + i] = integers.as<int32_t>()[i * findLapack().integerBytes / 4];
      break;
    case Routine::Geqrf:
      c.callWithWork("geqrf", "geqrf", {&m, &n, c.at(a), &m, c.at(results[1])}, {&info});
      continue;
    case Routine::Orgqr: {
      int64_t reflectors = scales.shape().dims[attrs.batchRank];
      c.callWithWork("orgqr", "ungqr", {&m, &n, &reflectors, c.at(a), &m, c.at(scales)}, {&info});
      continue;
    }
    case Routine::Syevd: {
      Arguments after{integers.data(), &integerCount, &info};
      if (wantsReals)
        after.insert(after.begin(), {reals.data(), &realCount});
      c.callWithWork("syevd", "heevd", {"V", &attrs.mode, &n, c.at(a), &n, c.at(results[1])}, after);
      break;
    }
    case Routine::Gesdd:
    case Routine::Gesvd: {
      const void *u = attrs.mode == 'N' ? nullptr : c.at(results[1]), *vt = u ? c.at(results[2]) : nullptr;
      int64_t vtRows = attrs.mode == 'A' ? n : least;
      Arguments before{&attrs.mode, &m, &n, c.at(a), &m, c.at(results[0]), u, &m, vt, &vtRows}, after{&info};
      bool iterates = attrs.routine == Routine::Gesvd;
      if (iterates)
        before.insert(before.begin(), &attrs.mode);
      else
        after.insert(after.begin(), integers.data());
      if (wantsReals)
        after.insert(after.begin(), reals.data());
      const char *name = iterates ? "gesvd" : "gesdd";
      c.callWithWork(name, name, before, after);
      break;
    }
    case Routine::Geev:
      findEigenvalues(c, attrs, n, a, ArrayRef(results).take_front(valueCount), vectors, reals, info);
      break;
    case Routine::Gees:
      findEigenvalues(c, attrs, n, a, ArrayRef(results).drop_back().take_back(valueCount), vectors, reals, info);
      break;
    case Routine::Gehrd:
      c.callWithWork("gehrd", "gehrd", {&n, &one, &n, c.at(a), &n, c.at(results[1])}, {&info});
      break;
    case Routine::Sytrd:
      c.callWithWork("sytrd", "hetrd",
                     {&attrs.mode, &n, c.at(a), &n, c.at(results[1]), c.at(results[2]), c.at(results[3])}, {&info});
      break;
    case Routine::Geqp3: {
      std::fill_n(integers.as<int64_t>(), n, 0);
      auto pivot = [&](int64_t i) -> int32_t & { return integers.as<int32_t>()[i * findLapack().integerBytes / 4]; };
      for (int64_t i = 0; i < n; ++i)
        pivot(i) = operands[1].as<int32_t>()[c.batch * n + i];
      c.callWithWork("geqp3", "geqp3", {&m, &n, c.at(a), &m, integers.data(), c.at(results[2])},
                     wantsReals ? Arguments{reals.data(), &info} : Arguments{&info});
      for (int64_t i = 0; i < n; ++i)
        results[1].as<int32_t>()[c.batch * n + i] = pivot(i);
      continue;
    }
    case Routine::Ormqr: {
      int64_t reflectors = scales.shape().dims[attrs.batchRank];
      bool isLeft = llvm::toUpper(attrs.mode) == 'L';
      const char *form = llvm::isUpper(attrs.mode) ? "N" : isComplex(attrs.type) ? "C" : "T";
      if (vectors.empty())
        vectors = {c.copy(operands[1])};
      c.callWithWork("ormqr", "unmqr",
                     {isLeft ? "L" : "R", form, &m, &n, &reflectors, c.at(vectors[0]), isLeft ? &m : &n, c.at(scales),
                      c.at(a), &m},
                     {&info});
      continue;
    }
    }
    results.back().as<int32_t>()[c.batch] = int32_t(info);
  }

  if (attrs.routine == Routine::Gees && attrs.mode != 'N')
    results[1] = vectors[0];
  for (size_t r = valueCount; attrs.routine == Routine::Geev && r + 1 < results.size(); ++r) {
    const Tensor &side = vectors[attrs.mode == 'R' ? 1 : r - valueCount];
    results[r] = isComplex(attrs.type) ? side : asComplexVectors(side, results[1], node.shapes[r]);
  }
  return results;
}

} // namespace snug::reference
