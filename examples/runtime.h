/* Lets an example be built for GPUs by nvcc or hipcc, and for CPUs by cc. */
#ifndef EXAMPLES_RUNTIME_H
#define EXAMPLES_RUNTIME_H

/* The examples call CUDA's runtime. Under hipcc, these names stand for HIP's. */
#ifdef __HIP__
#include <hip/hip_runtime.h>

#define cudaDeviceSynchronize hipDeviceSynchronize
#define cudaError_t hipError_t
#define cudaErrorNotReady hipErrorNotReady
#define cudaFuncAttributes hipFuncAttributes
#define cudaFuncGetAttributes(attributes, kernel) \
    hipFuncGetAttributes(attributes, (const void *)(kernel))
#define cudaGetDeviceCount hipGetDeviceCount
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaSetDevice hipSetDevice
#define cudaStreamPerThread hipStreamPerThread
#define cudaStreamQuery hipStreamQuery
#define cudaStreamSynchronize hipStreamSynchronize
#define cudaSuccess hipSuccess
#endif

/* RUN has one block run a KERNEL, and waits for it. It ends the process if the GPU refuses. */
#if defined(__CUDACC__) || defined(__HIP__)
#include <stdio.h>
#include <stdlib.h>

#define KERNEL __global__
#define RUN(kernel, ...) (kernel<<<1, 128>>>(__VA_ARGS__), await_kernel())
#define GPU WEFT_GPU(0)

static inline void await_kernel(void)
{
    cudaError_t error = cudaGetLastError();
    if (error || (error = cudaDeviceSynchronize())) {
        fprintf(stderr, "the kernel failed: %s\n", cudaGetErrorString(error));
        exit(1);
    }
}
#else
#define KERNEL
#define RUN(kernel, ...) kernel(__VA_ARGS__)
#define GPU WEFT_GPU_NONE
#endif

#endif
