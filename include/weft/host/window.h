/* Windows: memory that each rank of a team exposes. */
#ifndef WEFT_HOST_WINDOW_H
#define WEFT_HOST_WINDOW_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weft_memory {
    WEFT_MEMORY_DEFAULT = 0, /* GPU if all ranks have one, pinned if some do, else host */
    WEFT_MEMORY_GPU,
    WEFT_MEMORY_PINNED, /* host memory that CPUs and GPUs reach; plain if no rank has a GPU */
    WEFT_MEMORY_HOST    /* plain host memory; CPUs reach it */
} weft_memory;

/* Who will use a handle. */
typedef enum weft_side {
    WEFT_SIDE_DEFAULT = 0, /* the rank's GPU if it has one that reaches the memory */
    WEFT_SIDE_CPU,
    WEFT_SIDE_GPU
} weft_side;

#define WEFT_PAD_BYTES 4096

typedef struct weft_window_options {
    uint32_t struct_size;
    weft_memory memory;
    uint32_t uneven;       /* ranks may pass different sizes */
    uint32_t sparse;       /* plain host memory: pages are taken only as they are touched */
    size_t pad_bytes;      /* at least WEFT_PAD_BYTES are given */
    weft_need multicast;   /* a switch for multicast operations; by default they run in software */
    weft_need fabric;      /* fabric handles; by default, only between hosts */
    uint32_t network_only; /* map no other rank's copy: all go by the proxy route */
    void *payload;
    /* Runs on `payload` when the window's memory goes, on any thread of the team in this process.
     * It must not call Weft on that team. Does not run if the window could not be made. */
    void (*destroy)(void *payload);
} weft_window_options;

/* Collective. The memory is zero. */
WEFT_API weft_status weft_window_alloc(weft_team *team, size_t bytes,
                                       const weft_window_options *options, weft_window **window);
/* Collective. The memory stays the caller's, and must outlive the window: see weft_team_reclaim. */
WEFT_API weft_status weft_window_register(weft_team *team, void *base, size_t bytes,
                                          const weft_window_options *options, weft_window **window);
/* Retires the window, on this rank, without blocking. The rank's own operations and kernels that
 * use it must have finished; its peers' need not have. Accepts null. */
WEFT_API void weft_window_free(weft_window *window);
/* Waits until every rank has retired the window with this id, or died, and lets go of its memory.
 * With cudaMalloc memory, a rank of each other process must call this too. `seconds` of 0 is the
 * team's timeout. The driver may wait for this process's running kernels here. */
WEFT_API weft_status weft_team_reclaim(weft_team *team, uint64_t window_id, double seconds);

typedef struct weft_window_info {
    uint32_t struct_size;
    weft_memory memory;
    uint64_t id; /* never reused within the team */
    size_t pad_bytes;
    void *const *gpu_pointers; /* in GPU memory, a pointer per rank; null if no GPU reaches them */
    void *const *gpu_pads;
    void *multicast; /* for multimem instructions alone; null without a switch */
    void *multicast_pad;
    weft_team *team; /* changes with weft_team_shrink and weft_window_move */
} weft_window_info;

typedef struct weft_window_peer {
    uint32_t struct_size;
    weft_route route;
    void *pointer; /* that rank's copy, in this process; null unless the route is direct */
    void *pad;
    size_t bytes;
    void *payload; /* null if the rank is in another process */
} weft_window_peer;

WEFT_API weft_status weft_window_query(const weft_window *window, weft_window_info *info);
WEFT_API weft_status weft_window_query_peer(const weft_window *window, int rank,
                                            weft_window_peer *peer);
/* Null for a bad argument. */
WEFT_API void *weft_window_pointer(const weft_window *window, int rank);
/* Keeps a `pointer` or `pad` of weft_window_peer mapped, whatever becomes of its window and team,
 * until as many releases. Memory that this process registered stays its owner's to keep. The last
 * release may unmap it, so kernels that use it must have finished. */
WEFT_API weft_status weft_pointer_retain(const void *pointer);
WEFT_API weft_status weft_pointer_release(const void *pointer);
WEFT_API weft_status weft_window_view(const weft_window *window, weft_side side, weft_view *view);
/* The same for the signal pad. A kernel can also use weft_pad(view). */
WEFT_API weft_status weft_window_pad_view(const weft_window *window, weft_side side,
                                          weft_view *view);

typedef enum weft_sharing {
    WEFT_SHARING_THREADS = 0, /* nothing is exported */
    WEFT_SHARING_DESCRIPTORS, /* or CUDA IPC handles, for cudaMalloc memory */
    WEFT_SHARING_FABRIC
} weft_sharing;

/* What a window or a set of channels got, and why: the same on every rank. The reasons are "" for
 * what it has, and are valid until it is freed. */
typedef struct weft_paths {
    uint32_t struct_size;
    weft_sharing sharing;
    uint32_t has_switch;
    const char *no_switch;
    const char *no_fabric;
    const char *no_direct; /* why some ranks reach others by a network route */
    /* These two are this rank's own, and "" if all is direct. */
    const char *network;       /* as `network` in weft_team_options */
    const char *no_gpu_direct; /* why its GPU memory passes through pinned buffers */
    const char *no_mlx5;       /* why the mlx5 route does not reach it */
    /* These are this rank's own, and "" or 0 without that route. */
    const char *nic;      /* "DEVICE:PORT:GID", and how it is driven */
    uint32_t queue_pairs; /* of a set of channels */
    uint64_t queue_bytes;
} weft_paths;

WEFT_API weft_status weft_window_paths(const weft_window *window, weft_paths *paths);

typedef struct weft_location {
    uint32_t struct_size;
    int rank; /* WEFT_ANY for the multicast address */
    weft_window *window;
    uint64_t offset;
    uint32_t in_pad;
} weft_location;

/* Finds an address in the team's live windows, or returns WEFT_OUT_OF_BOUNDS. */
WEFT_API weft_status weft_team_locate(weft_team *team, const void *address,
                                      weft_location *location);

/* Zeroed memory that any team can register later. `gpu` is as in weft_team_options. */
WEFT_API weft_status weft_memory_alloc(weft_memory memory, int gpu, size_t bytes, void **base);
/* Refuses memory that a window still holds. Accepts null. */
WEFT_API weft_status weft_memory_free(void *base);

#ifdef __cplusplus
}
#endif

#endif
