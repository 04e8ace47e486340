/* What the GPU tests share. */
#ifndef TESTS_CUDA_CUH
#define TESTS_CUDA_CUH

#include "harness.h"

#ifdef __HIP__
#include "hip.cuh"
#define TEST_VENDOR "AMD"
#else
#include <cuda_runtime.h>
#define TEST_VENDOR "NVIDIA"
#endif
#include <pthread.h>
#include <stdlib.h>

static inline void test_cuda(const char *file, int line, cudaError_t error)
{
    if (error != cudaSuccess)
        test_fail(file, line, "%s", cudaGetErrorName(error));
}

#define CHECK_CUDA(call) test_cuda(__FILE__, __LINE__, call)

/* Call it in a rank, since CUDA does not survive a fork. Skips the case if there is no GPU. */
static inline int test_gpus(void)
{
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0)
        test_skip("this host has no " TEST_VENDOR " GPU");
    return count;
}

/* Of a warp of the current GPU. */
static inline unsigned test_lanes(void)
{
    int lanes = 32;
#ifdef __HIP__
    int gpu;
    CHECK_CUDA(hipGetDevice(&gpu));
    CHECK_CUDA(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, gpu));
#endif
    return (unsigned)lanes;
}

/* Ranks go round the host's GPUs. */
static inline weft_team *test_join_gpu(const test_rank *me, double timeout)
{
    CHECK_CUDA(cudaSetDevice(me->rank % test_gpus()));
    return test_join(me, WEFT_GPU_CURRENT, timeout);
}

__global__ static void test_first_launch()
{
}

/* Streams that threads first use at the same moment can stall behind each other's waits, so each
 * gets its first launch alone. Call it before any rank of the process can be waiting. */
static inline cudaStream_t test_stream(void)
{
    static pthread_mutex_t alone = PTHREAD_MUTEX_INITIALIZER;
    cudaStream_t stream = nullptr;
    CHECK_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    pthread_mutex_lock(&alone);
    test_first_launch<<<1, 1, 0, stream>>>();
    CHECK_CUDA(cudaStreamSynchronize(stream));
    pthread_mutex_unlock(&alone);
    return stream;
}

static inline int test_gpu_main(int argc, char **argv, const test_case *cases, size_t count)
{
    /* Otherwise streams share hardware queues, and one rank's kernel waits behind another's. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    return test_main(argc, argv, cases, count);
}

#endif
