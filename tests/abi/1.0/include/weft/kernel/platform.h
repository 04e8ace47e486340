/* Platform layer: atomics, fences, groups, the clock and wide accesses. All at system scope.
 *
 *   wf_fixed        reads a table, which no one changes while operations run; 0 unless `ok`
 *   wf_inside       base + offset, if `ok`, `base` is not 0 and `need` is within `limit`; else 0
 *   wf_gate         `at`, or 0 if `other` is 0
 *   wf_either       `at`, or `other` if that is 0
 *   wf_load, wf_store, wf_add, wf_fetch_add   whole words, with no order promised
 *   wf_load_pair    two aligned words, of which the second is no older than the first
 *   wf_store_pair   two aligned words, each of them whole; this and wf_load_pair also have an _if
 *   wf_load_own, wf_store_own      a word that only the calling group uses; these may be cached
 *   wf_acquire, wf_release, wf_add_release
 *   wf_acquire_small, wf_store_small   1, 2, 4 or 8 aligned bytes
 *   wf_update       any atomic; acquires if `fetch`
 *   wf_compare_swap_small
 *   wf_fence_release, wf_fence_acquire_release, wf_fence_full
 *   wf_near_load, wf_near_release, wf_near_fetch_add, wf_near_compare_swap, wf_near_fence
 *                   for words that only this side uses, in any space; the compare-swap acquires
 *   wf_store_to_device   to a register; wf_fence_device and wf_push_to_device go before and after
 *   wf_store_if     wf_fence_release if `fence`, and then wf_store if `store`
 *   wf_now, wf_relax, wf_idle, wf_prefetch
 *   wf_crowd, wf_crowd_size, wf_crowd_place, wf_crowd_share   lanes that happen to be together
 *   wf_read, wf_write   plain accesses of up to 16 aligned bytes; with _any, in any space
 *   wf_read_passing, wf_write_passing   16 bytes that need not stay in the cache
 *   wf_sum_f32, wf_product_f32, wf_quotient_f32, the same for f64, and wf_f32_of_f16
 *                   on the floats' bits; each rounds by itself, and keeps subnormals
 *   wf_halves       with WF_ROUNDS_HALVES: two f32 as a pair of f16 or bf16
 *   wf_across       a value from the lane whose number differs in these bits, among 32
 *
 * It also has what group.h needs, and, if it defines WF_MULTIMEM, what platform_multimem.h has.
 */
#ifndef WEFT_KERNEL_PLATFORM_H
#define WEFT_KERNEL_PLATFORM_H

#include "layout.h"

#if defined(WF_PLATFORM)
#include WF_PLATFORM
#elif defined(WF_PTX)
#include "platform_ptx.h"
#elif defined(WF_HIP)
#include "platform_hip.h"
#else
#include "platform_cpu.h"
#endif

#if !defined(WF_MULTIMEM)
#include "platform_switchless.h"
#endif

/* Where the library's kernels can start before the one ahead of them has ended. */
#if !defined(WF_OVERLAPS)
#define WF_OVERLAPS 0
WF_FN void wf_await_kernel_ahead(void)
{
}

WF_FN void wf_admit_next_kernel(void)
{
}
#endif

/* Keeps the work for a value ahead of the wait for that kernel. */
#if !defined(WF_HAS_READY)
WF_FN void wf_have_ready(uint64_t value)
{
    (void)value;
}
#endif

#if !defined(WF_HAS_SPACES)
#define wf_read_any wf_read
#define wf_write_any wf_write
#define wf_near_load wf_load
#define wf_near_release wf_release
#define wf_near_fetch_add wf_fetch_add
#define wf_near_compare_swap(at, old, value) wf_update(at, 8, WF_COMPARE_SWAP, old, value, true)
#define wf_near_fence wf_fence_acquire_release
#define wf_read_passing(at) wf_read(at, 16)
#define wf_write_passing(at, value) wf_write(at, 16, value)
WF_FN bool wf_is_global(uint64_t at)
{
    (void)at;
    return true;
}
#endif

#if !defined(WF_HAS_DEVICE_STORES)
#define wf_store_to_device wf_store
#endif

/* A CPU rings only from within the library, which has its own. */
#if !defined(WF_HAS_DEVICE_FENCES)
#define wf_fence_device wf_fence_acquire_release
#define wf_push_to_device() ((void)0)
#endif

/* Where a warp's lanes run in lockstep, code that waits while it holds something takes turns. */
#if !defined(WF_LOCKSTEP)
#define WF_CROWD_BY_CROWD(crowd, call) (call)
#define WF_LANE_BY_LANE(call) (call)
#define wf_can_be_held_up() false
#endif

#if !defined(WF_ROUNDS_HALVES)
#define WF_ROUNDS_HALVES 0
#endif

/* 1 where there is weft_warps, and 0 in code built for HIP, which has no named barriers. */
#if defined(__HIP__)
#define WEFT_HAS_WARPS 0
#else
#define WEFT_HAS_WARPS 1
#endif

#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#define WF_ALIGNED(pointer, bytes) (pointer)
#else
#define WF_ALIGNED(pointer, bytes) __builtin_assume_aligned(pointer, bytes)
#endif

#endif
