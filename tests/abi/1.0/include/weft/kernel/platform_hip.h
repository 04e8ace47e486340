/* Platform layer: AMD GPUs. */
#ifndef WEFT_KERNEL_PLATFORM_HIP_H
#define WEFT_KERNEL_PLATFORM_HIP_H

#define WF_LOOSE_LOAD __ATOMIC_RELAXED
#define WF_LOOSE_STORE __ATOMIC_RELAXED
#include "platform_builtin.h"

/* Old compilers lack the first of these macros, and recent ones the second. */
#if defined(__GFX9__)
#define WF_LANES 64U
#elif defined(__AMDGCN_WAVEFRONT_SIZE)
#define WF_LANES ((uint32_t)__AMDGCN_WAVEFRONT_SIZE)
#else
#define WF_LANES 32U
#endif

WF_FN uint64_t wf_now(const wf_channel_table *)
{
    return __builtin_amdgcn_s_memrealtime() * 10; /* it ticks at 100 MHz */
}

WF_FN void wf_idle(const wf_channel_table *, uint64_t)
{
    __builtin_amdgcn_s_sleep(8);
}

WF_FN void wf_relax(void)
{
}

#define WF_THREAD_AT(axis) ((uint32_t)threadIdx.axis)
#define WF_THREADS(axis) ((uint32_t)blockDim.axis)
#define WF_BLOCK_AT(axis) ((uint32_t)blockIdx.axis)
#define WF_BLOCKS(axis) ((uint32_t)gridDim.axis)

WF_FN void wf_converge(weft_group g)
{
    if (g.kind == WF_WARP) {
        __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
        __builtin_amdgcn_wave_barrier();
    } else {
        __syncthreads();
    }
}

WF_FN uint32_t wf_tally(weft_group g, bool vote)
{
    if (g.kind != WF_WARP)
        return (uint32_t)__syncthreads_count(vote);
    wf_converge(g);
    return __popcll(__ballot(vote));
}

WF_FN uint32_t wf_from_first_lane(weft_group, uint32_t value)
{
    return (uint32_t)__builtin_amdgcn_readfirstlane((int)value);
}

/* Each half of a wavefront of 64 is a warp of its own here, so that sums have the same bits on
 * every GPU. */
WF_FN uint32_t wf_across(uint32_t value, uint32_t bits)
{
    return (uint32_t)__shfl_xor((int)value, (int)bits, 32);
}

/* ---- Crowds: the first lane in bits 0 to 7, then the size, then the caller's place ---- */

WF_FN uint32_t wf_first_of(uint64_t lanes)
{
    return (uint32_t)__builtin_ctzll(lanes);
}

WF_FN bool wf_is_as_in(uint64_t value, uint32_t lane)
{
    const int low = __shfl((int)value, (int)lane), high = __shfl((int)(value >> 32), (int)lane);
    return low == (int)value && high == (int)(value >> 32);
}

/* `most` is a power of two. All lanes go round the loop together, once for each crowd. */
WF_FN uint32_t wf_crowd(uint64_t key, uint64_t other, uint64_t most)
{
    const uint32_t lane = __lane_id(), apart = most < WF_LANES ? 0 - (uint32_t)most : 0;
    uint64_t mine = 0;
    for (uint64_t left = __ballot(1); left;) {
        const uint32_t first = wf_first_of(left);
        const bool same_key = wf_is_as_in(key, first), same_other = wf_is_as_in(other, first);
        const bool alike = same_key && same_other && !((lane ^ first) & apart);
        const uint64_t those = __ballot(alike);
        mine = alike ? those : mine;
        left &= ~those;
    }
    return wf_first_of(mine) | (uint32_t)__popcll(mine) << 8 |
           (uint32_t)__popcll(mine & (((uint64_t)1 << lane) - 1)) << 16;
}

WF_FN uint32_t wf_crowd_size(uint32_t crowd)
{
    return crowd >> 8 & 0xff;
}

WF_FN uint32_t wf_crowd_place(uint32_t crowd)
{
    return crowd >> 16;
}

/* The value of the crowd's first lane, whose acquires the others inherit. */
WF_FN uint32_t wf_crowd_share(uint32_t crowd, uint32_t value)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    return (uint32_t)__shfl((int)value, (int)(crowd & 0xff));
}

/* ---- Turns ----
 * A wavefront's lanes share one program counter, so a lane that has left a loop stands still until
 * all have. If it holds a ticket or a lock that another lane of the loop needs, neither goes on. */

#define WF_LOCKSTEP 1

/* No lane leaves this loop before the others, so the compiler cannot move the call behind it. */
#define WF_TURNS_BY(first_lane, call)                                  \
    __extension__({                                                    \
        const uint32_t wf_first = (first_lane);                        \
        __typeof__(call) wf_outcome = {};                              \
        for (uint64_t wf_left = __ballot(1); wf_left;) {               \
            const bool wf_now_mine = wf_first == wf_first_of(wf_left); \
            wf_left &= ~(uint64_t)__ballot(wf_now_mine);               \
            if (wf_now_mine)                                           \
                wf_outcome = (call);                                   \
            __builtin_amdgcn_wave_barrier();                           \
        }                                                              \
        wf_outcome;                                                    \
    })

#define WF_CROWD_BY_CROWD(crowd, call) WF_TURNS_BY((crowd)&0xff, call)
#define WF_LANE_BY_LANE(call) WF_TURNS_BY(__lane_id(), call)

WF_FN bool wf_can_be_held_up(void)
{
    return __popcll(__ballot(1)) > 1;
}

#endif
