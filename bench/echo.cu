#include "buffer.h"
#include "cuda_error.cuh"

#define MOST_POLLS 10000000U

__global__ static void echo(const volatile uint64_t *in, volatile uint64_t *out, uint32_t rounds)
{
    uint64_t last = 0;
    for (uint32_t polls = 0; rounds && polls < MOST_POLLS; polls++) {
        uint64_t word = *in;
        if (word == last)
            continue;
        *out = ~word;
        last = word;
        polls = 0;
        rounds--;
    }
}

uint64_t *bare_alloc(size_t bytes)
{
    uint64_t *memory = nullptr;
    return cuda_fine(cudaMallocHost(&memory, bytes)) ? memory : nullptr;
}

void bare_free(uint64_t *memory)
{
    cudaFreeHost(memory);
}

bool echo_start(const uint64_t *in, uint64_t *out, uint32_t rounds)
{
    echo<<<1, 1>>>(in, out, rounds);
    return cuda_fine(cudaGetLastError());
}

bool echo_finish(void)
{
    return cuda_fine(cudaDeviceSynchronize());
}
