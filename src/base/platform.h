/* Fences for memory that a device shares, which C's own do not cover: it may be write-combined,
 * or lie outside the CPUs' coherence domain. */
#ifndef WF_BASE_PLATFORM_H
#define WF_BASE_PLATFORM_H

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
