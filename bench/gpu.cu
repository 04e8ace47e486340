#include "bench.h"

#include <stdio.h>

#define KERNEL(name)                               \
    __global__ static void name##_kernel(job work) \
    {                                              \
        name(work);                                \
    }
LOOPS(KERNEL)

#define ENTRY(name) name##_kernel,
static void (*const kernels[])(job) = {LOOPS(ENTRY)};

static thread_local cudaStream_t stream;
static thread_local cudaEvent_t started, ended;

static outcome *open_gpu(int number)
{
    int count = 0;
    if (cudaGetDeviceCount(&count) || !count || cudaSetDevice(number % count))
        return nullptr;
    /* Loading a kernel later would wait for another rank's, which waits for it. */
    cudaFuncAttributes attributes;
    for (auto kernel : kernels)
        if (cudaFuncGetAttributes(&attributes, kernel))
            return nullptr;
    outcome *out = nullptr;
    if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cudaEventCreate(&started) ||
        cudaEventCreate(&ended) || cudaMallocHost(&out, sizeof *out))
        return nullptr;
    return out;
}

static void close_gpu(outcome *out)
{
    cudaEventDestroy(started);
    cudaEventDestroy(ended);
    cudaStreamDestroy(stream);
    cudaFreeHost(out);
}

static double run(loop which, job work, int blocks, int threads, void *to, const void *from)
{
    /* An event queued behind a spinning kernel can hold up other ranks' streams. */
    bool timed = which >= LOOP_put;
    float milliseconds = 0;
    if (timed)
        cudaEventRecord(started, stream);
    if (which == LOOP_COPY)
        cudaMemcpyAsync(to, from, work.bytes, cudaMemcpyDefault, stream);
    else
        kernels[which]<<<blocks, threads, 0, stream>>>(work);
    if (timed)
        cudaEventRecord(ended, stream);
    cudaStreamSynchronize(stream);
    if (timed)
        cudaEventElapsedTime(&milliseconds, started, ended);
    cudaError_t error = cudaGetLastError();
    if (error)
        fprintf(stderr, "weft bench: %s\n", cudaGetErrorString(error));
    return error ? -1 : milliseconds * 1e-3;
}

const device gpu_device = {"gpu", open_gpu, close_gpu, run};
