/* Groups: making them, and agreeing within them without shared memory. */
#ifndef WEFT_KERNEL_GROUP_H
#define WEFT_KERNEL_GROUP_H

#include "platform.h"

WF_FN uint32_t wf_thread_index(void)
{
    return WF_THREAD_AT(x) + WF_THREADS(x) * (WF_THREAD_AT(y) + WF_THREADS(y) * WF_THREAD_AT(z));
}

WF_FN weft_group wf_group(uint32_t kind, uint32_t first, uint32_t most, uint32_t barrier)
{
    uint32_t left = WF_THREADS(x) * WF_THREADS(y) * WF_THREADS(z) - first;
    weft_group g = {kind, wf_thread_index() - first, left < most ? left : most, barrier};
    return g;
}

/* The calling thread alone. */
WF_FN weft_group weft_thread(void)
{
    weft_group g = {WF_THREAD, 0, 1, 0};
    return g;
}

/* The caller's warp, which may be the partial one at the end of a block. */
WF_FN weft_group weft_warp(void)
{
    return wf_group(WF_WARP, wf_thread_index() / WF_LANES * WF_LANES, WF_LANES, 0);
}

/* The caller's block, of any shape. It meets at the barrier of `__syncthreads`. */
WF_FN weft_group weft_block(void)
{
    return wf_group(WF_BLOCK, 0, ~0U, 0);
}

#if WEFT_HAS_WARPS
/* `count` warps of the block from warp `first`, the caller's among them. They meet at the named
 * `barrier`, 1 to 15, which nothing else may use meanwhile. AMD GPUs lack it. */
WF_FN weft_group weft_warps(uint32_t first, uint32_t count, uint32_t barrier)
{
    return WF_SIDE ? wf_group(WF_WARPS, first * WF_LANES, (count ? count : 1) * WF_LANES, barrier)
                   : weft_thread();
}
#endif

/* The calling thread's place in the group, from 0. */
WF_FN uint32_t weft_group_rank(weft_group g)
{
    return WF_SIDE ? g.rank : 0;
}

/* The number of threads in the group. */
WF_FN uint32_t weft_group_size(weft_group g)
{
    return WF_SIDE ? g.size : 1;
}

/* The calling block's place in its grid, from 0, over all dimensions. On a CPU it is 0. */
WF_FN uint32_t weft_block_index(void)
{
    return WF_BLOCK_AT(x) + WF_BLOCKS(x) * (WF_BLOCK_AT(y) + WF_BLOCKS(y) * WF_BLOCK_AT(z));
}

/* The number of blocks in the grid. On a CPU it is 1. */
WF_FN uint32_t weft_block_count(void)
{
    return WF_BLOCKS(x) * WF_BLOCKS(y) * WF_BLOCKS(z);
}

WF_FN bool wf_alone(weft_group g)
{
    return !WF_SIDE || g.kind == WF_THREAD;
}

WF_FN bool wf_leads(weft_group g)
{
    return weft_group_rank(g) == 0;
}

/* The group's threads meet, and see each other's writes. */
WF_FN void weft_group_sync(weft_group g)
{
    if (!wf_alone(g))
        wf_converge(g);
}

/* These three sync, and give every thread the same answer. */
WF_FN bool wf_all_ok(weft_group g, weft_status mine)
{
    return wf_alone(g) ? mine == WEFT_OK : !wf_tally(g, mine != WEFT_OK);
}

WF_FN weft_status wf_highest(weft_group g, weft_status mine)
{
    if (wf_alone(g))
        return mine;
    uint32_t highest = 0;
    WF_NO_UNROLL
    for (uint32_t bit = 16; bit; bit >>= 1)
        if (wf_tally(g, (uint32_t)mine >= (highest | bit)))
            highest |= bit;
    return (weft_status)highest;
}

WF_FN weft_status wf_agree(weft_group g, weft_status mine)
{
    return WF_LIKELY(wf_all_ok(g, mine)) ? WEFT_OK : wf_highest(g, mine);
}

/* Gives every thread the leader's value. Beyond a warp, it travels as counts of votes. */
WF_FN uint64_t wf_share(weft_group g, uint64_t value)
{
    if (wf_alone(g))
        return value;
    if (g.rank < WF_LANES)
        value = wf_from_first_lane(g, (uint32_t)value) |
                (uint64_t)wf_from_first_lane(g, (uint32_t)(value >> 32)) << 32;
    if (g.kind == WF_WARP || g.size <= WF_LANES)
        return value;
    uint64_t shared = 0;
    WF_NO_UNROLL
    for (uint32_t shift = 0; shift < 64; shift += 5)
        shared |= (uint64_t)wf_tally(g, g.rank < (value >> shift & 31)) << shift;
    return shared;
}

typedef struct wf_result {
    uint64_t value;
    weft_status status;
} wf_result;

WF_FN wf_result wf_result_of(weft_status status, uint64_t value)
{
    wf_result result = {value, status};
    return result;
}

#endif
