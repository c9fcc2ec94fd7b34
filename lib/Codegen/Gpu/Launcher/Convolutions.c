//===- Convolutions.c - Calls cuDNN, with its workspace in the arena ------===//
//
// Both algorithms are implicit products on tensor cores, and give the same bits on
// each run. One that wants more workspace than the plan holds is not used.
//
//===----------------------------------------------------------------------===//

#include "Call.h"
#include "CublasLt.h"
#include "Cudnn.h"

#include <dlfcn.h>
#include <stdlib.h>

#define DECLARE(name, ...) cudnnStatus_t (*name)(__VA_ARGS__);
static struct {
  SNUG_DNN_CALLS(DECLARE)
} dnn;

enum { FORWARD = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, TO_FILTER = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 };

struct Convolution {
  cudnnTensorDescriptor_t image, output;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t window;
  bool isChosen;
};

static bool openDnn(void) {
  static bool isOpen;
  void *library = isOpen ? NULL : snugOpenLibrary("libcudnn.so.9", "libcudnn.so.8");
#define FIND(name, ...)                                                                                                \
  if (!library || !(dnn.name = (cudnnStatus_t (*)(__VA_ARGS__))dlsym(library, #name)))                                 \
    return isOpen;
  SNUG_DNN_CALLS(FIND)
  return isOpen = true;
}

#define DNN(call) TRY(dnn.call ? SNUG_GPU_PRODUCT_FAILED : SNUG_GPU_OK)
#define BOTH(member) (int)shape->sides[0].member, (int)shape->sides[1].member

static int choose(cudnnHandle_t handle, const struct SnugGpuProduct *given, struct Convolution *made) {
  const struct SnugGpuConvolution *shape = &given->convolution;
  int images = (int)shape->images, channels = (int)shape->channels, features = (int)shape->features;
  int64_t factors = given->layouts[SNUG_GPU_LEFT_FACTOR].type;
  cudnnDataType_t type = factors == CUDA_R_16F    ? CUDNN_DATA_HALF
                         : factors == CUDA_R_16BF ? CUDNN_DATA_BFLOAT16
                                                  : CUDNN_DATA_FLOAT;
  DNN(cudnnCreateTensorDescriptor(&made->image));
  DNN(cudnnCreateTensorDescriptor(&made->output));
  DNN(cudnnCreateFilterDescriptor(&made->filter));
  DNN(cudnnCreateConvolutionDescriptor(&made->window));
  DNN(cudnnSetTensor4dDescriptor(made->image, CUDNN_TENSOR_NHWC, type, images, channels, BOTH(image)));
  DNN(cudnnSetTensor4dDescriptor(made->output, CUDNN_TENSOR_NHWC, type, images, features, BOTH(output)));
  DNN(cudnnSetFilter4dDescriptor(made->filter, type, CUDNN_TENSOR_NHWC, features, channels, BOTH(taps)));
  DNN(cudnnSetConvolution2dDescriptor(made->window, BOTH(padding), BOTH(stride), BOTH(dilation),
                                      CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  DNN(cudnnSetConvolutionMathType(made->window, CUDNN_TENSOR_OP_MATH));
  size_t bytes = 0;
  if (shape->makesFilter)
    DNN(cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, made->image, made->output, made->window, made->filter,
                                                       TO_FILTER, &bytes));
  else
    DNN(cudnnGetConvolutionForwardWorkspaceSize(handle, made->image, made->filter, made->window, made->output, FORWARD,
                                                &bytes));
  return bytes <= (size_t)given->workBytes ? SNUG_GPU_OK : SNUG_GPU_PRODUCT_FAILED;
}

void snugChooseConvolutions(struct Loaded *loaded) {
  const struct SnugGpuProgram *program = loaded->program;
  cudnnHandle_t handle = NULL;
  if (countProducts(program, /*convolutions=*/true) == 0 || snugIsTurnedOff("SNUG_CUDNN") || !openDnn() ||
      dnn.cudnnCreate(&handle) != 0)
    return;
  loaded->dnn = handle;
  loaded->convolutions = calloc((size_t)program->productCount, sizeof *loaded->convolutions);
  for (int64_t i = 0; loaded->convolutions && i < program->productCount; ++i)
    loaded->convolutions[i].isChosen = program->products[i].convolution.images > 0 &&
                                       choose(handle, &program->products[i], &loaded->convolutions[i]) == SNUG_GPU_OK;
}

bool snugHasConvolution(const struct Loaded *loaded, int64_t number) {
  return loaded->convolutions && loaded->convolutions[number].isChosen;
}

static int convolveLocked(const struct Call *call, int64_t number, void *const *arrays, void *work) {
  static const float one = 1, zero = 0;
  const struct SnugGpuProduct *given = &call->loaded->program->products[number];
  const struct Convolution *made = &call->loaded->convolutions[number];
  cudnnHandle_t handle = call->loaded->dnn;
  void *image = arrays[SNUG_GPU_LEFT_FACTOR], *other = arrays[SNUG_GPU_RIGHT_FACTOR], *result = arrays[SNUG_GPU_RESULT];
  DNN(cudnnSetStream(handle, call->stream));
  if (given->convolution.makesFilter)
    DNN(cudnnConvolutionBackwardFilter(handle, &one, made->image, image, made->output, other, made->window, TO_FILTER,
                                       work, (size_t)given->workBytes, &zero, made->filter, result));
  else
    DNN(cudnnConvolutionForward(handle, &one, made->image, image, made->filter, other, made->window, FORWARD, work,
                                (size_t)given->workBytes, &zero, made->output, result));
  return SNUG_GPU_OK;
}

int snugConvolve(const struct Call *call, int64_t number, void *const *arrays, void *work) {
  pthread_mutex_lock(&call->loaded->lock);
  int status = convolveLocked(call, number, arrays, work);
  pthread_mutex_unlock(&call->loaded->lock);
  return status;
}

void snugFreeConvolutions(struct Loaded *loaded, bool inDriver) {
  for (int64_t i = 0; loaded->convolutions && i < loaded->program->productCount; ++i) {
    const struct Convolution *made = &loaded->convolutions[i];
    if (made->image)
      dnn.cudnnDestroyTensorDescriptor(made->image);
    if (made->output)
      dnn.cudnnDestroyTensorDescriptor(made->output);
    if (made->filter)
      dnn.cudnnDestroyFilterDescriptor(made->filter);
    if (made->window)
      dnn.cudnnDestroyConvolutionDescriptor(made->window);
  }
  free(loaded->convolutions);
  if (inDriver && loaded->dnn)
    dnn.cudnnDestroy(loaded->dnn);
}
