/* Platform layer: NVIDIA GPUs: where a thread is, and how it meets others. */
#ifndef WEFT_KERNEL_PLATFORM_PTX_LANES_H
#define WEFT_KERNEL_PLATFORM_PTX_LANES_H

#define WF_LANES 32U

/* Not assembly, which would keep all that depends on these inside the caller's loops. */
#if defined(__clang__)
#define WF_SPECIAL(ptx, cuda, axis) ((uint32_t)__nvvm_read_ptx_sreg_##ptx##_##axis())
#else
#define WF_SPECIAL(ptx, cuda, axis) ((cuda).axis)
#endif
#define WF_THREAD_AT(axis) WF_SPECIAL(tid, threadIdx, axis)
#define WF_THREADS(axis) WF_SPECIAL(ntid, blockDim, axis)
#define WF_BLOCK_AT(axis) WF_SPECIAL(ctaid, blockIdx, axis)
#define WF_BLOCKS(axis) WF_SPECIAL(nctaid, gridDim, axis)

/* The lanes of the group's first warp. */
WF_FN uint32_t wf_lane_mask(weft_group g)
{
    return g.size >= 32 ? 0xffffffffU : (1U << g.size) - 1;
}

/* A named barrier counts whole warps. */
WF_FN uint32_t wf_barrier_threads(weft_group g)
{
    return (g.size + 31) & ~31U;
}

/* `bar`, as in __syncthreads, reunites a warp whose leader comes late from a spin. With `barrier`,
 * which does not, threads of one block got different tallies on Hopper. */
WF_FN void wf_converge(weft_group g)
{
    if (g.kind == WF_WARP)
        __asm__ volatile("bar.warp.sync %0;" : : "r"(wf_lane_mask(g)) : "memory");
    else if (g.kind == WF_BLOCK)
        __asm__ volatile("bar.sync 0;" ::: "memory");
    else
        __asm__ volatile("bar.sync %0, %1;"
                         :
                         : "r"(g.barrier), "r"(wf_barrier_threads(g))
                         : "memory");
}

/* Converges, and counts the votes. */
WF_FN uint32_t wf_tally(weft_group g, bool vote)
{
    uint32_t count;
    if (g.kind == WF_WARP)
        __asm__ volatile("{ .reg .pred p; .reg .b32 b; setp.ne.u32 p, %1, 0; bar.warp.sync %2;"
                         "vote.sync.ballot.b32 b, p, %2; popc.b32 %0, b; }"
                         : "=r"(count)
                         : "r"((uint32_t)vote), "r"(wf_lane_mask(g))
                         : "memory");
    else if (g.kind == WF_BLOCK)
        __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, 0, p; }"
                         : "=r"(count)
                         : "r"((uint32_t)vote)
                         : "memory");
    else
        __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, %2, %3, p; }"
                         : "=r"(count)
                         : "r"((uint32_t)vote), "r"(g.barrier), "r"(wf_barrier_threads(g))
                         : "memory");
    return count;
}

/* For the group's first warp alone. */
WF_FN uint32_t wf_from_first_lane(weft_group g, uint32_t value)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, %1;" : "+r"(value) : "r"(wf_lane_mask(g)));
    return value;
}

WF_FN uint32_t wf_across(uint32_t value, uint32_t bits)
{
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(bits));
    return value;
}

/* The lanes that are here now with the same two keys: at most `most`, a power of two. */
WF_FN uint32_t wf_crowd(uint64_t key, uint64_t other, uint64_t most)
{
    uint32_t crowd, apart = most < 32 ? 0 - (uint32_t)most : 0;
    __asm__ volatile("{ .reg .b32 here, same; activemask.b32 here; match.any.sync.b64 %0, %1, here;"
                     "match.any.sync.b64 same, %2, here; and.b32 %0, %0, same;"
                     "mov.u32 same, %%laneid; and.b32 same, same, %3;"
                     "match.any.sync.b32 same, same, here; and.b32 %0, %0, same; }"
                     : "=&r"(crowd)
                     : "l"(key), "l"(other), "r"(apart));
    return crowd;
}

WF_FN uint32_t wf_crowd_size(uint32_t crowd)
{
    __asm__("popc.b32 %0, %0;" : "+r"(crowd));
    return crowd;
}

WF_FN uint32_t wf_crowd_place(uint32_t crowd)
{
    uint32_t below;
    __asm__("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
    return wf_crowd_size(crowd & below);
}

/* The value of the crowd's first lane, whose acquires the others inherit. */
WF_FN uint32_t wf_crowd_share(uint32_t crowd, uint32_t value)
{
    __asm__ volatile("bar.warp.sync %2; shfl.sync.idx.b32 %0, %0, %1, 31, %2;"
                     : "+r"(value)
                     : "r"(wf_crowd_size(~crowd & (crowd - 1))), "r"(crowd)
                     : "memory");
    return value;
}

#endif
