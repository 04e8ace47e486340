/* Under hipcc, the names of CUDA's runtime that the GPU tests use stand for HIP's. */
#ifndef TESTS_HIP_CUH
#define TESTS_HIP_CUH

#include "../../examples/runtime.h"

#define cudaGetErrorName hipGetErrorName
#define cudaGraph_t hipGraph_t
#define cudaGraphExec_t hipGraphExec_t
#define cudaGraphInstantiate(ready, graph, flags) hipGraphInstantiateWithFlags(ready, graph, flags)
#define cudaGraphLaunch hipGraphLaunch
#define cudaMalloc hipMalloc
#define cudaMallocHost(base, bytes) hipHostMalloc((void **)(base), bytes, hipHostMallocCoherent)
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDefault hipMemcpyDefault
#define cudaStream_t hipStream_t
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamCaptureModeThreadLocal hipStreamCaptureModeThreadLocal
#define cudaStreamCreateWithFlags hipStreamCreateWithFlags
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaStreamNonBlocking hipStreamNonBlocking

/* HIP 5.2 has neither, and these kernels' stacks are known when they are compiled. */
#define cudaDeviceSetLimit(limit, bytes) ((void)(bytes), hipSuccess)
#define cudaGraphUpload(graph, stream) hipSuccess

#endif
