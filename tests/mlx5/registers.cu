/* Kernels whose registers docs/performance.md counts, with the mlx5 route's code and without. */
#include <weft/kernel.h>

extern "C" __global__ void put_value(weft_channel ch, weft_view box, int peer)
{
    weft_put_value(weft_thread(), ch, peer, weft_at(box, 8 * (uint64_t)threadIdx.x), 1, 8,
                   weft_no_signal());
}

extern "C" __global__ void put_and_wait(weft_channel ch, weft_view box, int peer, uint64_t bytes)
{
    weft_put(weft_block(), ch, peer, weft_at(box, bytes), weft_at(box, 0), bytes,
             weft_signal_add(0, 1));
    weft_wait_more(weft_block(), ch, peer, 0, 1);
}

extern "C" __global__ void fetch_and_barrier(weft_channel ch, weft_view box, uint64_t *old)
{
    weft_atomic64(weft_block(), ch, 0, weft_at(box, 0), WEFT_ADD, 1, old);
    weft_barrier(weft_block(), ch, 0);
}
