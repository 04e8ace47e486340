/* The CPU's accesses to memory that kernels are using. `address` is the GPU's. */
#ifndef WF_MEMORY_MAPPING_H
#define WF_MEMORY_MAPPING_H

#include "gpu/gdrcopy.h"
#include "memory/memory.h"

/* Host memory, which both sides know by one address. */
wf_mapping wf_host_mapping(weft_mapping kind, uint64_t address, size_t bytes);

static inline char *wf_mapping_at(const wf_mapping *mapping, uint64_t address)
{
    return mapping->cpu + (address - mapping->start);
}

/* The widest access that is aligned at `at`. A device mapping faults on any other. */
static inline size_t wf_width_at(const char *at, size_t left)
{
    size_t width = sizeof(uint64_t);
    while (width > left || (uintptr_t)at & (width - 1))
        width /= 2;
    return width;
}

/* A null `from` writes zeros. The bytes have arrived before any that this thread writes later. */
weft_status wf_mapping_write(const wf_mapping *mapping, uint64_t address, const void *from,
                             size_t bytes);
/* Comes before this thread's later reads and writes. */
weft_status wf_mapping_read(const wf_mapping *mapping, uint64_t address, void *to, size_t bytes);

/* Makes the driver's synchronous copies to GPU memory finish before they return, so that the CPU
 * finds their bytes. The GPU must be current. */
weft_status wf_sync_copies(uint64_t address, bool is_virtual);

/* The mapping of this rank's own GPU memory, made on first use. Null if GDRCopy cannot map it. */
const wf_mapping *wf_memory_aperture(wf_memory *memory);

#endif
