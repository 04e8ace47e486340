/* <shmemx.h> where there is no standard header. */
#include <shmemx.h>

#if defined(__CUDACC__) || defined(__HIP__)
extern "C" __global__
#endif
    void
    hand_over(shmemx_ctx_t ctx, uint64_t *words, float *real, int *count)
{
    shmemx_putmem_signal(weft_block(), ctx, words + 1, words + 2, 8, words, 1, SHMEM_SIGNAL_ADD, 1);
    shmemx_getmem(weft_warp(), ctx, real + 1, real, 4, 1);
    shmemx_p(ctx, real, shmemx_g(ctx, real, 1) + 1, 0);
    shmemx_wait_until(weft_block(), ctx, count, SHMEM_CMP_GE,
                      shmemx_atomic_fetch_inc(ctx, count, 1));
    shmemx_barrier_all(weft_block(), ctx);
}
