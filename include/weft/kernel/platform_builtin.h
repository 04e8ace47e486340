/* Platform layer: atomics from the compiler's builtins, for CPUs and AMD GPUs.
 * The including file says in WF_LOOSE_* which order the unordered accesses get. */
#ifndef WEFT_KERNEL_PLATFORM_BUILTIN_H
#define WEFT_KERNEL_PLATFORM_BUILTIN_H

/* Each condition has its own hint, or gcc takes the path on which all hold for a rare one. */
WF_FN uint64_t wf_fixed(uint64_t at, bool ok)
{
    return WF_LIKELY(ok) ? *(const uint64_t *)at : 0;
}

WF_FN uint64_t wf_inside(uint64_t base, uint64_t offset, uint64_t need, uint64_t limit, bool ok)
{
    return WF_LIKELY(ok) && WF_LIKELY(base) && WF_LIKELY(need <= limit) ? base + offset : 0;
}

WF_FN uint64_t wf_gate(uint64_t at, uint64_t other)
{
    return WF_LIKELY(other) ? at : 0;
}

WF_FN uint64_t wf_either(uint64_t at, uint64_t other)
{
    return at ? at : other;
}

WF_FN uint64_t wf_load(uint64_t at)
{
    return __atomic_load_n((uint64_t *)at, WF_LOOSE_LOAD);
}

WF_FN uint64_t wf_acquire(uint64_t at)
{
    return __atomic_load_n((uint64_t *)at, __ATOMIC_ACQUIRE);
}

WF_FN void wf_store(uint64_t at, uint64_t value)
{
    __atomic_store_n((uint64_t *)at, value, WF_LOOSE_STORE);
}

WF_FN uint64_t wf_load_own(uint64_t at)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it forgets that a handle was usable. */
    return *(const uint64_t *)at;
}

WF_FN void wf_store_own(uint64_t at, uint64_t value)
{
    *(uint64_t *)at = value;
}

WF_FN void wf_release(uint64_t at, uint64_t value)
{
    __atomic_store_n((uint64_t *)at, value, __ATOMIC_RELEASE);
}

WF_FN void wf_add(uint64_t at, uint64_t value)
{
    __atomic_fetch_add((uint64_t *)at, value, WF_LOOSE_STORE);
}

WF_FN uint64_t wf_fetch_add(uint64_t at, uint64_t value)
{
    return __atomic_fetch_add((uint64_t *)at, value, __ATOMIC_ACQ_REL);
}

WF_FN void wf_add_release(uint64_t at, uint64_t value)
{
    __atomic_fetch_add((uint64_t *)at, value, __ATOMIC_RELEASE);
}

WF_FN uint64_t wf_acquire_small(uint64_t at, uint32_t bytes)
{
    switch (bytes) {
    case 1:
        return __atomic_load_n((uint8_t *)at, __ATOMIC_ACQUIRE);
    case 2:
        return __atomic_load_n((uint16_t *)at, __ATOMIC_ACQUIRE);
    case 4:
        return __atomic_load_n((uint32_t *)at, __ATOMIC_ACQUIRE);
    default:
        return wf_acquire(at);
    }
}

WF_FN void wf_store_small(uint64_t at, uint32_t bytes, uint64_t value)
{
    switch (bytes) {
    case 1:
        __atomic_store_n((uint8_t *)at, (uint8_t)value, WF_LOOSE_STORE);
        break;
    case 2:
        __atomic_store_n((uint16_t *)at, (uint16_t)value, WF_LOOSE_STORE);
        break;
    case 4:
        __atomic_store_n((uint32_t *)at, (uint32_t)value, WF_LOOSE_STORE);
        break;
    default:
        wf_store(at, value);
    }
}

#define WF_DEFINE_UPDATE(name, type)                                                           \
    WF_FN type name(uint64_t at, uint32_t op, type expected, type value)                       \
    {                                                                                          \
        switch (op) {                                                                          \
        case WF_ADD:                                                                           \
            return __atomic_fetch_add((type *)at, value, __ATOMIC_ACQ_REL);                    \
        case WF_AND:                                                                           \
            return __atomic_fetch_and((type *)at, value, __ATOMIC_ACQ_REL);                    \
        case WF_OR:                                                                            \
            return __atomic_fetch_or((type *)at, value, __ATOMIC_ACQ_REL);                     \
        case WF_XOR:                                                                           \
            return __atomic_fetch_xor((type *)at, value, __ATOMIC_ACQ_REL);                    \
        case WF_SWAP:                                                                          \
            return __atomic_exchange_n((type *)at, value, __ATOMIC_ACQ_REL);                   \
        default:                                                                               \
            __atomic_compare_exchange_n((type *)at, &expected, value, false, __ATOMIC_ACQ_REL, \
                                        __ATOMIC_ACQUIRE);                                     \
            return expected;                                                                   \
        }                                                                                      \
    }

WF_DEFINE_UPDATE(wf_update32, uint32_t)
WF_DEFINE_UPDATE(wf_update64, uint64_t)

WF_FN uint64_t wf_update(uint64_t at, uint32_t bytes, uint32_t op, uint64_t expected,
                         uint64_t value, bool fetch)
{
    (void)fetch;
    return bytes == 4 ? wf_update32(at, op, (uint32_t)expected, (uint32_t)value)
                      : wf_update64(at, op, expected, value);
}

/* 1, 2, 4 or 8 aligned bytes. Returns what was there. */
WF_FN uint64_t wf_compare_swap_small(uint64_t at, uint32_t bytes, uint64_t expected, uint64_t value)
{
    uint8_t byte = (uint8_t)expected;
    uint16_t pair = (uint16_t)expected;
    if (bytes >= 4)
        return wf_update(at, bytes, WF_COMPARE_SWAP, expected, value, true);
    if (bytes == 1)
        __atomic_compare_exchange_n((uint8_t *)at, &byte, (uint8_t)value, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE);
    else
        __atomic_compare_exchange_n((uint16_t *)at, &pair, (uint16_t)value, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE);
    return bytes == 1 ? byte : pair;
}

/* Keeps a product from being fused with the sum that follows. */
#if defined(WF_HIP)
#define WF_ROUNDED(bits) __asm__("" : "+v"(bits))
#else
#define WF_ROUNDED(bits) __asm__("" : "+r"(bits))
#endif

#define WF_DEFINE_ARITHMETIC(name, bits, real, result, then) \
    WF_FN bits name(bits a, bits b)                          \
    {                                                        \
        real x, y;                                           \
        WF_MEMCPY(&x, &a, sizeof x);                         \
        WF_MEMCPY(&y, &b, sizeof y);                         \
        x = result;                                          \
        WF_MEMCPY(&a, &x, sizeof a);                         \
        then(a);                                             \
        return a;                                            \
    }

WF_DEFINE_ARITHMETIC(wf_sum_f32, uint32_t, float, x + y, (void))
WF_DEFINE_ARITHMETIC(wf_sum_f64, uint64_t, double, x + y, (void))
WF_DEFINE_ARITHMETIC(wf_product_f32, uint32_t, float, (x * y), WF_ROUNDED)
WF_DEFINE_ARITHMETIC(wf_product_f64, uint64_t, double, (x * y), WF_ROUNDED)
WF_DEFINE_ARITHMETIC(wf_quotient_f32, uint32_t, float, x / y, (void))
WF_DEFINE_ARITHMETIC(wf_quotient_f64, uint64_t, double, x / y, (void))

WF_FN uint32_t wf_f32_of_f16(uint32_t half)
{
    uint32_t sign = (half & 0x8000) << 16, bits = (half & 0x7fff) << 13;
    if (bits >> 23 == 31)
        return sign | bits | 0x7f800000;
    if (bits >> 23)
        return sign | (bits + (112U << 23));
    /* Gives a subnormal the leading one of 2^-14, and takes that off again. */
    return sign | (wf_sum_f32(bits + (113U << 23), 0x80000000U | 113U << 23) & 0x7fffffff);
}

typedef struct __attribute__((aligned(16))) wf_wide {
    uint64_t low, high;
} wf_wide;

WF_FN wf_wide wf_load_pair(uint64_t at)
{
    wf_wide pair = {wf_acquire(at), 0};
    pair.high = wf_load(at + 8);
    return pair;
}

WF_FN void wf_store_pair(uint64_t at, wf_wide pair)
{
    wf_store(at, pair.low);
    wf_store(at + 8, pair.high);
}

WF_FN void wf_store_pair_if(uint64_t at, wf_wide pair, bool store)
{
    if (store)
        wf_store_pair(at, pair);
}

WF_FN wf_wide wf_load_pair_if(uint64_t at, wf_wide otherwise, bool load)
{
    return load ? wf_load_pair(at) : otherwise;
}

WF_FN void wf_prefetch(uint64_t at, uint32_t bytes)
{
    (void)at;
    (void)bytes;
}

/* Two variables, so that a whole one can stay in registers. */
WF_FN wf_wide wf_read(uint64_t at, uint32_t bytes)
{
    wf_wide whole, part = {0, 0};
    if (bytes == 16) {
        __builtin_memcpy(&whole, (const void *)at, 16);
        return whole;
    }
    __builtin_memcpy(&part, (const void *)at, bytes);
    return part;
}

WF_FN void wf_write(uint64_t at, uint32_t bytes, wf_wide value)
{
    __builtin_memcpy((void *)at, &value, bytes);
}

#if !defined(WF_HIP)
/* Each thread is a crowd of its own. */
WF_FN uint32_t wf_crowd(uint64_t key, uint64_t other, uint64_t most)
{
    (void)key;
    (void)other;
    (void)most;
    return 1;
}

WF_FN uint32_t wf_crowd_size(uint32_t crowd)
{
    return crowd;
}

WF_FN uint32_t wf_crowd_place(uint32_t crowd)
{
    return crowd - 1;
}

WF_FN uint32_t wf_crowd_share(uint32_t crowd, uint32_t value)
{
    (void)crowd;
    return value;
}
#endif

WF_FN void wf_fence_full(void)
{
#if defined(__SANITIZE_THREAD__)
    /* GCC's thread sanitizer refuses fences, and this is one too. */
    uint64_t word = 0;
    __atomic_fetch_add(&word, 1, __ATOMIC_SEQ_CST);
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

WF_FN void wf_fence_release(void)
{
#if defined(WF_HIP)
    /* A GPU's code also counts on this to drop stale lines from its cache. */
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#elif !defined(__SANITIZE_THREAD__)
    __atomic_thread_fence(__ATOMIC_RELEASE);
#endif
}

WF_FN void wf_fence_acquire_release(void)
{
#if !defined(__SANITIZE_THREAD__)
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}

WF_FN void wf_store_if(uint64_t at, uint64_t value, bool store, bool fence)
{
    if (fence)
        wf_fence_release();
    if (store)
        wf_store(at, value);
}

#endif
