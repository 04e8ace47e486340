/* The conformance suite's kernels, and the settings that run them. */
#ifndef CONFORMANCE_GPU_CUH
#define CONFORMANCE_GPU_CUH

#include "cases.h"
#include "cuda.cuh"
#include "failing.h"
#include "moving.h"
#include "ordering.h"
#include "reducing.h"

#include <stdio.h>
#include <unistd.h>

__device__ static stage enter(stage s, shape form)
{
    __shared__ __align__(16) uint8_t near[GROUPS][NEAR_BYTES];
    uint32_t warp = threadIdx.x / WF_LANES;
    if (form == TWO_THREADS)
        return enter_stage(s, weft_thread(), threadIdx.x + blockIdx.x, near);
    if (form == TWO_WARPS)
        return enter_stage(s, weft_warp(), warp, near);
#if WEFT_HAS_WARPS
    if (form == TWO_RUNS_OF_WARPS)
        return enter_stage(s, warp < 2 ? weft_warps(0, 2, 1) : weft_warps(2, 3, 15), warp >= 2,
                           near);
#endif
    return enter_stage(s, weft_block(), weft_block_index(), near);
}

#define KERNEL(name, file)                                                                \
    __global__ static void __launch_bounds__(256) name##_kernel(stage s, shape form, int) \
    {                                                                                     \
        stage mine = enter(s, form);                                                      \
        name(&mine);                                                                      \
    }
OTHER_CASES(KERNEL)

/* Each kernel gets its own copy of the slow paths, and these cases need those for every type. */
#define BRANCH(name, file)     \
    if (number == CASE_##name) \
        name(&mine);
__global__ static void __launch_bounds__(256) multicast_kernel(stage s, shape form, int number)
{
    stage mine = enter(s, form);
    MULTICAST_CASES(BRANCH)
}

#define SHARED(name, file) multicast_kernel,
#define OWN(name, file) name##_kernel,
static void (*const kernels[])(stage, shape, int) = {MULTICAST_CASES(SHARED) OTHER_CASES(OWN)};

/* A rank's own. Freeing these could wait for other ranks' kernels, so they stay. */
static thread_local cudaStream_t stream;
static thread_local uint64_t *failed;

static uint64_t run_on_gpu(int number, shape form, stage s)
{
    /* HIP has no runs of warps, and a wavefront's lanes cannot wait for each other. */
    const unsigned apart = WEFT_HAS_WARPS ? 1 : 2;
    const dim3 grids[SHAPE_COUNT] = {2, apart, 1, apart, dim3(1, 2, 1)};
    const dim3 blocks[SHAPE_COUNT] = {256, 2 / apart, test_lanes() + 7, 64 + 80, dim3(7, 5, 2)};
    *failed = 0;
    s.failed = failed;
    kernels[number]<<<grids[form], blocks[form], 0, stream>>>(s, form, number);
    CHECK_CUDA(cudaGetLastError());
    CHECK_CUDA(cudaStreamSynchronize(stream));
    return *failed;
}

/* Before any kernel spins: loading one, or growing the stack, waits for all that run. */
static int prepare(int rank)
{
    int gpu = rank % test_gpus();
    CHECK_CUDA(cudaSetDevice(gpu));
    CHECK_CUDA(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    for (auto kernel : kernels) {
        cudaFuncAttributes attributes;
        CHECK_CUDA(cudaFuncGetAttributes(&attributes, kernel));
    }
    stream = test_stream();
    CHECK_CUDA(cudaMallocHost(&failed, sizeof *failed));
    return gpu;
}

static setting on_gpus(int processes, int threads, weft_memory memory, bool all_shapes)
{
    setting how = {};
    how.processes = processes;
    how.threads = threads;
    how.memory = memory;
    how.all_shapes = all_shapes;
    how.on_gpu = run_on_gpu;
    how.prepare_gpu = prepare;
    return how;
}

/* A rank for each GPU, which is what a switch needs; `least` if there is only one. */
static int ranks(int least)
{
    int count = 0;
    char path[32];
    while (count < 16 && snprintf(path, sizeof path, "/dev/nvidia%d", count) &&
           access(path, F_OK) == 0)
        count++;
    return count > 1 ? count : least;
}

#endif
