/* Buffers: memory that the CPU reads and writes while kernels run. */
#ifndef WEFT_HOST_BUFFER_H
#define WEFT_HOST_BUFFER_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_buffer weft_buffer;

/* How the CPU sees a buffer. All but the first and the last are GPU memory, mapped by GDRCopy. */
typedef enum weft_mapping {
    WEFT_MAPPING_PINNED = 0, /* pinned host memory */
    WEFT_MAPPING_WRITE_COMBINED,
    WEFT_MAPPING_CACHED,
    WEFT_MAPPING_DEVICE, /* accesses through `cpu` must be aligned */
    WEFT_MAPPING_HOST    /* plain host memory, where there is no GPU */
} weft_mapping;

typedef struct weft_buffer_options {
    uint32_t struct_size;
    int gpu;           /* as in weft_team_options; a mapped range names its own */
    weft_need gdrcopy; /* by default, wherever it can be had */
} weft_buffer_options;

typedef struct weft_buffer_info {
    uint32_t struct_size;
    weft_mapping mapping;
    void *cpu;
    void *gpu;
    size_t bytes;
    size_t mapped_bytes; /* of the whole mapping that the buffer lies in */
    size_t page_bytes;
    const char *no_gdrcopy; /* why it is host memory, or ""; valid until it is freed */
} weft_buffer_info;

typedef struct weft_gdrcopy_info {
    uint32_t struct_size;
    int library_major, library_minor;
    int driver_major, driver_minor; /* 0 if the library works without its kernel module */
} weft_gdrcopy_info;

/* The memory is zero, and aligned to 128 bytes. */
WEFT_API weft_status weft_buffer_alloc(size_t bytes, const weft_buffer_options *options,
                                       weft_buffer **buffer);
/* Maps the caller's memory, at any alignment. It must outlive the buffer. */
WEFT_API weft_status weft_buffer_map(void *gpu_address, size_t bytes,
                                     const weft_buffer_options *options, weft_buffer **buffer);
/* Accepts null. Waits for running kernels only if the buffer is its GPU's last, or was allocated
 * with over 256 KiB. */
WEFT_API void weft_buffer_free(weft_buffer *buffer);
WEFT_API weft_status weft_buffer_query(const weft_buffer *buffer, weft_buffer_info *info);
/* A kernel that sees one write sees all of this thread's earlier ones. A copy of up to 256 bytes,
 * in or out, tears no aligned word. */
WEFT_API weft_status weft_buffer_write(weft_buffer *buffer, size_t offset, const void *from,
                                       size_t bytes);
WEFT_API weft_status weft_buffer_read(const weft_buffer *buffer, size_t offset, void *to,
                                      size_t bytes);
/* Sends this thread's earlier stores through `cpu` on their way, ahead of any later ones. */
WEFT_API void weft_store_fence(void);
WEFT_API const char *weft_mapping_name(weft_mapping mapping);
/* WEFT_UNSUPPORTED, with the reason, if GDRCopy cannot be opened; the library's version is then
 * still given if it loads. Only a buffer shows that it works on a GPU. */
WEFT_API weft_status weft_gdrcopy_query(weft_gdrcopy_info *info);

#ifdef __cplusplus
}
#endif

#endif
