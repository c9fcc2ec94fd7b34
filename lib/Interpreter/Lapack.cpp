//===- Lapack.cpp - Factorisations, by LAPACK -----------------------------===//
//
// The signs and order of factors are LAPACK's own choice, so the reference
// calls it too, in the module's precision. It is loaded on first use.
//
//===----------------------------------------------------------------------===//

#include "Operations.h"

#include "snug/Support/Error.h"
#include "snug/Support/FindLapack.h"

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
  /// zheevd has 13 and two lengths; zgesvd has 15 and two.
  static constexpr size_t kMostArguments = 17;
  DType type;
  int64_t batches, roomBytes;
};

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

  // Every routine overwrites its matrix, which is the first result of all but the SVDs.
  Tensor a = c.copy(operands.front()), scales = c.copy(operands.back());
  if (!attrs.findsSingularValues())
    results.front() = a.viewedAs(node.shape());
  // Enough for every routine that takes these, by the formulas in LAPACK's documentation.
  bool wantsReals = isComplex(attrs.type) && (attrs.routine == Routine::Syevd || attrs.findsSingularValues());
  int64_t realCount = wantsReals ? least * (5 * least + 2 * std::max(m, n) + 7) : 0, integerCount = 8 * least + 3;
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
    }
    results.back().as<int32_t>()[c.batch] = int32_t(info);
  }
  return results;
}

} // namespace snug::reference
