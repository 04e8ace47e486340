/* Platform layer: AMD GPUs. */
#ifndef WEFT_KERNEL_PLATFORM_HIP_H
#define WEFT_KERNEL_PLATFORM_HIP_H

#define WF_LOOSE_LOAD __ATOMIC_RELAXED
#define WF_LOOSE_STORE __ATOMIC_RELAXED
#include "platform_builtin.h"

#define WF_LANES ((uint32_t)__AMDGCN_WAVEFRONT_SIZE)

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

WF_FN uint32_t wf_across(uint32_t value, uint32_t bits)
{
    return (uint32_t)__shfl_xor((int)value, (int)bits, 32);
}

#endif
