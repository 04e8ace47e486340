/* The CUDA runtime's errors, as `fine` reports the library's. */
#ifndef BENCH_CUDA_ERROR_CUH
#define BENCH_CUDA_ERROR_CUH

#include "bench.h"

static inline bool cuda_fine(cudaError_t error)
{
    if (error)
        say("%s", cudaGetErrorString(error));
    return !error;
}

#endif
