/* Platform layer: NVIDIA GPUs, sm_70 and later. Inline PTX alone, so it needs no CUDA header. */
#ifndef WEFT_KERNEL_PLATFORM_PTX_H
#define WEFT_KERNEL_PLATFORM_PTX_H

#define WF_LANES 32U

/* Strict C has only this spelling, and NVRTC only the other. */
#if defined(__CUDACC_RTC__)
#define __asm__ asm
#endif

/* Not volatile, and with its test inside: the compiler may lift it out of the caller's loops. */
WF_FN uint64_t wf_fixed(uint64_t at, bool ok)
{
    uint64_t value;
    __asm__("{ .reg .pred p; setp.ne.u32 p, %2, 0; mov.u64 %0, 0; @p ld.global.nc.u64 %0, [%1]; }"
            : "=&l"(value)
            : "l"(at), "r"((uint32_t)ok));
    return value;
}

/* nvcc lifts what depends on wf_fixed out of a loop only if it is assembly with no constant
 * operand. One thread runs so slowly that these tests, redone each turn, would double a packet's
 * latency. */
WF_FN uint64_t wf_inside(uint64_t base, uint64_t offset, uint64_t need, uint64_t limit, bool ok)
{
    uint64_t at, never = ~(uint64_t)0;
    __asm__("{ .reg .pred p; .reg .u64 t; setp.ne.u64 p, %1, 0; setp.le.and.u64 p, %3, %4, p;"
            "add.u64 t, %1, %2; selp.u64 %0, t, 0, p; }"
            : "=l"(at)
            : "l"(base), "l"(ok ? offset : never), "l"(ok ? need : never), "l"(limit));
    return at;
}

WF_FN uint64_t wf_gate(uint64_t at, uint64_t other)
{
    uint64_t gated;
    __asm__("{ .reg .pred p; setp.ne.u64 p, %2, 0; selp.u64 %0, %1, 0, p; }"
            : "=l"(gated)
            : "l"(at), "l"(other));
    return gated;
}

WF_FN uint64_t wf_either(uint64_t at, uint64_t other)
{
    uint64_t chosen;
    __asm__("{ .reg .pred p; setp.ne.u64 p, %1, 0; selp.u64 %0, %1, %2, p; }"
            : "=l"(chosen)
            : "l"(at), "l"(other));
    return chosen;
}

#define WF_PTX_LOAD(instruction, value, at) \
    __asm__ volatile(instruction " %0, [%1];" : "=l"(value) : "l"(at) : "memory")
#define WF_PTX_STORE(instruction, at, value) \
    __asm__ volatile(instruction " [%0], %1;" : : "l"(at), "l"(value) : "memory")

/* PTX widens and narrows between memory and a 64-bit register by itself. */
#define WF_PTX_SIZED(access, instruction, bytes, a, b) \
    do {                                               \
        if ((bytes) == 1)                              \
            access(instruction ".u8", a, b);           \
        else if ((bytes) == 2)                         \
            access(instruction ".u16", a, b);          \
        else if ((bytes) == 4)                         \
            access(instruction ".u32", a, b);          \
        else                                           \
            access(instruction ".u64", a, b);          \
    } while (0)

WF_FN uint64_t wf_load(uint64_t at)
{
    uint64_t value;
    WF_PTX_LOAD("ld.relaxed.sys.global.u64", value, at);
    return value;
}

WF_FN uint64_t wf_acquire_small(uint64_t at, uint32_t bytes)
{
    uint64_t value;
    WF_PTX_SIZED(WF_PTX_LOAD, "ld.acquire.sys.global", bytes, value, at);
    return value;
}

WF_FN uint64_t wf_acquire(uint64_t at)
{
    return wf_acquire_small(at, 8);
}

WF_FN void wf_store_small(uint64_t at, uint32_t bytes, uint64_t value)
{
    WF_PTX_SIZED(WF_PTX_STORE, "st.relaxed.sys.global", bytes, at, value);
}

WF_FN void wf_store(uint64_t at, uint64_t value)
{
    wf_store_small(at, 8, value);
}

WF_FN uint64_t wf_load_own(uint64_t at)
{
    uint64_t value;
    WF_PTX_LOAD("ld.global.u64", value, at);
    return value;
}

WF_FN void wf_store_own(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("st.global.u64", at, value);
}

WF_FN void wf_release(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("st.release.sys.global.u64", at, value);
}

/* Where a warp's threads all have one address, ptxas sums their values before it adds. Only one
 * thread adds here, so that costs 70 ns for nothing. This hides that the address is the same. */
WF_FN uint64_t wf_unshared(uint64_t at)
{
    uint32_t lanes;
    __asm__("mov.u32 %0, %%lanemask_eq;" : "=r"(lanes));
    return wf_gate(at, lanes);
}

WF_FN void wf_add(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("red.relaxed.sys.global.add.u64", wf_unshared(at), value);
}

WF_FN uint64_t wf_fetch_add(uint64_t at, uint64_t value)
{
    __asm__ volatile("atom.relaxed.sys.global.add.u64 %0, [%1], %0;"
                     : "+l"(value)
                     : "l"(wf_unshared(at))
                     : "memory");
    return value;
}

WF_FN void wf_add_release(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("red.release.sys.global.add.u64", wf_unshared(at), value);
}

/* `r` is a register's constraint, a string, which brackets would break. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WF_PTX_UPDATE(name, r)                                            \
    if (fetch)                                                            \
        __asm__ volatile("atom.acquire.sys.global." name " %0, [%1], %2;" \
                         : "=" r(old)                                     \
                         : "l"(at), r(value)                              \
                         : "memory");                                     \
    else                                                                  \
        __asm__ volatile("red.relaxed.sys.global." name " [%0], %1;"      \
                         :                                                \
                         : "l"(at), r(value)                              \
                         : "memory");                                     \
    break

#define WF_DEFINE_UPDATE(name, type, bits, r)                                          \
    WF_FN type name(uint64_t at, uint32_t op, type expected, type value, bool fetch)   \
    {                                                                                  \
        type old = 0;                                                                  \
        switch (op) {                                                                  \
        case WEFT_ADD:                                                                 \
            WF_PTX_UPDATE("add.u" bits, r);                                            \
        case WEFT_AND:                                                                 \
            WF_PTX_UPDATE("and.b" bits, r);                                            \
        case WEFT_OR:                                                                  \
            WF_PTX_UPDATE("or.b" bits, r);                                             \
        case WEFT_XOR:                                                                 \
            WF_PTX_UPDATE("xor.b" bits, r);                                            \
        case WEFT_SWAP:                                                                \
            __asm__ volatile("atom.acquire.sys.global.exch.b" bits " %0, [%1], %2;"    \
                             : "=" r(old)                                              \
                             : "l"(at), r(value)                                       \
                             : "memory");                                              \
            break;                                                                     \
        default:                                                                       \
            __asm__ volatile("atom.acquire.sys.global.cas.b" bits " %0, [%1], %2, %3;" \
                             : "=" r(old)                                              \
                             : "l"(at), r(expected), r(value)                          \
                             : "memory");                                              \
        }                                                                              \
        return old;                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WF_DEFINE_UPDATE(wf_update32, uint32_t, "32", "r")
WF_DEFINE_UPDATE(wf_update64, uint64_t, "64", "l")

WF_FN uint64_t wf_update(uint64_t at, uint32_t bytes, uint32_t op, uint64_t expected,
                         uint64_t value, bool fetch)
{
    return bytes == 4 ? wf_update32(at, op, (uint32_t)expected, (uint32_t)value, fetch)
                      : wf_update64(at, op, expected, value, fetch);
}

/* 1, 2, 4 or 8 aligned bytes. Returns what was there. Fewer than 4 swap the word that holds them.
 */
WF_FN uint64_t wf_compare_swap_small(uint64_t at, uint32_t bytes, uint64_t expected, uint64_t value)
{
    if (bytes >= 4)
        return wf_update(at, bytes, WF_COMPARE_SWAP, expected, value, true);
    uint32_t shift = (uint32_t)at % 4 * 8, mask = (1U << 8 * bytes) - 1;
    uint32_t word = (uint32_t)wf_acquire_small(at / 4 * 4, 4);
    WF_NO_UNROLL
    while ((word >> shift & mask) == expected) {
        uint32_t next = word ^ (uint32_t)(expected ^ value) << shift;
        uint32_t found = wf_update32(at / 4 * 4, WF_COMPARE_SWAP, word, next, true);
        if (found == word)
            break;
        word = found;
    }
    return word >> shift & mask;
}

/* Assembly, so that fast-math cannot flush subnormals, nor fuse two of them. */
#define WF_DEFINE_ARITHMETIC(name, instruction)                        \
    WF_FN uint32_t name##_f32(uint32_t a, uint32_t b)                  \
    {                                                                  \
        __asm__(instruction ".rn.f32 %0, %0, %1;" : "+r"(a) : "r"(b)); \
        return a;                                                      \
    }                                                                  \
                                                                       \
    WF_FN uint64_t name##_f64(uint64_t a, uint64_t b)                  \
    {                                                                  \
        __asm__(instruction ".rn.f64 %0, %0, %1;" : "+l"(a) : "l"(b)); \
        return a;                                                      \
    }

WF_DEFINE_ARITHMETIC(wf_sum, "add")
WF_DEFINE_ARITHMETIC(wf_product, "mul")
WF_DEFINE_ARITHMETIC(wf_quotient, "div")

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define WF_ROUNDS_HALVES 1
WF_FN uint32_t wf_halves(uint32_t low, uint32_t high, uint32_t type)
{
    if (type == WEFT_BF16)
        __asm__("cvt.rn.bf16x2.f32 %0, %1, %0;" : "+r"(low) : "r"(high));
    else
        __asm__("cvt.rn.f16x2.f32 %0, %1, %0;" : "+r"(low) : "r"(high));
    return low;
}
#endif

WF_FN uint32_t wf_f32_of_f16(uint32_t half)
{
    uint32_t bits;
    __asm__("cvt.f32.f16 %0, %1;" : "=r"(bits) : "h"((uint16_t)half));
    return bits;
}

WF_FN void wf_fence_release(void)
{
    __asm__ volatile("fence.acq_rel.sys;" ::: "memory");
}

#define wf_fence_acquire_release wf_fence_release

/* Has no branch: each that a wait's slow path nests takes one of its kernel's few convergence
 * barriers, which the fast paths then have to spill. */
WF_FN void wf_store_if(uint64_t at, uint64_t value, bool store, bool fence)
{
    __asm__ volatile("{ .reg .pred p, q; setp.ne.u32 p, %2, 0; setp.ne.u32 q, %3, 0;"
                     "@q fence.acq_rel.sys; @p st.relaxed.sys.global.u64 [%0], %1; }"
                     :
                     : "l"(at), "l"(value), "r"((uint32_t)store), "r"((uint32_t)fence)
                     : "memory");
}

WF_FN void wf_fence_full(void)
{
    __asm__ volatile("fence.sc.sys;" ::: "memory");
}

WF_FN uint64_t wf_now(const wf_channel_table *table)
{
    uint64_t now;
    (void)table;
    __asm__ volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* Leaves the memory system to others, and adds at most about 3% to the wait so far. */
WF_FN void wf_idle(const wf_channel_table *table, uint64_t waited)
{
    uint32_t nap = waited < 128000 ? (uint32_t)waited / 64 : 2000;
    (void)table;
    __asm__ volatile("nanosleep.u32 %0;" : : "r"(nap));
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define WF_OVERLAPS 1
WF_FN void wf_await_kernel_ahead(void)
{
    __asm__ volatile("griddepcontrol.wait;" ::: "memory");
}

WF_FN void wf_admit_next_kernel(void)
{
    __asm__ volatile("griddepcontrol.launch_dependents;");
}
#endif

/* Aligned units of 16 bytes of this GPU's memory, towards its cache. */
WF_FN void wf_prefetch(uint64_t at, uint32_t bytes)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && defined(__CUDACC_VER_MAJOR__)
    __asm__ volatile(
        "{ .reg .pred p; isspacep.global p, %0; @p cp.async.bulk.prefetch.L2.global [%0], %1; }"
        :
        : "l"(at), "r"(bytes));
#else
    (void)at;
    (void)bytes;
#endif
}

WF_FN void wf_relax(void)
{
}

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

typedef uint32_t wf_lanes;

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

typedef struct wf_wide {
    uint64_t low, high;
} wf_wide;

WF_FN wf_wide wf_load_pair(uint64_t at)
{
    wf_wide pair;
    __asm__ volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(pair.low), "=l"(pair.high)
                     : "l"(at)
                     : "memory");
    return pair;
}

WF_FN void wf_store_pair(uint64_t at, wf_wide pair)
{
    __asm__ volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                     :
                     : "l"(at), "l"(pair.low), "l"(pair.high)
                     : "memory");
}

/* These two have no branch. */
WF_FN void wf_store_pair_if(uint64_t at, wf_wide pair, bool store)
{
    __asm__ volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.relaxed.sys.global.v2.u64 [%0], {%1, %2}; }"
        :
        : "l"(at), "l"(pair.low), "l"(pair.high), "r"((uint32_t)store)
        : "memory");
}

WF_FN wf_wide wf_load_pair_if(uint64_t at, wf_wide otherwise, bool load)
{
    __asm__ volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2]; }"
        : "+l"(otherwise.low), "+l"(otherwise.high)
        : "l"(at), "r"((uint32_t)load)
        : "memory");
    return otherwise;
}

/* Defines the read and the write of 1, 2, 4, 8 or 16 aligned bytes of a bulk copy. */
#define WF_PTX_BULK(read, write, space)                                   \
    WF_FN wf_wide read(uint64_t at, uint32_t bytes)                       \
    {                                                                     \
        wf_wide value = {0, 0};                                           \
        if (bytes == 16)                                                  \
            __asm__ volatile("ld" space ".v2.u64 {%0, %1}, [%2];"         \
                             : "=l"(value.low), "=l"(value.high)          \
                             : "l"(at)                                    \
                             : "memory");                                 \
        else                                                              \
            WF_PTX_SIZED(WF_PTX_LOAD, "ld" space, bytes, value.low, at);  \
        return value;                                                     \
    }                                                                     \
    WF_FN void write(uint64_t at, uint32_t bytes, wf_wide value)          \
    {                                                                     \
        if (bytes == 16)                                                  \
            __asm__ volatile("st" space ".v2.u64 [%0], {%1, %2};"         \
                             :                                            \
                             : "l"(at), "l"(value.low), "l"(value.high)   \
                             : "memory");                                 \
        else                                                              \
            WF_PTX_SIZED(WF_PTX_STORE, "st" space, bytes, at, value.low); \
    }

WF_PTX_BULK(wf_read, wf_write, ".global")

/* A caller's buffer may be in shared or local memory. */
#define WF_HAS_SPACES 1
WF_PTX_BULK(wf_read_any, wf_write_any, "")

/* It is never merged with another. This needs PTX 8.2. */
#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define WF_HAS_DEVICE_STORES 1
WF_FN void wf_store_to_device(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("st.mmio.relaxed.sys.global.u64", at, value);
}
#endif

WF_FN uint64_t wf_near_load(uint64_t at)
{
    uint64_t value;
    WF_PTX_LOAD("ld.relaxed.gpu.u64", value, at);
    return value;
}

WF_FN void wf_near_release(uint64_t at, uint64_t value)
{
    WF_PTX_STORE("st.release.gpu.u64", at, value);
}

WF_FN uint64_t wf_near_fetch_add(uint64_t at, uint64_t value)
{
    __asm__ volatile("atom.relaxed.gpu.add.u64 %0, [%1], %0;"
                     : "+l"(value)
                     : "l"(wf_unshared(at))
                     : "memory");
    return value;
}

WF_FN uint64_t wf_near_compare_swap(uint64_t at, uint64_t expected, uint64_t value)
{
    __asm__ volatile("atom.acquire.gpu.cas.b64 %0, [%1], %2, %0;"
                     : "+l"(value)
                     : "l"(at), "l"(expected)
                     : "memory");
    return value;
}

WF_FN void wf_near_fence(void)
{
    __asm__ volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* 16 aligned bytes that the cache should give up first. A read may discard local memory. */
WF_FN wf_wide wf_read_passing(uint64_t at)
{
    wf_wide value;
    __asm__ volatile("ld.cs.v2.u64 {%0, %1}, [%2];"
                     : "=l"(value.low), "=l"(value.high)
                     : "l"(at)
                     : "memory");
    return value;
}

WF_FN void wf_write_passing(uint64_t at, wf_wide value)
{
    __asm__ volatile("st.cs.v2.u64 [%0], {%1, %2};"
                     :
                     : "l"(at), "l"(value.low), "l"(value.high)
                     : "memory");
}

WF_FN bool wf_is_global(uint64_t at)
{
    uint32_t global;
    __asm__("{ .reg .pred p; isspacep.global p, %1; selp.u32 %0, 1, 0, p; }"
            : "=r"(global)
            : "l"(at));
    return global;
}

/* Sums of halves in f32 need PTX 8.2. clang does not tell which PTX it writes, so there the user
 * says so. */
#if !defined(WEFT_MULTIMEM) && defined(__CUDACC_VER_MAJOR__)
#define WEFT_MULTIMEM (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202)
#endif
#if defined(WEFT_MULTIMEM) && defined(__CUDA_ARCH__)
#if WEFT_MULTIMEM && __CUDA_ARCH__ >= 900
#include "platform_multimem.h"
#endif
#endif

#endif
