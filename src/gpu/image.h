/* The section of the library that holds its kernels. It starts with its contents, so that
 * `weft doctor` can read it from the library's file, and needs no copy. */
#ifndef WF_GPU_IMAGE_H
#define WF_GPU_IMAGE_H

#include "gpu/gpu.h"

#define WF_IMAGE_SECTION ".weft_kernels"

typedef struct wf_image_contents {
    uint32_t offsets[2][2][WF_IMAGES]; /* [amd][mlx5][index], or 0 if the build has none */
} wf_image_contents;

static inline const void *wf_image_find(const wf_image_contents *contents, int index, bool mlx5)
{
    uint32_t offset = contents->offsets[wf_cu.amd][mlx5][index];
    return offset ? (const char *)contents + offset : NULL;
}

#endif
