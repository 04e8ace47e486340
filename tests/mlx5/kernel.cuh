/* A job as a kernel. RUNNER names the function that launches it. */
#include "bed.h"
#include "cuda.cuh"

__global__ static void __launch_bounds__(256) run_job(job work, uint32_t *statuses)
{
    __shared__ uint64_t cache[CACHE_WORDS];
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    statuses[thread] = do_job(work, weft_block(), thread, gridDim.x * blockDim.x, cache);
}

/* A rank's own. Freeing these could wait for other ranks' kernels, so they stay. */
static thread_local cudaStream_t stream;
static thread_local uint32_t *statuses;

/* With no threads it only gets ready, which must come before any kernel spins. */
extern "C" weft_status RUNNER(job work, uint32_t threads)
{
    if (!threads) {
        cudaFuncAttributes attributes;
        CHECK_CUDA(cudaFuncGetAttributes(&attributes, run_job));
        CHECK_CUDA(cudaMallocHost(&statuses, 4096));
        stream = test_stream();
        return WEFT_OK;
    }
    const uint32_t blocks =
        work.what == USE_ANOTHER_S_CACHE || (work.what == FLOOD && threads > 1) ? 2 : 1;
    uint32_t highest = WEFT_OK;
    run_job<<<blocks, threads, 0, stream>>>(work, statuses);
    CHECK_CUDA(cudaGetLastError());
    CHECK_CUDA(cudaStreamSynchronize(stream));
    for (uint32_t i = 0; i < blocks * threads; i++)
        highest = statuses[i] > highest ? statuses[i] : highest;
    return (weft_status)highest;
}
