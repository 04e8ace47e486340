/* Buffers: memory that the CPU reads and writes while kernels run. */
#ifndef WEFT_HOST_BUFFER_H
#define WEFT_HOST_BUFFER_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* GPU memory that GDRCopy maps for the CPU, or else host memory. It needs no team. */
typedef struct weft_buffer weft_buffer;

/* How the CPU sees a buffer. */
typedef enum weft_mapping {
    WEFT_MAPPING_PINNED = 0,     /* pinned host memory */
    WEFT_MAPPING_WRITE_COMBINED, /* GPU memory over PCIe: writes are fast, and reads slow */
    WEFT_MAPPING_CACHED,         /* GPU memory that is coherent with the CPU */
    WEFT_MAPPING_DEVICE,         /* GPU memory, where accesses through `cpu` must be aligned */
    WEFT_MAPPING_HOST            /* plain host memory, where there is no GPU */
} weft_mapping;

/* For weft_buffer_alloc and weft_buffer_map. */
typedef struct weft_buffer_options {
    uint32_t struct_size;
    int gpu;           /* as in weft_team_options; a mapped range names its own */
    weft_need gdrcopy; /* preferred by default; if declined, the memory is pinned */
} weft_buffer_options;

/* What weft_buffer_query fills. */
typedef struct weft_buffer_info {
    uint32_t struct_size;
    weft_mapping mapping;   /* the kind that it got */
    void *cpu;              /* its address for the CPU */
    void *gpu;              /* its address for kernels */
    size_t bytes;           /* its size */
    size_t mapped_bytes;    /* of the whole mapping that the buffer lies in */
    size_t page_bytes;      /* the size of that mapping's pages */
    const char *no_gdrcopy; /* why it is host memory, or ""; valid until it is freed */
} weft_buffer_info;

/* What weft_gdrcopy_query fills. */
typedef struct weft_gdrcopy_info {
    uint32_t struct_size;
    int library_major, library_minor; /* the version of libgdrapi */
    int driver_major, driver_minor;   /* that of its kernel module; 0 if it works without one */
} weft_gdrcopy_info;

/* Makes a buffer of new memory, which is zero and aligned to 128 bytes. */
WEFT_API weft_status weft_buffer_alloc(size_t bytes, const weft_buffer_options *options,
                                       weft_buffer **buffer);
/* Makes a buffer of the caller's GPU or pinned memory, at any alignment. The memory must outlive
 * the buffer. */
WEFT_API weft_status weft_buffer_map(void *gpu_address, size_t bytes,
                                     const weft_buffer_options *options, weft_buffer **buffer);
/* Frees the buffer. It waits for running kernels only if the buffer is its GPU's last, or was
 * allocated with over 256 KiB. Accepts null. */
WEFT_API void weft_buffer_free(weft_buffer *buffer);
/* Gives the buffer's addresses, and the kind of mapping that it got. */
WEFT_API weft_status weft_buffer_query(const weft_buffer *buffer, weft_buffer_info *info);
/* Copies into the buffer. A kernel that sees one write sees all of this thread's earlier ones. A
 * copy of up to 256 bytes tears no aligned word. */
WEFT_API weft_status weft_buffer_write(weft_buffer *buffer, size_t offset, const void *from,
                                       size_t bytes);
/* Copies out of the buffer. A copy of up to 256 bytes tears no aligned word. */
WEFT_API weft_status weft_buffer_read(const weft_buffer *buffer, size_t offset, void *to,
                                      size_t bytes);
/* Sends this thread's earlier stores through `cpu` on their way, ahead of any later ones. */
WEFT_API void weft_store_fence(void);
/* A static name to print, such as "write-combined". */
WEFT_API const char *weft_mapping_name(weft_mapping mapping);
/* Gives GDRCopy's versions. If it cannot be opened the status is WEFT_UNSUPPORTED, and the
 * library's version is still given if it loads. Only a buffer shows that it works on a GPU. */
WEFT_API weft_status weft_gdrcopy_query(weft_gdrcopy_info *info);

#ifdef __cplusplus
}
#endif

#endif
