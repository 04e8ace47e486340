/* Platform layer: NVIDIA GPUs: look-ups, accesses, atomics and fences. */
#ifndef WEFT_KERNEL_PLATFORM_PTX_MEMORY_H
#define WEFT_KERNEL_PLATFORM_PTX_MEMORY_H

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
        case WF_ADD:                                                                   \
            WF_PTX_UPDATE("add.u" bits, r);                                            \
        case WF_AND:                                                                   \
            WF_PTX_UPDATE("and.b" bits, r);                                            \
        case WF_OR:                                                                    \
            WF_PTX_UPDATE("or.b" bits, r);                                             \
        case WF_XOR:                                                                   \
            WF_PTX_UPDATE("xor.b" bits, r);                                            \
        case WF_SWAP:                                                                  \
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

#endif
