#include "../bench.h"
#include "../cuda_error.cuh"
#include "rms_norm.cuh"
#include "runner.h"

__global__ static void chore_kernel(chore work)
{
    uint64_t wrong = 0, threads = (uint64_t)gridDim.x * blockDim.x;
    for (uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; i < work.count; i += threads)
        wrong += chore_step(&work, i);
    if (wrong)
        atomicAdd((unsigned long long *)work.wrong, wrong);
}

__global__ static void stamp_kernel(unsigned long long *words)
{
    unsigned long long time = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    atomicAdd(&words[0], time);
    atomicAdd(&words[1], 1);
}

static cudaStream_t stream_of(weft_when when)
{
    return (cudaStream_t)when.stream;
}

static bool perform(weft_when when, chore work)
{
    unsigned blocks = work.count < (1 << 17) ? (unsigned)work.count / 128 + 1 : 1024;
    if (work.kind == STAMP)
        stamp_kernel<<<1, 1, 0, stream_of(when)>>>((unsigned long long *)work.at);
    else
        chore_kernel<<<blocks, 128, 0, stream_of(when)>>>(work);
    return cuda_fine(cudaGetLastError());
}

static bool normalize(weft_when when, const weft_norm *norm)
{
    launch_rms_norm(*norm, stream_of(when));
    return cuda_fine(cudaGetLastError());
}

static bool finish(weft_when when)
{
    return cuda_fine(cudaStreamSynchronize(stream_of(when)));
}

/* Loading a kernel later would wait for another rank's, which waits for it. */
static bool load_kernels()
{
    cudaFuncAttributes attributes;
    for (auto kernel : norm_kernels)
        if (!cuda_fine(cudaFuncGetAttributes(&attributes, kernel)))
            return false;
    return cuda_fine(cudaFuncGetAttributes(&attributes, stamp_kernel));
}

static bool open_gpu(weft_when *when)
{
    cudaStream_t stream = nullptr;
    if (!load_kernels() || !cuda_fine(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)))
        return false;
    *when = weft_on(stream);
    return perform(*when, chore{}) && finish(*when);
}

static void close_gpu(weft_when when)
{
    if (when.stream)
        cuda_fine(cudaStreamDestroy(stream_of(when)));
}

static void *allocate(size_t bytes)
{
    void *memory = nullptr;
    return cuda_fine(cudaMalloc(&memory, bytes)) ? memory : nullptr;
}

static void release(void *memory)
{
    cuda_fine(cudaFree(memory));
}

static bool copy(weft_when when, void *to, const void *from, size_t bytes)
{
    return cuda_fine(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(when)));
}

static bool begin_graph(weft_when when)
{
    return cuda_fine(cudaStreamBeginCapture(stream_of(when), cudaStreamCaptureModeThreadLocal));
}

static void free_graph(void *graph)
{
    if (graph)
        cuda_fine(cudaGraphExecDestroy((cudaGraphExec_t)graph));
}

/* The upload is made now, since a first launch may otherwise wait for other ranks' kernels. */
static void *end_graph(weft_when when)
{
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    if (!cuda_fine(cudaStreamEndCapture(stream_of(when), &graph)))
        return nullptr;
    bool made = cuda_fine(cudaGraphInstantiate(&ready, graph, 0)) &&
                cuda_fine(cudaGraphUpload(ready, stream_of(when))) && finish(when);
    if (cuda_fine(cudaGraphDestroy(graph)) && made)
        return ready;
    free_graph(ready);
    return nullptr;
}

static bool replay(weft_when when, void *graph)
{
    return cuda_fine(cudaGraphLaunch((cudaGraphExec_t)graph, stream_of(when)));
}

const runner gpu_runner = {open_gpu,  close_gpu, allocate,    release,   copy,   perform,
                           normalize, finish,    begin_graph, end_graph, replay, free_graph};
