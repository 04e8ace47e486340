/* All that the library's host code knows of a processor or a compiler. */
#ifndef WF_BASE_PLATFORM_H
#define WF_BASE_PLATFORM_H

#if defined(__SANITIZE_THREAD__)
#define WF_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WF_THREAD_SANITIZER 1
#endif
#endif
#ifndef WF_THREAD_SANITIZER
#define WF_THREAD_SANITIZER 0
#endif

/* Instruction sets beyond the baseline, the widest first: a name, a level, the compiler's target,
 * and whether this processor has it. */
#if defined(__x86_64__)
#define WF_WIDER_VECTORS(X)                                                     \
    X(avx512, 2, "avx512f,avx512bw,avx512dq",                                   \
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) \
    X(avx2, 1, "avx2", __builtin_cpu_supports("avx2"))
#else
#define WF_WIDER_VECTORS(X)
#endif

/* Fences for memory that a device shares, which C's own do not cover: it may be write-combined,
 * or lie outside the CPUs' coherence domain. */
#if defined(__x86_64__)
#define WF_STORE_FENCE "sfence"
#define WF_LOAD_FENCE "lfence"
#define WF_FULL_FENCE "mfence"
#elif defined(__aarch64__)
/* A `dmb` would order the stores, and might leave them in the write buffer. */
#define WF_STORE_FENCE "dsb st"
#define WF_LOAD_FENCE "dmb ld"
#define WF_FULL_FENCE "dsb sy"
#elif defined(__powerpc64__)
/* `lwsync` does not order accesses that bypass the cache. */
#define WF_STORE_FENCE "sync"
#define WF_LOAD_FENCE "sync"
#define WF_FULL_FENCE "sync"
#endif

#ifdef WF_FULL_FENCE
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it must be a bare string. */
#define WF_DEVICE_FENCE(instruction) __asm__ volatile(instruction ::: "memory")
#else
/* No other CPU has GDRCopy, so all that it shares is ordinary memory. */
#define WF_DEVICE_FENCE(instruction) __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif

/* Earlier stores leave the CPU now, and ahead of later ones. */
static inline void wf_device_store_fence(void)
{
    WF_DEVICE_FENCE(WF_STORE_FENCE);
}

/* Earlier loads come before later loads and stores. */
static inline void wf_device_load_fence(void)
{
    WF_DEVICE_FENCE(WF_LOAD_FENCE);
}

static inline void wf_device_full_fence(void)
{
    WF_DEVICE_FENCE(WF_FULL_FENCE);
}

#endif
