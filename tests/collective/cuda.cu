/* The real GPU. Two kernels take any request, so that this is quick to build. */
#include "cuda.cuh"
#include "perform.h"

/* The runs of warps leave out the block's first warp, and the last of them is partial. HIP has no
 * such runs, and takes part of one warp instead. */
static dim3 block_for(caller by)
{
    const unsigned lanes = test_lanes();
    const dim3 blocks[CALLERS] = {
        1, 1, 256, dim3(7, 5, 2), 2 * lanes, lanes + (WEFT_HAS_WARPS ? 80 : 20), 2};
    return blocks[by];
}

__device__ static bool takes_part(caller by)
{
    return by == BY_THREAD ? threadIdx.x == 1 : by < BY_WARP || threadIdx.x >= WF_LANES;
}

__device__ static weft_group group_of(caller by)
{
#if WEFT_HAS_WARPS
    if (by == BY_WARPS)
        return weft_warps(1, 3, 5);
#endif
    return by == BY_THREAD ? weft_thread() : by >= BY_WARP ? weft_warp() : weft_block();
}

__device__ static void copy_bytes(weft_group g, void *to, const void *from, uint32_t bytes)
{
    for (uint32_t i = weft_group_rank(g); i < bytes; i += weft_group_size(g))
        ((char *)to)[i] = ((const char *)from)[i];
}

template <bool routing>
__global__ static void __launch_bounds__(256, 1) call_kernel(crew calls, uint32_t *statuses)
{
    if (!takes_part(calls.by))
        return;
    request r = calls.requests[blockIdx.x];
    const weft_group g = group_of(calls.by);
    __shared__ __align__(16) char to[MOST_SHARED], from[MOST_SHARED];
    void *const target = r.kind == WEFT_ALL_REDUCE_NORM ? r.norm.to : r.to;
    copy_bytes(g, to, target, r.shared_to);
    copy_bytes(g, from, r.kind == WEFT_ALL_REDUCE_NORM ? r.norm.from : r.from, r.shared_from);
    if (r.shared_to)
        r.to = r.norm.to = to;
    if (r.shared_from)
        r.from = r.norm.from = from;
    atomicOr(statuses, 1U << (routing ? perform_routing(g, &r) : perform_collective(g, &r)));
    copy_bytes(g, target, to, r.shared_to);
}

/* Before any kernel spins: loading one, or growing the stack, waits for all that run. */
static void load_kernels()
{
    size_t stack = 4096;
    for (auto kernel : {call_kernel<false>, call_kernel<true>}) {
        cudaFuncAttributes attributes;
        CHECK_CUDA(cudaFuncGetAttributes(&attributes, kernel));
        stack = attributes.localSizeBytes > stack ? attributes.localSizeBytes : stack;
    }
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, stack));
}

static int enter(const test_rank *me, bool with_kernels)
{
    int gpu = me->rank % test_gpus();
    CHECK_CUDA(cudaSetDevice(gpu));
    if (with_kernels)
        load_kernels();
    return gpu;
}

static void *alloc(size_t bytes, bool pinned)
{
    void *memory = nullptr;
    CHECK_CUDA(pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes));
    return memory;
}

/* Freeing could wait for other ranks' kernels, and the process is about to end. */
static void release(void *, bool)
{
}

static void *open_stream()
{
    return test_stream();
}

static void finish(void *stream)
{
    CHECK_CUDA(cudaStreamSynchronize((cudaStream_t)stream));
}

static void copy(void *stream, void *to, const void *from, size_t bytes)
{
    CHECK_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, (cudaStream_t)stream));
}

static void launch(void *stream, const crew *calls, uint32_t *statuses)
{
    auto kernel = calls->requests[0].kind < KINDS ? call_kernel<false> : call_kernel<true>;
    kernel<<<calls->count, block_for(calls->by), 0, (cudaStream_t)stream>>>(*calls, statuses);
    CHECK_CUDA(cudaGetLastError());
}

static void begin_graph(void *stream)
{
    CHECK_CUDA(cudaStreamBeginCapture((cudaStream_t)stream, cudaStreamCaptureModeThreadLocal));
}

static void *end_graph(void *stream)
{
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK_CUDA(cudaStreamEndCapture((cudaStream_t)stream, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&ready, graph, 0));
    CHECK_CUDA(cudaGraphUpload(ready, (cudaStream_t)stream));
    finish(stream);
    return ready;
}

static void replay(void *stream, void *graph)
{
    CHECK_CUDA(cudaGraphLaunch((cudaGraphExec_t)graph, (cudaStream_t)stream));
}

/* hipcc would put a copy on the GPU, which lacks these functions. */
#ifndef __HIP_DEVICE_COMPILE__
const device real_gpu = {enter, alloc,  release,     open_stream, finish,
                         copy,  launch, begin_graph, end_graph,   replay};
#endif
