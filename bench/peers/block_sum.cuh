/* The one method by which weft_sum.cu and nvshmem_sum.cu time a sum of floats by one block. It
 * prints a line for each size and block: BYTES/THREADS, and the microseconds of a sum. */
#ifndef PEERS_BLOCK_SUM_CUH
#define PEERS_BLOCK_SUM_CUH

#include "timing.cuh"

#include <initializer_list>

static const int MOST_FLOATS = 4096, MOST_THREADS = 512;

/* A kernel's registers can allow it fewer than MOST_THREADS. */
template <class Kernel> static int most_threads(Kernel kernel)
{
    cudaFuncAttributes attributes = {};
    need(!cudaFuncGetAttributes(&attributes, kernel), "the kernel does not load");
    return attributes.maxThreadsPerBlock;
}

static float term(int rank, int index)
{
    return (float)((rank + 1) * (index + 3) % 1021 + 1);
}

static void check_sums(const float *to, int count)
{
    float sums[MOST_FLOATS];
    need(!cudaMemcpy(sums, to, count * sizeof *to, cudaMemcpyDeviceToHost), "a copy failed");
    for (int i = 0; i < count; i++) {
        for (int rank = 0; rank < ranks; rank++)
            sums[i] -= term(rank, i);
        need(sums[i] == 0, "a sum is wrong");
    }
}

/* `symmetric` has room for twice MOST_FLOATS. `launch` takes threads, to, from, count and rounds.
 */
template <class Launch> static void measure_sums(float *symmetric, int most, Launch launch)
{
    float terms[MOST_FLOATS], *to = symmetric + MOST_FLOATS;
    for (int i = 0; i < MOST_FLOATS; i++)
        terms[i] = term(me, i);
    need(!cudaMemcpy(symmetric, terms, sizeof terms, cudaMemcpyHostToDevice), "a copy failed");
    for (int count : {2, MOST_FLOATS})
        for (int threads = 32; threads <= MOST_THREADS && threads <= most; threads *= 2) {
            /* Enough that the ranks' uneven start does not count. */
            int rounds = count == 2 ? 10000 : 2000;
            char name[48];
            snprintf(name, sizeof name, "%zu/%d", count * sizeof *to, threads);
            need(!cudaMemset(to, 0, sizeof terms), "a memset failed");
            report(name, 4, [=](int) {
                return microseconds([=] { launch(threads, to, symmetric, count, rounds); }) /
                       rounds;
            });
            check_sums(to, count);
        }
}

#endif
