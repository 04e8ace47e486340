/* The memory behind allocated buffers. Small ones share chunks. Freeing or unpinning a chunk waits
 * for every running kernel, so the shared ones stay until their GPU's last buffer goes. */
#ifndef WF_MEMORY_POOL_H
#define WF_MEMORY_POOL_H

#include "memory/mapping.h"

/* A range of a chunk. All zero is empty. */
typedef struct wf_lease {
    struct wf_pool *pool;
    struct wf_chunk *chunk;
    const wf_mapping *mapping;
    uint64_t address;
    size_t bytes;
} wf_lease;

/* Zeroed. A null `gpu` gets plain host memory. If GDRCopy is only preferred and the memory is the
 * host's, this thread's message says why. Give the lease back also if this fails, and keep `gpu`
 * open until then. */
weft_status wf_pool_take(wf_gpu *gpu, size_t bytes, weft_need gdrcopy, wf_lease *lease);
void wf_pool_give(wf_lease *lease);

#endif
