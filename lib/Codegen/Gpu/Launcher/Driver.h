//===- Driver.h - The part of the CUDA driver that the launcher calls -----===//
//
// Declared here so that building snug needs no CUDA toolkit. A test checks each
// signature, constant and structure against cuda.h.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stddef.h>

#ifndef CUDA_VERSION
typedef unsigned CUresult, CUfunction_attribute, CUpointer_attribute, CUstreamCaptureStatus;
typedef unsigned long long CUdeviceptr, CUgraphConditionalHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphEdgeData_st CUgraphEdgeData;

enum {
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_NO_BINARY_FOR_GPU = 209,
  CUDA_ERROR_INVALID_PTX = 218,
  CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  CU_EVENT_DISABLE_TIMING = 2,
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  CU_GRAPH_COND_TYPE_IF = 0,
  CU_GRAPH_COND_TYPE_WHILE = 1,
  CU_GRAPH_NODE_TYPE_CONDITIONAL = 13,
  CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
  CU_STREAM_CAPTURE_STATUS_NONE = 0,
  CU_STREAM_NON_BLOCKING = 1,
};

typedef struct {
  CUfunction func;
  unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
  void **kernelParams, **extra;
  void *kern;
  CUcontext ctx;
} CUDA_KERNEL_NODE_PARAMS;

typedef struct {
  unsigned type;
  int reserved0[3];
  union {
    long long reserved1[29];
    struct {
      CUgraphConditionalHandle handle;
      unsigned type, size;
      CUgraph *phGraph_out;
      CUcontext ctx;
    } conditional;
  };
  long long reserved2;
} CUgraphNodeParams;
#endif

/// All are in CUDA 12.1.
#define SNUG_DRIVER_CALLS(CALL)                                                                                        \
  CALL(cuInit, unsigned)                                                                                               \
  CALL(cuDriverGetVersion, int *)                                                                                      \
  CALL(cuGetErrorString, CUresult, const char **)                                                                      \
  CALL(cuDeviceGet, int *, int)                                                                                        \
  CALL(cuDevicePrimaryCtxRetain, CUcontext *, int)                                                                     \
  CALL(cuCtxGetCurrent, CUcontext *)                                                                                   \
  CALL(cuCtxSetCurrent, CUcontext)                                                                                     \
  CALL(cuCtxPushCurrent_v2, CUcontext)                                                                                 \
  CALL(cuCtxPopCurrent_v2, CUcontext *)                                                                                \
  CALL(cuCtxGetId, CUcontext, unsigned long long *)                                                                    \
  CALL(cuModuleLoadData, CUmodule *, const void *)                                                                     \
  CALL(cuModuleUnload, CUmodule)                                                                                       \
  CALL(cuModuleGetFunction, CUfunction *, CUmodule, const char *)                                                      \
  CALL(cuFuncSetAttribute, CUfunction, CUfunction_attribute, int)                                                      \
  CALL(cuMemAlloc_v2, CUdeviceptr *, size_t)                                                                           \
  CALL(cuMemFree_v2, CUdeviceptr)                                                                                      \
  CALL(cuPointerGetAttribute, void *, CUpointer_attribute, CUdeviceptr)                                                \
  CALL(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)                                              \
  CALL(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                                               \
  CALL(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)                                                    \
  CALL(cuMemsetD32Async, CUdeviceptr, unsigned, size_t, CUstream)                                                      \
  CALL(cuStreamCreate, CUstream *, unsigned)                                                                           \
  CALL(cuStreamDestroy_v2, CUstream)                                                                                   \
  CALL(cuStreamSynchronize, CUstream)                                                                                  \
  CALL(cuStreamWaitEvent, CUstream, CUevent, unsigned)                                                                 \
  CALL(cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *)                                                         \
  CALL(cuEventCreate, CUevent *, unsigned)                                                                             \
  CALL(cuEventDestroy_v2, CUevent)                                                                                     \
  CALL(cuEventRecord, CUevent, CUstream)                                                                               \
  CALL(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,     \
       void **, void **)                                                                                               \
  CALL(cuGraphCreate, CUgraph *, unsigned)                                                                             \
  CALL(cuGraphDestroy, CUgraph)                                                                                        \
  CALL(cuGraphAddKernelNode_v2, CUgraphNode *, CUgraph, const CUgraphNode *, size_t, const CUDA_KERNEL_NODE_PARAMS *)  \
  CALL(cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long)                                        \
  CALL(cuGraphExecKernelNodeSetParams_v2, CUgraphExec, CUgraphNode, const CUDA_KERNEL_NODE_PARAMS *)                   \
  CALL(cuGraphExecDestroy, CUgraphExec)                                                                                \
  CALL(cuGraphLaunch, CUgraphExec, CUstream)

/// A driver before CUDA 12.3 lacks these.
#define SNUG_CONDITIONAL_CALLS(CALL)                                                                                   \
  CALL(cuGraphConditionalHandleCreate, CUgraphConditionalHandle *, CUgraph, CUcontext, unsigned, unsigned)             \
  CALL(cuGraphAddNode_v2, CUgraphNode *, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t,                \
       CUgraphNodeParams *)
