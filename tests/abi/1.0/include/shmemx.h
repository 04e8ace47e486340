/* Weft's extensions to OpenSHMEM: a second symmetric heap, in GPU memory, and calls that kernels
 * make on it. The same kernels run on CPU threads, with that heap in host memory. */
#ifndef WEFT_SHMEMX_H
#define WEFT_SHMEMX_H

#if !defined(__CUDACC_RTC__)
#include "shmem.h"
#endif

/* Many programs include this header and use nothing of it. Weft's need C99 or C++11. */
#if (defined(__cplusplus) && __cplusplus >= 201103L) || \
    (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L)
#include "weft/shmem/device.h"

#if !defined(__CUDACC_RTC__)
/* In place of a CUDA device: the device heap is host memory, for CPU threads. */
#define SHMEMX_CPU (-1)

/* Collective. Makes the device heap, of `size` zeroed bytes on CUDA device `device` or SHMEMX_CPU,
 * with so many contexts. Returns 0 on all PEs, or else weft_last_error says why not. */
WF_SH_API int shmemx_heap_create(int device, size_t size, int contexts);
/* Collective. Frees the device heap, once the PE's kernels have ended. `shmem_finalize` does it
 * too. */
WF_SH_API void shmemx_heap_destroy(void);
/* Collective. As `shmem_malloc`, in the device heap. It waits for no kernel. Blocks are aligned to
 * 256 bytes, and the host's `shmem_` calls do not take them. */
WF_SH_API void *shmemx_malloc(size_t size);
/* Collective. Frees a block of shmemx_malloc. It waits for no kernel. */
WF_SH_API void shmemx_free(void *ptr);
/* The first context, for kernels. shmemx_ctx_at gives the others. */
WF_SH_API shmemx_ctx_t shmemx_ctx_get(void);
/* The device heap's Weft team, whose ranks are the PEs: for collectives, multicast windows and the
 * rest of <weft/weft.h>. It is left with the heap. */
WF_SH_API weft_team *shmemx_heap_team(void);
#endif

#endif

#endif
