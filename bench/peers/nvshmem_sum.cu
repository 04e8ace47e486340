/* A sum inside a kernel with NVSHMEM. weft_sum.cu is its twin. */
#if __has_include(<nvshmem.h>) /* so that editors and linters can open it anywhere */
#include "block_sum.cuh"

#include <nvshmem.h>
#include <nvshmemx.h>

__global__ void sums(float *to, const float *from, int count, int rounds)
{
    for (int round = 0; round < rounds; round++)
        nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, to, from, count);
}

static void meet()
{
    nvshmem_barrier_all();
}

int main()
{
    need(cudaSetDevice(0) == cudaSuccess, "no GPU");
    nvshmem_init();
    me = nvshmem_my_pe();
    ranks = nvshmem_n_pes();
    float *symmetric = (float *)nvshmem_malloc(sizeof(float) * 2 * MOST_FLOATS);
    need(symmetric, "no symmetric memory");
    measure_sums(symmetric, most_threads(sums),
                 [](int threads, float *to, const float *from, int count, int rounds) {
                     sums<<<1, threads>>>(to, from, count, rounds);
                 });
    if (me == 0)
        printf("with NVSHMEM %d.%d.%d\n", NVSHMEM_VENDOR_MAJOR_VERSION,
               NVSHMEM_VENDOR_MINOR_VERSION, NVSHMEM_VENDOR_PATCH_VERSION);
    nvshmem_free(symmetric);
    nvshmem_finalize();
}
#endif
