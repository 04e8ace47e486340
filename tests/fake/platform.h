/* Platform layer: the fake driver's GPUs. A block is one thread, and a grid's blocks run in turn.
 * Compile with -DWF_PLATFORM naming this file. */
#ifndef TESTS_FAKE_PLATFORM_H
#define TESTS_FAKE_PLATFORM_H

#include "fake.h"

#include <sched.h>
#include <time.h>

/* A CPU's layer, but for the grid, and for the host's functions, which a GPU's tables lack. */
#define wf_now wf_now_of_cpu
#define wf_idle wf_idle_of_cpu
#define wf_load wf_load_of_cpu
#define wf_acquire wf_acquire_of_cpu
#define wf_acquire_small wf_acquire_small_of_cpu
#include <weft/kernel/platform_cpu.h>
#undef wf_now
#undef wf_idle
#undef wf_load
#undef wf_acquire
#undef wf_acquire_small
#undef WF_BLOCK_AT
#undef WF_BLOCKS

#define WF_BLOCK_AT(axis) (fake_this_block()->at.axis)
#define WF_BLOCKS(axis) (fake_this_block()->grid.axis)

/* A real GPU's clock is not its host's either. */
#define FAKE_CLOCK_LEAD 777000000000000U

WF_FN uint64_t wf_now(const wf_channel_table *table)
{
    struct timespec now;
    (void)table;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + FAKE_CLOCK_LEAD;
}

/* Sixteen GPUs may share one core. */
WF_FN void wf_idle(const wf_channel_table *table, uint64_t waited)
{
    const struct timespec nap = {0, 50000};
    (void)table;
    if (waited < 100000)
        sched_yield();
    else
        nanosleep(&nap, WF_NULL);
}

/* The fake HIP watches these loads. */
WF_FN uint64_t wf_seen(uint64_t value, uint64_t at, bool acquired)
{
    fake_saw(at, acquired);
    return value;
}

WF_FN uint64_t wf_load(uint64_t at)
{
    return wf_seen(wf_load_of_cpu(at), at, false);
}

WF_FN uint64_t wf_acquire(uint64_t at)
{
    return wf_seen(wf_acquire_of_cpu(at), at, true);
}

WF_FN uint64_t wf_acquire_small(uint64_t at, uint32_t bytes)
{
    return wf_seen(wf_acquire_small_of_cpu(at, bytes), at, false);
}

#include "multimem.h"

#endif
