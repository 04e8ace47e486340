/* Platform layer: NVIDIA GPUs, sm_70 and later. Inline PTX alone, so it needs no CUDA header. */
#ifndef WEFT_KERNEL_PLATFORM_PTX_H
#define WEFT_KERNEL_PLATFORM_PTX_H

/* Strict C has only this spelling, and NVRTC only the other. */
#if defined(__CUDACC_RTC__)
#define __asm__ asm
#endif

#include "platform_ptx_floats.h"
#include "platform_ptx_lanes.h"
#include "platform_ptx_memory.h"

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

#define WF_HAS_READY 1
WF_FN void wf_have_ready(uint64_t value)
{
    __asm__ volatile("{ .reg .pred p; setp.eq.u64 p, %0, 1; @p nanosleep.u32 0; }"
                     :
                     : "l"(value)
                     : "memory");
}

WF_FN void wf_relax(void)
{
}

/* Whether code for sm_90 or later may use a switch, which takes PTX 8.2. nvcc and NVRTC set it.
 * clang does not tell which PTX it writes, so there compile with -DWEFT_MULTIMEM=1. */
#if !defined(WEFT_MULTIMEM) && defined(__CUDACC_VER_MAJOR__)
#define WEFT_MULTIMEM (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202)
#endif
#if defined(WEFT_MULTIMEM) && defined(__CUDA_ARCH__)
#if WEFT_MULTIMEM && __CUDA_ARCH__ >= 900
#include "platform_multimem.h"
#endif
#endif

#endif
