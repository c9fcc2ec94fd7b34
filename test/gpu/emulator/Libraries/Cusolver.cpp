//===- Cusolver.cpp - A stand-in for libcusolver, on the host's LAPACK ----===//
//
// Each entry point is defined against its declaration in cusolverDn.h, and
// refuses what cuSOLVER's manual says that it refuses.
//
//===----------------------------------------------------------------------===//

#include <cuda.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <type_traits>
#include <vector>

struct cusolverDnContext {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

struct syevjInfo {};
struct gesvdjInfo {};

namespace {

void require(bool holds, const char *why) {
  if (!holds)
    throw std::runtime_error(why);
}

template <typename Body> cusolverStatus_t guarded(cusolverDnHandle_t handle, Body body) {
  try {
    CUcontext current = nullptr;
    require(cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == handle->context, "the handle is another context's");
    require(cuStreamSynchronize(handle->stream) == CUDA_SUCCESS, "the stream has failed");
    body();
    return CUSOLVER_STATUS_SUCCESS;
  } catch (const std::runtime_error &refusal) {
    std::fprintf(stderr, "emulator: cuSOLVER: %s\n", refusal.what());
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
}

/// The host's copy of an array on the device.
template <typename T> struct Mirror : std::vector<T> {
  Mirror(const T *device, int64_t count) : std::vector<T>(count), address(reinterpret_cast<CUdeviceptr>(device)) {
    require(address % alignof(T) == 0, "a misaligned array");
  }
  Mirror &fetch() {
    require(cuMemcpyDtoH(this->data(), address, this->size() * sizeof(T)) == CUDA_SUCCESS, "cannot read an array");
    return *this;
  }
  void send() const {
    require(cuMemcpyHtoD(address, this->data(), this->size() * sizeof(T)) == CUDA_SUCCESS, "cannot write an array");
  }
  CUdeviceptr address;
};

/// As much as LAPACK needs, and less than the real library asks for.
int workspaceFor(int m, int n) { return 2 * std::min(m, n) * std::min(m, n) + 8 * (m + n) + 64; }

/// The whole workspace is spoilt, so that it shows if it overlaps anything.
template <typename T> void useWorkspace(T *work, int given, int needed) {
  require(given >= needed && reinterpret_cast<uintptr_t>(work) % 256 == 0, "too small or misaligned a workspace");
  Mirror<T> spoilt(work, needed);
  std::fill_n(reinterpret_cast<char *>(spoilt.data()), needed * sizeof(T), -1);
  spoilt.send();
}

template <typename... Arguments> void fortran(void (*routine)(), Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(routine)(arguments...);
}
constexpr size_t kLetter = 1;

void checkExtents(int m, int n, int lda) { require(m >= 0 && n >= 0 && lda >= std::max(m, 1), "bad extents"); }

template <typename T>
void getrf(void (*routine)(), int m, int n, T *matrix, int lda, T *work, int *pivots, int *status) {
  checkExtents(m, n, lda);
  useWorkspace(work, m + n, m + n);
  Mirror a(matrix, int64_t(lda) * n);
  Mirror swaps(pivots, std::min(m, n)), info(status, 1);
  fortran(routine, &m, &n, a.fetch().data(), &lda, swaps.data(), info.data());
  a.send(), swaps.send(), info.send();
}

template <typename T>
void geqrf(void (*routine)(), int m, int n, T *matrix, int lda, T *scales, T *work, int elements, int *status) {
  checkExtents(m, n, lda);
  useWorkspace(work, elements, 64 * n);
  Mirror a(matrix, int64_t(lda) * n), tau(scales, std::min(m, n));
  Mirror info(status, 1);
  fortran(routine, &m, &n, a.fetch().data(), &lda, tau.data(), std::vector<T>(elements).data(), &elements, info.data());
  a.send(), tau.send(), info.send();
}

template <typename T>
void orgqr(void (*routine)(), int m, int n, int k, T *matrix, int lda, const T *scales, T *work, int elements,
           int *status) {
  checkExtents(m, n, lda);
  require(k <= n && n <= m, "too many columns or reflectors");
  useWorkspace(work, elements, 64 * n);
  Mirror a(matrix, int64_t(lda) * n), tau(scales, k);
  Mirror info(status, 1);
  fortran(routine, &m, &n, &k, a.fetch().data(), &lda, tau.fetch().data(), std::vector<T>(elements).data(), &elements,
          info.data());
  a.send(), info.send();
}

template <typename T, typename R>
void syevd(void (*routine)(), cusolverEigMode_t job, cublasFillMode_t triangle, int n, T *matrix, int lda, R *values,
           T *work, int elements, int *status) {
  checkExtents(n, n, lda);
  useWorkspace(work, elements, workspaceFor(n, n));
  Mirror a(matrix, int64_t(lda) * n);
  Mirror w(values, n);
  Mirror info(status, 1);
  const char *jobz = job == CUSOLVER_EIG_MODE_VECTOR ? "V" : "N",
             *uplo = triangle == CUBLAS_FILL_MODE_LOWER ? "L" : "U";
  std::vector<T> space(elements);
  std::vector<R> reals(elements);
  std::vector<int> integers(elements);
  if constexpr (std::is_same_v<T, R>)
    fortran(routine, jobz, uplo, &n, a.fetch().data(), &lda, w.data(), space.data(), &elements, integers.data(),
            &elements, info.data(), kLetter, kLetter);
  else
    fortran(routine, jobz, uplo, &n, a.fetch().data(), &lda, w.data(), space.data(), &elements, reals.data(), &elements,
            integers.data(), &elements, info.data(), kLetter, kLetter);
  a.send(), w.send(), info.send();
}

template <typename T, typename R>
void gesvd(void (*routine)(), char jobu, char jobvt, int m, int n, T *matrix, int lda, R *values, T *left, int ldu,
           T *right, int ldvt, T *work, int elements, int *status) {
  checkExtents(m, n, lda);
  require(m >= n && ldu >= m && ldvt >= n, "a wide matrix, or too small a leading dimension");
  useWorkspace(work, elements, workspaceFor(m, n));
  Mirror a(matrix, int64_t(lda) * n), u(left, jobu == 'N' ? 0 : int64_t(ldu) * (jobu == 'A' ? m : n)),
      vt(right, jobvt == 'N' ? 0 : int64_t(ldvt) * n);
  Mirror s(values, n);
  Mirror info(status, 1);
  std::vector<T> space(elements);
  std::vector<R> reals(elements);
  if constexpr (std::is_same_v<T, R>)
    fortran(routine, &jobu, &jobvt, &m, &n, a.fetch().data(), &lda, s.data(), u.data(), &ldu, vt.data(), &ldvt,
            space.data(), &elements, info.data(), kLetter, kLetter);
  else
    fortran(routine, &jobu, &jobvt, &m, &n, a.fetch().data(), &lda, s.data(), u.data(), &ldu, vt.data(), &ldvt,
            space.data(), &elements, reals.data(), info.data(), kLetter, kLetter);
  a.send(), s.send(), u.send(), vt.send(), info.send();
}

constexpr int kLargestBatchedExtent = 32;

/// The batched methods are the plain ones, given a workspace of the stand-in's own.
template <typename T> struct Scratch {
  explicit Scratch(int elements) : elements(elements) {
    require(cuMemAlloc(&address, elements * sizeof(T)) == CUDA_SUCCESS, "out of memory");
  }
  ~Scratch() { cuMemFree(address); }
  T *get() const { return reinterpret_cast<T *>(address); } // NOLINT(performance-no-int-to-ptr)

  int elements;
  CUdeviceptr address = 0;
};

template <typename T, typename R>
void syevj(void (*routine)(), cusolverEigMode_t job, cublasFillMode_t triangle, int n, T *a, int lda, R *w, T *work,
           int elements, int *info, syevjInfo_t settings, int batch) {
  require(settings && n <= kLargestBatchedExtent, "no settings, or too large a matrix");
  useWorkspace(work, elements, n * n * batch);
  Scratch<T> own(workspaceFor(n, n));
  for (int64_t i = 0; i < batch; ++i)
    syevd(routine, job, triangle, n, a + i * lda * n, lda, w + i * n, own.get(), own.elements, info + i);
}

template <typename T, typename R>
void gesvdj(void (*routine)(), cusolverEigMode_t job, int m, int n, T *a, int lda, R *s, T *u, int ldu, T *v, int ldv,
            T *work, int elements, int *info, gesvdjInfo_t settings, int batch) {
  require(settings && std::max(m, n) <= kLargestBatchedExtent && ldv == n, "no settings, or too large a matrix");
  useWorkspace(work, elements, m);
  Scratch<T> own(workspaceFor(m, n));
  char mode = job == CUSOLVER_EIG_MODE_VECTOR ? 'A' : 'N';
  for (int64_t i = 0; i < batch; ++i) {
    T *right = v + i * n * n;
    gesvd(routine, mode, mode, m, n, a + i * lda * n, lda, s + i * n, u + i * ldu * m, ldu, right, n, own.get(),
          own.elements, info + i);
    if (mode == 'N')
      continue;
    Mirror adjoint(right, int64_t(n) * n), plain(right, int64_t(n) * n);
    adjoint.fetch();
    for (int at = 0; at < n * n; ++at) {
      plain[at] = adjoint[at % n * n + at / n];
      if constexpr (!std::is_same_v<T, R>)
        plain[at].y = -plain[at].y;
    }
    plain.send();
  }
}

} // namespace

cusolverStatus_t cusolverDnCreateSyevjInfo(syevjInfo_t *settings) {
  *settings = new syevjInfo;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnDestroySyevjInfo(syevjInfo_t settings) {
  delete settings;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnCreateGesvdjInfo(gesvdjInfo_t *settings) {
  *settings = new gesvdjInfo;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnDestroyGesvdjInfo(gesvdjInfo_t settings) {
  delete settings;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *handle) {
  *handle = new cusolverDnContext;
  return cuCtxGetCurrent(&(*handle)->context) == CUDA_SUCCESS ? CUSOLVER_STATUS_SUCCESS
                                                              : CUSOLVER_STATUS_NOT_INITIALIZED;
}
cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENTRY(name, body, ...)                                                                                         \
  cusolverStatus_t cusolverDn##name(cusolverDnHandle_t handle, __VA_ARGS__) {                                          \
    return guarded(handle, [&] { body; });                                                                             \
  }

#define ROUTINES(X, x, T, R, ORGQR, SYEVD, SYEVJ)                                                                      \
  extern "C" void x##getrf_(), x##geqrf_(), x##ORGQR##_(), x##SYEVD##_(), x##gesvd_();                                 \
  ENTRY(X##SYEVJ##Batched_bufferSize, *size = n * n * batch, cusolverEigMode_t, cublasFillMode_t, int n, const T *,    \
        int, const R *, int *size, syevjInfo_t, int batch)                                                             \
  ENTRY(X##gesvdjBatched_bufferSize, *size = m, cusolverEigMode_t, int m, int, const T *, int, const R *, const T *,   \
        int, const T *, int, int *size, gesvdjInfo_t, int)                                                             \
  ENTRY(X##SYEVJ##Batched, syevj(x##SYEVD##_, job, uplo, n, a, lda, w, work, size, info, settings, batch),             \
        cusolverEigMode_t job, cublasFillMode_t uplo, int n, T *a, int lda, R *w, T *work, int size, int *info,        \
        syevjInfo_t settings, int batch)                                                                               \
  ENTRY(X##gesvdjBatched, gesvdj(x##gesvd_, job, m, n, a, lda, s, u, ldu, v, ldv, work, size, info, settings, batch),  \
        cusolverEigMode_t job, int m, int n, T *a, int lda, R *s, T *u, int ldu, T *v, int ldv, T *work, int size,     \
        int *info, gesvdjInfo_t settings, int batch)                                                                   \
  ENTRY(X##getrf_bufferSize, *size = m + n, int m, int n, T *, int, int *size)                                         \
  ENTRY(X##geqrf_bufferSize, *size = 64 * n, int, int n, T *, int, int *size)                                          \
  ENTRY(X##ORGQR##_bufferSize, *size = 64 * n, int, int n, int, const T *, int, const T *, int *size)                  \
  ENTRY(X##SYEVD##_bufferSize, *size = workspaceFor(n, n), cusolverEigMode_t, cublasFillMode_t, int n, const T *, int, \
        const R *, int *size)                                                                                          \
  ENTRY(X##gesvd_bufferSize, *size = workspaceFor(m, n), int m, int n, int *size)                                      \
  ENTRY(X##getrf, getrf(x##getrf_, m, n, a, lda, work, pivots, info), int m, int n, T *a, int lda, T *work,            \
        int *pivots, int *info)                                                                                        \
  ENTRY(X##geqrf, geqrf(x##geqrf_, m, n, a, lda, tau, work, size, info), int m, int n, T *a, int lda, T *tau, T *work, \
        int size, int *info)                                                                                           \
  ENTRY(X##ORGQR, orgqr(x##ORGQR##_, m, n, k, a, lda, tau, work, size, info), int m, int n, int k, T *a, int lda,      \
        const T *tau, T *work, int size, int *info)                                                                    \
  ENTRY(X##SYEVD, syevd(x##SYEVD##_, job, uplo, n, a, lda, w, work, size, info), cusolverEigMode_t job,                \
        cublasFillMode_t uplo, int n, T *a, int lda, R *w, T *work, int size, int *info)                               \
  ENTRY(X##gesvd, gesvd(x##gesvd_, jobu, jobvt, m, n, a, lda, s, u, ldu, vt, ldvt, work, size, info),                  \
        signed char jobu, signed char jobvt, int m, int n, T *a, int lda, R *s, T *u, int ldu, T *vt, int ldvt,        \
        T *work, int size, R *, int *info)
// NOLINTEND(bugprone-macro-parentheses)

ROUTINES(S, s, float, float, orgqr, syevd, syevj)
ROUTINES(D, d, double, double, orgqr, syevd, syevj)
ROUTINES(C, c, cuComplex, float, ungqr, heevd, heevj)
ROUTINES(Z, z, cuDoubleComplex, double, ungqr, heevd, heevj)
