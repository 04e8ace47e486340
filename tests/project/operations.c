/* Every public operation, and every kind of group. Compiled by each compiler, and never run. */
#include <weft/kernel.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define KERNEL extern "C" __global__ void
#else
#define KERNEL void
#endif

#define TRY(call)                    \
    do {                             \
        weft_status status = (call); \
        if (status != WEFT_OK)       \
            return status;           \
    } while (0)

/* All of it is unknown to the compiler, so that no path is folded away. */
typedef struct job {
    weft_channel ch;
    weft_view box;
    uint64_t bytes;
    uint64_t *out;
    weft_flags flags;
    weft_compare compare;
    weft_atomic atomic;
    weft_type type;
    weft_reduction reduction;
    uint32_t slot;
    int peer;
} job;

WEFT_FN weft_status transfer(weft_group g, job j)
{
    weft_ref to = weft_at(j.box, j.bytes), from = weft_at(j.box, 0);
    weft_ref word = weft_at(weft_pad(j.box), 8);
    TRY(weft_put(g, j.ch, j.peer, to, from, j.bytes, weft_signal_add(j.slot, 1)));
    TRY(weft_put(g, j.ch, j.peer, to, from, 8, weft_signal_set_at(word, 1), WEFT_WEAK));
    TRY(weft_get(g, j.ch, j.peer, to, from, j.bytes, weft_counting(j.slot)));
    TRY(weft_put_value(g, j.ch, j.peer, to, 1, (uint32_t)j.bytes, weft_no_signal()));
    TRY(weft_get_value(g, j.ch, j.peer, from, (uint32_t)j.bytes, j.out));
    TRY(weft_notify(g, j.ch, j.peer, weft_signal_set(j.slot, 1), j.flags));
    return weft_notify(g, j.ch, j.peer, weft_signal_add_at(word, 1), WEFT_SINGLE_WRITER);
}

WEFT_FN weft_status await(weft_group g, job j)
{
    TRY(weft_wait(g, j.ch, j.peer, j.slot, j.compare, 1, j.out, weft_within(0.5)));
    TRY(weft_wait_more(g, j.ch, WEFT_ANY, j.slot, 1));
    TRY(weft_wait_any(g, j.ch, 0, j.slot, j.compare, 1, &j.slot));
    TRY(weft_wait_word(g, j.ch, j.peer, weft_at(j.box, 0), WEFT_MORE, 1, j.out, WEFT_TRY));
    TRY(weft_wait_counter(g, j.ch, j.slot, WEFT_GE, 1, j.out));
    TRY(weft_signal_reset(g, j.ch, j.slot, 0));
    return weft_counter_reset(g, j.ch, j.slot, 0);
}

WEFT_FN weft_status update(weft_group g, job j)
{
    weft_ref word = weft_at(j.box, j.bytes);
    uint32_t old = 0;
    TRY(weft_atomic32(g, j.ch, j.peer, word, j.atomic, 1, j.slot ? &old : (uint32_t *)0));
    TRY(weft_atomic64(g, j.ch, j.peer, word, j.atomic, 1, j.out));
    TRY(weft_compare_swap32(g, j.ch, j.peer, word, old, 1, &old));
    return weft_compare_swap64(g, j.ch, j.peer, word, old, 1, j.out);
}

WEFT_FN weft_status pass_packets(weft_group g, job j)
{
    weft_ref at = weft_at(j.box, weft_packet_bytes(j.bytes));
    uint32_t epoch = weft_epoch_next(j.slot);
    TRY(weft_packet_put(g, j.ch, j.peer, at, j.out, j.bytes, epoch));
    return weft_packet_wait(g, j.ch, j.peer, j.out, at, j.bytes, epoch);
}

WEFT_FN weft_status multicast(weft_group g, job j)
{
    weft_ref at = weft_at(j.box, j.bytes), word = weft_at(weft_pad(j.box), 8);
    TRY(weft_multicast_store(g, j.ch, at, j.out, j.bytes, weft_signal_add(j.slot, 1)));
    TRY(weft_multicast_reduce(g, j.ch, at, j.out, j.bytes, j.type, j.reduction,
                              weft_signal_set_at(word, 1), j.flags));
    if (weft_multicast_pointer(j.box))
        weft_multicast_fence();
    TRY(weft_multicast_load_reduce(g, j.ch, j.out, at, j.bytes, j.type, j.reduction,
                                   WEFT_UNFENCED));
    return weft_multicast_notify(g, j.ch, weft_signal_set(j.slot, 1), WEFT_WEAK);
}

WEFT_FN weft_status order(weft_group g, job j)
{
    weft_group_sync(g);
    TRY(weft_flush(g, j.ch));
    TRY(weft_quiet(g, j.ch, j.flags));
    TRY(weft_fence(g, j.ch, j.peer));
    TRY(weft_sync(g, j.ch, j.slot));
    return weft_barrier(g, j.ch, j.slot);
}

WEFT_FN weft_status everything(weft_group g, job j)
{
    j.ch = weft_channel_at(j.ch, weft_channel_count(j.ch) - weft_block_index());
    j.peer += weft_size(j.ch) - weft_rank(j.ch);
    j.bytes += weft_bytes(j.box, j.peer) * weft_block_count();
    j.out[weft_group_rank(g)] = weft_group_size(g);
    if (weft_route_to(j.ch, j.box, j.peer) == WEFT_ROUTE_DIRECT)
        j.out = (uint64_t *)(j.slot ? weft_pointer(j.box, j.peer) : weft_local(j.box));
    TRY(weft_cache_begin(g, j.ch, j.out, weft_cache_bytes(j.ch)));
    TRY(transfer(g, j));
    TRY(weft_cache_end(g, j.ch));
    TRY(await(g, j));
    TRY(update(g, j));
    TRY(pass_packets(g, j));

    return order(g, j);
}

KERNEL by_thread(job j)
{
    *j.out = everything(weft_thread(), j);
}

KERNEL by_warp(job j)
{
    *j.out = everything(weft_warp(), j);
}

KERNEL by_block(job j)
{
    *j.out = everything(weft_block(), j);
}

/* With a type that is not known, these have the code for every type, so they stand apart. */
KERNEL multicast_by_block(job j)
{
    *j.out = multicast(weft_block(), j);
}

KERNEL multicast_by_thread(job j)
{
    j.bytes = 4;
    j.type = WEFT_BF16;
    j.reduction = WEFT_SUM;
    *j.out = multicast(weft_thread(), j);
}

#if WEFT_HAS_WARPS
KERNEL by_warps(job j)
{
    *j.out = everything(weft_warps(j.slot, 2, 1), j);
}
#endif
