//===- Cudnn.cpp - A stand-in for libcudnn, on the host's BLAS ------------===//
//
// Each entry point is defined against its declaration in cudnn.h. It knows only
// dense arrays with their channels last. XLA's plug-in needs it too, to start.
//
//===----------------------------------------------------------------------===//

#include "StandIn.h"

#include <cudnn.h>

struct cudnnContext {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

struct cudnnTensorStruct {
  cudaDataType type = CUDA_R_32F;
  int count = 0, channels = 0, height = 0, width = 0;

  size_t size() const { return size_t(count) * channels * height * width; }
  std::vector<double> read(const void *array) const {
    std::vector<double> values(size());
    transferLine(type, array, 0, values, false);
    return values;
  }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  struct Side {
    int padding, stride, dilation;
    int outputFor(int image, int taps) const {
      return 1 + (image + 2 * padding - ((taps - 1) * dilation + 1)) / stride;
    }
  } down, across;
};

namespace {

constexpr size_t kWorkspaceBytes = 50000;

template <typename T> cudnnStatus_t create(T **object) {
  *object = new T();
  return CUDNN_STATUS_SUCCESS;
}

template <typename T> cudnnStatus_t destroy(T *object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(cudnnTensorStruct &tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h,
                       int w) {
  tensor = {type == CUDNN_DATA_HALF ? CUDA_R_16F : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F, n, c, h, w};
  return format == CUDNN_TENSOR_NHWC && std::min({n, c, h, w}) > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

struct Problem {
  const cudnnTensorStruct &image, &filter, &output;
  const cudnnConvolutionStruct &window;

  cudnnStatus_t ask(const char *function, size_t *bytes) const {
    *bytes = kWorkspaceBytes;
    bool agrees = image.type == filter.type && image.type == output.type && image.count == output.count &&
                  image.channels == filter.channels && output.channels == filter.count &&
                  output.height == window.down.outputFor(image.height, filter.height) &&
                  output.width == window.across.outputFor(image.width, filter.width);
    return !agrees ? CUDNN_STATUS_BAD_PARAM : isRefused(function) ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
  }

  /// What the filter meets at each pixel of one row of the output.
  std::vector<double> patchesOf(const std::vector<double> &pixels, int member, int row) const {
    std::vector<double> patches;
    for (int column = 0; column < output.width; ++column)
      for (int tap = 0; tap < filter.height * filter.width; ++tap) {
        int y = row * window.down.stride + tap / filter.width * window.down.dilation - window.down.padding;
        int x = column * window.across.stride + tap % filter.width * window.across.dilation - window.across.padding;
        patches.resize(patches.size() + image.channels);
        if (y >= 0 && y < image.height && x >= 0 && x < image.width)
          std::copy_n(&pixels[((size_t(member) * image.height + y) * image.width + x) * image.channels], image.channels,
                      patches.end() - image.channels);
      }
    return patches;
  }

  cudnnStatus_t run(cudnnHandle_t handle, const void *alpha, const void *beta, const void *x, const void *other,
                    void *result, void *workspace, size_t bytes, bool makesFilter) const try {
    startCall(handle->context, handle->stream, workspace, bytes, kWorkspaceBytes);
    require(*static_cast<const float *>(beta) == 0, "only a beta of 0 is known here");
    const cudnnTensorStruct &wanted = makesFilter ? filter : output;
    std::vector<double> pixels = image.read(x), given = (makesFilter ? output : filter).read(other),
                        made(wanted.size());
    const double scale = *static_cast<const float *>(alpha), one = 1;
    const int terms = filter.height * filter.width * filter.channels, features = filter.count;
    for (int row = 0; row < output.count * output.height; ++row) {
      std::vector<double> patches = patchesOf(pixels, row / output.height, row % output.height);
      size_t first = size_t(row) * output.width * features;
      if (makesFilter)
        dgemm_("N", "T", &terms, &features, &output.width, &scale, patches.data(), &terms, &given[first], &features,
               &one, made.data(), &terms);
      else
        dgemm_("T", "N", &features, &output.width, &terms, &scale, given.data(), &terms, patches.data(), &terms, &one,
               &made[first], &features);
    }
    transferLine(wanted.type, result, 0, made, true);
    return CUDNN_STATUS_SUCCESS;
  } catch (const std::runtime_error &refusal) {
    std::fprintf(stderr, "emulator: cuDNN: %s\n", refusal.what());
    return CUDNN_STATUS_BAD_PARAM;
  }
};

} // namespace

cudnnStatus_t cudnnGetProperty(libraryPropertyType part, int *value) {
  *value = part == MAJOR_VERSION ? CUDNN_MAJOR : 99;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  create(handle);
  return cuCtxGetCurrent(&(*handle)->context) == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) { return create(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) { return create(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *window) { return create(window); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return destroy(tensor); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return destroy(filter); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) { return destroy(window); }

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(*tensor, format, type, n, c, h, w);
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(*filter, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int padDown, int padAcross,
                                              int strideDown, int strideAcross, int dilationDown, int dilationAcross,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t computeType) {
  *window = {{padDown, strideDown, dilationDown}, {padAcross, strideAcross, dilationAcross}};
  return mode == CUDNN_CROSS_CORRELATION && computeType == CUDNN_DATA_FLOAT ? CUDNN_STATUS_SUCCESS
                                                                            : CUDNN_STATUS_NOT_SUPPORTED;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t image,
                                                      cudnnFilterDescriptor_t filter,
                                                      cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t output, cudnnConvolutionFwdAlgo_t,
                                                      size_t *bytes) {
  return Problem{*image, *filter, *output, *window}.ask(__func__, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t image,
                                                             cudnnTensorDescriptor_t output,
                                                             cudnnConvolutionDescriptor_t window,
                                                             cudnnFilterDescriptor_t filter,
                                                             cudnnConvolutionBwdFilterAlgo_t, size_t *bytes) {
  return Problem{*image, *filter, *output, *window}.ask(__func__, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t image,
                                      const void *x, cudnnFilterDescriptor_t filter, const void *w,
                                      cudnnConvolutionDescriptor_t window, cudnnConvolutionFwdAlgo_t, void *workspace,
                                      size_t bytes, const void *beta, cudnnTensorDescriptor_t output, void *y) {
  return Problem{*image, *filter, *output, *window}.run(handle, alpha, beta, x, w, y, workspace, bytes, false);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t image,
                                             const void *x, cudnnTensorDescriptor_t output, const void *dy,
                                             cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdFilterAlgo_t,
                                             void *workspace, size_t bytes, const void *beta,
                                             cudnnFilterDescriptor_t filter, void *dw) {
  return Problem{*image, *filter, *output, *window}.run(handle, alpha, beta, x, dy, dw, workspace, bytes, true);
}
