/* Windows: memory that each rank of a team exposes. */
#ifndef WEFT_HOST_WINDOW_H
#define WEFT_HOST_WINDOW_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The kinds of memory. All ranks of a window use the same. */
typedef enum weft_memory {
    /* GPU if all ranks have GPUs with peer access; else pinned if any has one; else host. */
    WEFT_MEMORY_DEFAULT = 0,
    WEFT_MEMORY_GPU,    /* on the rank's GPU; GPUs reach it */
    WEFT_MEMORY_PINNED, /* host memory that CPUs and GPUs reach; plain if no rank has a GPU */
    WEFT_MEMORY_HOST    /* plain host memory; CPUs reach it */
} weft_memory;

/* Who will use a handle. */
typedef enum weft_side {
    WEFT_SIDE_DEFAULT = 0, /* the rank's GPU if that reaches the memory, else its CPU */
    WEFT_SIDE_CPU,         /* CPU threads */
    WEFT_SIDE_GPU          /* kernels */
} weft_side;

/* The least size of a pad: zeroed memory for signals that each rank has beside a window. */
#define WEFT_PAD_BYTES 4096

/* For weft_window_alloc and weft_window_register. */
typedef struct weft_window_options {
    uint32_t struct_size;
    weft_memory memory;    /* its kind */
    uint32_t uneven;       /* if set, ranks may pass different sizes */
    uint32_t sparse;       /* if set, plain host memory takes pages only as they are touched */
    size_t pad_bytes;      /* the pad's size; at least WEFT_PAD_BYTES are given */
    weft_need multicast;   /* a switch for multicast operations; by default they run in software */
    weft_need fabric;      /* fabric handles; by default, only between hosts */
    uint32_t network_only; /* if set, no other rank's copy is mapped: all go by the proxy route */
    /* The caller's own, which the ranks of its process can read in weft_window_peer. */
    void *payload;
    /* Runs on `payload` when the window's memory goes, on any thread of the team in this process.
     * It must not call Weft on that team. Does not run if the window could not be made. */
    void (*destroy)(void *payload);
} weft_window_options;

/* Collective. Makes a window of `bytes` of new memory on each rank. The memory is zero. */
WEFT_API weft_status weft_window_alloc(weft_team *team, size_t bytes,
                                       const weft_window_options *options, weft_window **window);
/* Collective. Makes a window of `bytes` at `base`. The memory stays the caller's, and must outlive
 * the window: free it only after weft_team_reclaim. */
WEFT_API weft_status weft_window_register(weft_team *team, void *base, size_t bytes,
                                          const weft_window_options *options, weft_window **window);
/* Retires the window, on this rank, without blocking. The rank's own operations and kernels that
 * use it must have finished; its peers' need not have. Accepts null. */
WEFT_API void weft_window_free(weft_window *window);
/* Waits until every rank has retired the window with this id, or died, and lets go of its memory.
 * With cudaMalloc memory, a rank of each other process must call this too. `seconds` of 0 is the
 * team's timeout. The driver may wait for this process's running kernels here. */
WEFT_API weft_status weft_team_reclaim(weft_team *team, uint64_t window_id, double seconds);

/* What weft_window_query fills. */
typedef struct weft_window_info {
    uint32_t struct_size;
    weft_memory memory; /* the kind that it got */
    uint64_t id;        /* for weft_team_reclaim; never reused within the team */
    size_t pad_bytes;   /* the pad's size */
    /* An array in GPU memory, with a pointer to each rank's copy; null if no GPU reaches them. */
    void *const *gpu_pointers;
    void *const *gpu_pads; /* the same for the pads */
    /* Its address on the switch, for `multimem` instructions alone; null without a switch. */
    void *multicast;
    void *multicast_pad; /* the same for the pad */
    weft_team *team;     /* its team, which weft_team_shrink and weft_window_move change */
} weft_window_info;

/* One rank's copy of a window. */
typedef struct weft_window_peer {
    uint32_t struct_size;
    weft_route route; /* how the calling rank reaches it */
    void *pointer;    /* its address in this process; null unless the route is direct */
    void *pad;        /* the same for its pad */
    size_t bytes;     /* its size */
    void *payload;    /* from that rank's options; null if it is in another process */
} weft_window_peer;

/* Describes the window as a whole. */
WEFT_API weft_status weft_window_query(const weft_window *window, weft_window_info *info);
/* Describes any rank's copy, the caller's too. */
WEFT_API weft_status weft_window_query_peer(const weft_window *window, int rank,
                                            weft_window_peer *peer);
/* The address of a rank's copy in this process. Null if its route is not direct, and for a bad
 * argument. */
WEFT_API void *weft_window_pointer(const weft_window *window, int rank);
/* Keeps a `pointer` or `pad` of weft_window_peer mapped, whatever becomes of its window and team,
 * until as many releases. Memory that this process registered stays its owner's to keep. The last
 * release may unmap it, so kernels that use it must have finished. */
WEFT_API weft_status weft_pointer_retain(const void *pointer);
/* Undoes one weft_pointer_retain of the same pointer. */
WEFT_API weft_status weft_pointer_release(const void *pointer);
/* Gives the handle that operations on that side take for the window. */
WEFT_API weft_status weft_window_view(const weft_window *window, weft_side side, weft_view *view);
/* Gives a handle to the window's pad. A kernel can also get it with weft_pad. */
WEFT_API weft_status weft_window_pad_view(const weft_window *window, weft_side side,
                                          weft_view *view);

/* How the ranks share their memory. */
typedef enum weft_sharing {
    WEFT_SHARING_THREADS = 0, /* in one process: nothing is exported */
    WEFT_SHARING_DESCRIPTORS, /* by file descriptors, or CUDA IPC handles for cudaMalloc memory */
    WEFT_SHARING_FABRIC       /* by fabric handles, which also work between hosts */
} weft_sharing;

/* What a window or a set of channels got, and why. A reason is "" for what it has, and the strings
 * are valid until it is freed. The fields up to `no_direct` are the same on every rank. The rest
 * are this rank's own, and are "" or 0 if it does not use that route. */
typedef struct weft_paths {
    uint32_t struct_size;
    weft_sharing sharing;      /* how the ranks share the memory */
    uint32_t has_switch;       /* 1 if multicast goes through a switch */
    const char *no_switch;     /* why multicast runs in software */
    const char *no_fabric;     /* why it has no fabric handles */
    const char *no_direct;     /* why some ranks reach others by a network route */
    const char *network;       /* the provider and NICs, as in weft_team_options */
    const char *no_gpu_direct; /* why its GPU memory passes through pinned buffers */
    const char *no_mlx5;       /* why the mlx5 route does not reach it */
    const char *nic;           /* mlx5: "DEVICE:PORT:GID", and how it is driven */
    uint32_t queue_pairs;      /* mlx5: how many a set of channels has */
    uint64_t queue_bytes;      /* mlx5: the memory of their queues */
} weft_paths;

/* Says what the window got, and why not more. */
WEFT_API weft_status weft_window_paths(const weft_window *window, weft_paths *paths);

/* Where an address lies. */
typedef struct weft_location {
    uint32_t struct_size;
    int rank;            /* whose copy it is in; WEFT_ANY for the multicast address */
    weft_window *window; /* the window that has it */
    uint64_t offset;     /* in that copy, or in its pad */
    uint32_t in_pad;     /* 1 if it is in the pad */
} weft_location;

/* Finds an address in the team's live windows, or returns WEFT_OUT_OF_BOUNDS. */
WEFT_API weft_status weft_team_locate(weft_team *team, const void *address,
                                      weft_location *location);

/* Allocates zeroed memory that any team can register later, and reach directly. `gpu` is as in
 * weft_team_options. */
WEFT_API weft_status weft_memory_alloc(weft_memory memory, int gpu, size_t bytes, void **base);
/* Frees what weft_memory_alloc gave. Refuses memory that a window still holds. Accepts null. */
WEFT_API weft_status weft_memory_free(void *base);

#ifdef __cplusplus
}
#endif

#endif
