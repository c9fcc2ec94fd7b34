//===- Cudnn.h - The part of cuDNN that the launcher calls ----------------===//
//
// A test checks each signature and constant against cudnn.h.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Driver.h"

#ifndef CUDNN_MAJOR
typedef unsigned cudnnStatus_t, cudnnDataType_t, cudnnTensorFormat_t, cudnnConvolutionMode_t, cudnnMathType_t,
    cudnnConvolutionFwdAlgo_t, cudnnConvolutionBwdFilterAlgo_t;
typedef struct cudnnContext *cudnnHandle_t;
typedef struct cudnnTensorStruct *cudnnTensorDescriptor_t;
typedef struct cudnnFilterStruct *cudnnFilterDescriptor_t;
typedef struct cudnnConvolutionStruct *cudnnConvolutionDescriptor_t;
enum {
  CUDNN_DATA_FLOAT = 0,
  CUDNN_DATA_HALF = 2,
  CUDNN_DATA_BFLOAT16 = 9,
  CUDNN_TENSOR_NHWC = 1,
  CUDNN_CROSS_CORRELATION = 1,
  CUDNN_TENSOR_OP_MATH = 1,
  CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM = 1,
  CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 = 1
};
#endif

#define SNUG_DNN_CALLS(CALL)                                                                                           \
  CALL(cudnnCreate, cudnnHandle_t *)                                                                                   \
  CALL(cudnnDestroy, cudnnHandle_t)                                                                                    \
  CALL(cudnnSetStream, cudnnHandle_t, CUstream)                                                                        \
  CALL(cudnnCreateTensorDescriptor, cudnnTensorDescriptor_t *)                                                         \
  CALL(cudnnSetTensor4dDescriptor, cudnnTensorDescriptor_t, cudnnTensorFormat_t, cudnnDataType_t, int, int, int, int)  \
  CALL(cudnnDestroyTensorDescriptor, cudnnTensorDescriptor_t)                                                          \
  CALL(cudnnCreateFilterDescriptor, cudnnFilterDescriptor_t *)                                                         \
  CALL(cudnnSetFilter4dDescriptor, cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int, int, int, int)  \
  CALL(cudnnDestroyFilterDescriptor, cudnnFilterDescriptor_t)                                                          \
  CALL(cudnnCreateConvolutionDescriptor, cudnnConvolutionDescriptor_t *)                                               \
  CALL(cudnnSetConvolution2dDescriptor, cudnnConvolutionDescriptor_t, int, int, int, int, int, int,                    \
       cudnnConvolutionMode_t, cudnnDataType_t)                                                                        \
  CALL(cudnnSetConvolutionMathType, cudnnConvolutionDescriptor_t, cudnnMathType_t)                                     \
  CALL(cudnnDestroyConvolutionDescriptor, cudnnConvolutionDescriptor_t)                                                \
  CALL(cudnnGetConvolutionForwardWorkspaceSize, cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,       \
       cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t, size_t *)                     \
  CALL(cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnHandle_t, cudnnTensorDescriptor_t,                         \
       cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t, cudnnFilterDescriptor_t,                                 \
       cudnnConvolutionBwdFilterAlgo_t, size_t *)                                                                      \
  CALL(cudnnConvolutionForward, cudnnHandle_t, const void *, cudnnTensorDescriptor_t, const void *,                    \
       cudnnFilterDescriptor_t, const void *, cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t, void *, size_t, \
       const void *, cudnnTensorDescriptor_t, void *)                                                                  \
  CALL(cudnnConvolutionBackwardFilter, cudnnHandle_t, const void *, cudnnTensorDescriptor_t, const void *,             \
       cudnnTensorDescriptor_t, const void *, cudnnConvolutionDescriptor_t, cudnnConvolutionBwdFilterAlgo_t, void *,   \
       size_t, const void *, cudnnFilterDescriptor_t, void *)
