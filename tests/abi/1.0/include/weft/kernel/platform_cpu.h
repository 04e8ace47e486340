/* Platform layer: CPUs. */
#ifndef WEFT_KERNEL_PLATFORM_CPU_H
#define WEFT_KERNEL_PLATFORM_CPU_H

/* Stronger than promised, and free on x86: the thread sanitizer does not follow fences. */
#define WF_LOOSE_LOAD __ATOMIC_ACQUIRE
#define WF_LOOSE_STORE __ATOMIC_RELEASE
#include "platform_builtin.h"

/* Through the table, so that this header needs no system header and no feature macro. */
WF_FN uint64_t wf_now(const wf_channel_table *table)
{
    return table->clock();
}

WF_FN void wf_idle(const wf_channel_table *table, uint64_t waited)
{
    table->idle(table->context, waited);
}

WF_FN void wf_relax(void)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* A CPU's block is one thread. */
#define WF_LANES 1U
#define WF_THREAD_AT(axis) 0U
#define WF_THREADS(axis) 1U
#define WF_BLOCK_AT(axis) 0U
#define WF_BLOCKS(axis) 1U

WF_FN void wf_converge(weft_group g)
{
    (void)g;
}

WF_FN uint32_t wf_tally(weft_group g, bool vote)
{
    (void)g;
    return vote;
}

WF_FN uint32_t wf_from_first_lane(weft_group g, uint32_t value)
{
    (void)g;
    return value;
}

WF_FN uint32_t wf_across(uint32_t value, uint32_t bits)
{
    (void)bits;
    return value;
}

#define WF_MEMMOVE __builtin_memmove

#endif
