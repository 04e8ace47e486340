/* GDRCopy 2.0 to 2.6, loaded at run time: it maps GPU memory for the CPU. Thread-safe. */
#ifndef WF_GPU_GDRCOPY_H
#define WF_GPU_GDRCOPY_H

#include "gpu/gpu.h"

#define WF_GPU_PAGE ((size_t)64 << 10)

/* Whole pages, as the CPU sees them. All zero is empty. */
typedef struct wf_mapping {
    weft_mapping kind;
    char *cpu;
    uint64_t start; /* on the GPU */
    size_t bytes;
    size_t page_bytes;
    unsigned long pin; /* GDRCopy's handle, or 0 for host memory */
    unsigned forks;    /* wf_forks, when it was pinned */
} wf_mapping;

/* Holds the library open, once a trial on this GPU has passed. Waits for no kernel. A failure says
 * why, and what to do. */
weft_status wf_gdrcopy_open(wf_gpu *gpu);
void wf_gdrcopy_close(void);

/* Maps the pages around a range that lies in one allocation, and holds the library open. */
weft_status wf_gdrcopy_map(wf_gpu *gpu, uint64_t address, size_t bytes, wf_mapping *mapping);
/* Must come before the memory is freed. Does nothing for host memory. */
void wf_gdrcopy_unmap(wf_mapping *mapping);

/* The library's own copies, which know the widest accesses of this CPU. */
weft_status wf_gdrcopy_write(const wf_mapping *mapping, void *to, const void *from, size_t bytes);
weft_status wf_gdrcopy_read(const wf_mapping *mapping, void *to, const void *from, size_t bytes);

/* Differs in a process and its child. Mappings do not cross a fork. */
unsigned wf_forks(void);

#endif
