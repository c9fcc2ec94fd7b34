//===- Products.c - Calls cuBLASLt, with its workspace in the arena -------===//
//
// Each product gets the library's first choice of kernel when the program is loaded.
// Nothing is timed, so one release on one GPU always gives the same bits.
//
//===----------------------------------------------------------------------===//

#include "Call.h"
#include "CublasLt.h"

#include <dlfcn.h>
#include <stdlib.h>

#define DECLARE(name, ...) cublasStatus_t (*name)(__VA_ARGS__);
static struct {
  SNUG_BLAS_CALLS(DECLARE)
} blas;

struct Product {
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t layouts[SNUG_GPU_MATRICES];
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t choice;
  bool isChosen;
};

static bool openBlas(void) {
  static bool isOpen;
  void *library = isOpen ? NULL : snugOpenLibrary("libcublasLt.so.13", "libcublasLt.so.12");
#define FIND(name, ...)                                                                                                \
  if (!library || !(blas.name = (cublasStatus_t (*)(__VA_ARGS__))dlsym(library, #name)))                               \
    return isOpen;
  SNUG_BLAS_CALLS(FIND)
  return isOpen = true;
}

#define BLAS(call) TRY(blas.call ? SNUG_GPU_PRODUCT_FAILED : SNUG_GPU_OK)
#define SET(kind, object, attribute, type, value)                                                                      \
  BLAS(cublasLt##kind##SetAttribute(object, attribute, &(type){(type)(value)}, sizeof(type)))

static int choose(cublasLtHandle_t handle, const struct SnugGpuProduct *given, struct Product *product) {
  enum { ARRAY_ALIGNMENT = 16 };
  BLAS(cublasLtMatmulDescCreate(&product->operation, given->computeType, given->scaleType));
  BLAS(cublasLtMatmulPreferenceCreate(&product->preference));
  for (int matrix = 0; matrix < SNUG_GPU_MATRICES; ++matrix) {
    const struct SnugGpuLayout *layout = &given->layouts[matrix];
    cublasLtMatrixLayout_t *made = &product->layouts[matrix];
    BLAS(cublasLtMatrixLayoutCreate(made, layout->type, layout->rows, layout->columns, layout->pitch));
    SET(MatrixLayout, *made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, given->batch);
    SET(MatrixLayout, *made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, layout->batchStride);
    SET(MatmulPreference, product->preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + matrix, uint32_t,
        ARRAY_ALIGNMENT);
    if (layout->isTransposed)
      SET(MatmulDesc, product->operation, CUBLASLT_MATMUL_DESC_TRANSA + matrix, int32_t, CUBLAS_OP_T);
  }
  SET(MatmulPreference, product->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, given->workBytes);
  // The other ways of joining a split sum round each part to the result's type.
  SET(MatmulPreference, product->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  int found = 0;
  cublasLtMatrixLayout_t *layouts = product->layouts;
  BLAS(cublasLtMatmulAlgoGetHeuristic(handle, product->operation, layouts[0], layouts[1], layouts[2], layouts[3],
                                      product->preference, 1, &product->choice, &found));
  return found > 0 && product->choice.state == 0 ? SNUG_GPU_OK : SNUG_GPU_PRODUCT_FAILED;
}

void snugChooseProducts(struct Loaded *loaded) {
  const struct SnugGpuProgram *program = loaded->program;
  cublasLtHandle_t handle = NULL;
  if (countProducts(program, /*convolutions=*/false) == 0 || snugIsTurnedOff("SNUG_CUBLAS") || !openBlas() ||
      blas.cublasLtCreate(&handle) != 0)
    return;
  loaded->blas = handle;
  loaded->products = calloc((size_t)program->productCount, sizeof *loaded->products);
  for (int64_t i = 0; loaded->products && i < program->productCount; ++i)
    loaded->products[i].isChosen = program->products[i].convolution.images == 0 &&
                                   choose(handle, &program->products[i], &loaded->products[i]) == SNUG_GPU_OK;
}

bool snugHasProduct(const struct Loaded *loaded, int64_t number) {
  return loaded->products && loaded->products[number].isChosen;
}

int snugMultiply(const struct Call *call, int64_t number, void *const *arrays, void *work) {
  const struct SnugGpuProduct *given = &call->loaded->program->products[number];
  const struct Product *product = &call->loaded->products[number];
  static const float singleOne = 1;
  static const double doubleOne = 1, zero = 0;
  static const int32_t integerOne = 1;
  const void *one = given->scaleType == CUDA_R_32F   ? (const void *)&singleOne
                    : given->scaleType == CUDA_R_64F ? (const void *)&doubleOne
                                                     : &integerOne;
  BLAS(cublasLtMatmul(call->loaded->blas, product->operation, one, arrays[0], product->layouts[0], arrays[1],
                      product->layouts[1], given->hasAddend ? one : &zero, arrays[2], product->layouts[2], arrays[3],
                      product->layouts[3], &product->choice.algo, work, (size_t)given->workBytes, call->stream));
  return SNUG_GPU_OK;
}

void snugFreeProducts(struct Loaded *loaded, bool inDriver) {
  for (int64_t i = 0; loaded->products && i < loaded->program->productCount; ++i) {
    const struct Product *product = &loaded->products[i];
    if (product->operation)
      blas.cublasLtMatmulDescDestroy(product->operation);
    if (product->preference)
      blas.cublasLtMatmulPreferenceDestroy(product->preference);
    for (int matrix = 0; matrix < SNUG_GPU_MATRICES && product->layouts[matrix]; ++matrix)
      blas.cublasLtMatrixLayoutDestroy(product->layouts[matrix]);
  }
  free(loaded->products);
  if (inDriver && loaded->blas)
    blas.cublasLtDestroy(loaded->blas);
}
