/* One GPU in this process: its primary context, and the library's kernels. */
#ifndef WF_GPU_GPU_H
#define WF_GPU_GPU_H

#include "gpu/driver.h"

#define WF_MAX_GPUS 64
#define WF_IMAGES 2

typedef enum wf_kernel {
    WF_KERNEL_COMMAND,
    WF_KERNEL_BULK,
    WF_KERNEL_TRIAL,
    WF_KERNEL_MULTICAST,
    WF_KERNEL_CLOCK,
    WF_KERNEL_BELL,
    /* These are in the second image. */
    WF_KERNEL_COLLECTIVE,
    WF_KERNEL_EXPERTS,
    WF_KERNELS
} wf_kernel;

typedef struct wf_gpu {
    int references;
    int device;
    int multiprocessors;
    int numa_node; /* -1 if unknown */
    bool mps;
    bool rdma;     /* virtual memory can be made for GDRCopy and NICs */
    bool overlaps; /* the small kernels may start before the one ahead of them has ended */
    unsigned char uuid[16];
    void *context;
    void *stream;  /* for set-up; never waits for the user's default stream */
    uint32_t *hdp; /* the register that flushes an AMD GPU's host data path, if it needs that */
    /* The second of each has the mlx5 route's code, and is loaded only for it. */
    void *modules[2][WF_IMAGES];
    void *kernels[2][WF_KERNELS];
    struct wf_block *blocks;
    char no_kernels[160]; /* why they are missing */
} wf_gpu;

/* `choice` is as in weft_team_options. If it chooses none, these give -1 and null. */
weft_status wf_gpu_choose(int choice, int *chosen);
weft_status wf_gpu_open(int choice, wf_gpu **gpu);
wf_gpu *wf_gpu_retain(wf_gpu *gpu);
/* Accepts null. */
void wf_gpu_release(wf_gpu *gpu);

/* Does nothing if they are loaded. It may wait for running kernels. */
weft_status wf_gpu_load_mlx5_kernels(wf_gpu *gpu);

/* False too if the driver does not know the attribute. */
bool wf_gpu_has(const wf_gpu *gpu, int attribute);

/* Makes the GPU current, and lets this thread call the driver while another captures a graph.
 * Both accept a null GPU. Leaving does nothing if entering failed. */
typedef struct wf_scope {
    bool entered;
    int capture_mode;
} wf_scope;

weft_status wf_gpu_enter(const wf_gpu *gpu, wf_scope *scope);
void wf_gpu_leave(wf_scope *scope);

/* Memory of the current GPU, for MemFree. On an AMD GPU it is fine-grained. */
weft_status wf_gpu_allocate(size_t bytes, uint64_t *address);

/* Small blocks for tables. A block that is given back is kept for reuse until the GPU is closed,
 * because cuMemFree waits for every running kernel. Taking needs the GPU to be current. */
weft_status wf_gpu_take(wf_gpu *gpu, size_t bytes, uint64_t *address);
void wf_gpu_give(wf_gpu *gpu, uint64_t address);

/* These return when the copy is done. The GPU must be current. */
weft_status wf_gpu_write(const wf_gpu *gpu, uint64_t to, const void *from, size_t bytes);
weft_status wf_gpu_read(const wf_gpu *gpu, void *to, uint64_t from, size_t bytes);
weft_status wf_gpu_copy(const wf_gpu *gpu, uint64_t to, uint64_t from, size_t bytes);
weft_status wf_gpu_zero(const wf_gpu *gpu, uint64_t at, size_t bytes);

/* Why one GPU must not use another's memory. */
typedef enum wf_gap {
    WF_GAP_ACCESS,
    WF_GAP_HDP,
    WF_GAP_VENDORS
} wf_gap;

/* What follows "the two GPUs". */
const char *wf_gap_text(wf_gap gap);

typedef struct wf_link {
    bool known; /* if not, the rest is false */
    bool access;
    bool atomics;
    wf_gap gap; /* without access */
} wf_link;

wf_link wf_gpu_link(const wf_gpu *gpu, const unsigned char uuid[16]);

typedef struct wf_pointer {
    unsigned type; /* 0 if the driver does not know the address */
    unsigned managed;
    unsigned ipc;
    int device;
} wf_pointer;

wf_pointer wf_gpu_pointer(uint64_t address);

/* A fat binary of the library's kernels for this process's driver, or null in a build without
 * its compiler. */
const void *wf_kernel_image(int index, bool mlx5);

#endif
