/* Weft's host API: teams, windows, channels, and operations issued by the host.
 *
 * A call that fails returns a status, and weft_last_error() says why. A call marked "collective"
 * is made by every rank of the team, in the same order; it succeeds on all of them or on none.
 * Structs that begin with `struct_size` may grow: set it to the struct's sizeof, or leave it 0 for
 * the first layout. A zero field, or a null pointer to options, means the default.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_team weft_team;
typedef struct weft_window weft_window;
typedef struct weft_channels weft_channels;

/* The library's WEFT_VERSION. */
WEFT_API uint32_t weft_version(void);
WEFT_API const char *weft_status_name(weft_status status);
WEFT_API const char *weft_route_name(weft_route route);
WEFT_API const char *weft_op_name(weft_op op);
/* Why this thread's latest failed call failed. Valid until its next call. */
WEFT_API const char *weft_last_error(void);

/* How much the caller wants something that not every host has. */
typedef enum weft_need {
    WEFT_NEED_DEFAULT = 0, /* as the field says */
    WEFT_NEED_REQUIRED,    /* or the call fails, and says why */
    WEFT_NEED_DECLINED,
    WEFT_NEED_PREFERRED /* wherever it can be had */
} weft_need;

/* ---- Teams ---- */

#define WEFT_MAX_RANKS 16384

#define WEFT_GPU_CURRENT 0 /* the GPU of this thread's CUDA context, or none if it has none */
#define WEFT_GPU_NONE (-1)
#define WEFT_GPU(ordinal) ((ordinal) < 0 ? -2 : (ordinal) + 1)

typedef struct weft_team_options {
    uint32_t struct_size;
    int gpu;
    double timeout; /* seconds, for every wait and collective call; default WEFT_TIMEOUT, or 60 */
    int threads;    /* weft_team_join only: ranks in each process, default 1 */
    int thread;     /* weft_team_join only: which of them this is */
    /* Where other hosts reach rank 0, as for weft_id_make_at. Not for ids, nor under `weft run`.
     * The default is WEFT_ADDRESS, or torchrun's master, or an address that all of them reach. */
    const char *address;
    /* libfabric's provider and the NICs: "PROVIDER", "PROVIDER:NIC,NIC" or ":NIC,NIC". The default
     * is WEFT_NETWORK, or the best provider and the NIC nearest the GPU. */
    const char *network;
    /* Seconds after which a stopped or unreachable rank is lost, from 0.5; the team takes its
     * ranks' longest. The default is WEFT_SILENCE, or 3/4 of the timeout and at least 5. */
    double silence;
    /* The mlx5 route in the proxy's place. By default it is declined; but preferred if `nic` or
     * WEFT_NIC is set, and required by WEFT_ROUTE=mlx5. */
    weft_need mlx5;
    /* How: a list, with commas, of "auto", "rc", "dc", "cpu-doorbell", "host-queues" and
     * "DEVICE[:PORT[:GID]]". The default is WEFT_NIC, or "auto". */
    const char *nic;
} weft_team_options;

/* Names a team that is about to form. Holds a secret: carry it as you would a password. */
typedef struct weft_id {
    unsigned char bytes[128];
} weft_id;

/* Gathers `bytes` from every rank into `all`, in rank order. Returns 0 on success. */
typedef int (*weft_allgather_fn)(void *context, const void *mine, void *all, size_t bytes);

/* Joins the ranks that `weft run`, torchrun, mpirun or srun started. Without a launcher, the team
 * is this process alone. */
WEFT_API weft_status weft_team_join(const weft_team_options *options, weft_team **team);
/* For ranks on this host. */
WEFT_API weft_status weft_id_make(weft_id *id);
/* For ranks on several hosts, one of them this. `address` is where the others reach it: "HOST",
 * "HOST:PORT" or "[IPV6]:PORT". Null is this host's own name. */
WEFT_API weft_status weft_id_make_at(const char *address, weft_id *id);
WEFT_API weft_status weft_team_join_id(const weft_id *id, int rank, int size,
                                       const weft_team_options *options, weft_team **team);
WEFT_API weft_status weft_team_join_allgather(weft_allgather_fn allgather, void *context, int rank,
                                              int size, const weft_team_options *options,
                                              weft_team **team);
/* Joins the threads of this process that pass the same key. */
WEFT_API weft_status weft_team_join_key(const char *key, int rank, int size,
                                        const weft_team_options *options, weft_team **team);
/* The same, with `devices` as part of the key: the rank is the place of `device` in that list. */
WEFT_API weft_status weft_team_join_device(const char *key, const int64_t *devices, int size,
                                           int64_t device, const weft_team_options *options,
                                           weft_team **team);
/* Collective. Ranks of one colour form a team, by `order` and then by rank. A negative colour
 * joins none, and gets a null team. */
WEFT_API weft_status weft_team_split(weft_team *team, int colour, int order, weft_team **part);
/* Frees this rank's windows and channels too. The driver may wait for this process's running
 * kernels. Within the timeout, it also waits until no peer holds what goes by proxy; and a
 * process's last rank, what has the switch. Accepts null. */
WEFT_API void weft_team_leave(weft_team *team);

/* Both are -1 for a null team. */
WEFT_API int weft_team_rank(const weft_team *team);
WEFT_API int weft_team_size(const weft_team *team);

/* What has become of a rank, as this one sees it. It never goes back to WEFT_ALIVE. */
typedef enum weft_health {
    WEFT_ALIVE = 0,
    WEFT_LEFT,
    WEFT_DEAD,  /* its process has ended, for sure */
    WEFT_SILENT /* stopped or cut off: it may still run */
} weft_health;

/* Where a rank is. `host`, `process` and `gpu` are each the lowest rank that shares it. */
typedef struct weft_peer {
    uint32_t struct_size;
    weft_route route; /* from the calling rank */
    int host;
    int process;
    int gpu;             /* -1 if the rank has none */
    int multiprocessors; /* its share of that GPU: this many blocks are sure to run at once */
    unsigned char gpu_uuid[16];
    weft_health health;
} weft_peer;

WEFT_API weft_status weft_team_peer(const weft_team *team, int rank, weft_peer *peer);

/* Collective, between hosts' threads, for set-up: they order no GPU work. */
WEFT_API weft_status weft_team_meet(weft_team *team);
WEFT_API weft_status weft_team_allgather(weft_team *team, const void *mine, void *all,
                                         size_t bytes);

/* What weft_team_suspend does with windows' contents. Pads and channels always keep theirs. */
typedef enum weft_contents {
    WEFT_KEEP = 0, /* in host memory meanwhile */
    WEFT_DISCARD   /* they come back zero */
} weft_contents;

/* Collective. Gives back the GPU memory of the team's windows and channels, and keeps their
 * addresses. The kernels that use them must have finished. */
WEFT_API weft_status weft_team_suspend(weft_team *team, weft_contents contents);
/* Collective. Handles, pointers and captured graphs work again. After a failure the team is still
 * suspended, and each rank has lost nothing of its own. */
WEFT_API weft_status weft_team_resume(weft_team *team);

/* ---- Failures ---- */

/* A failed operation, or a wait in progress. */
typedef struct weft_report {
    uint32_t struct_size;
    weft_status status; /* WEFT_OK for a wait in progress */
    weft_op op;
    int peer;
    uint32_t channel; /* its index in its set */
    uint32_t slot;    /* the signal, counter or barrier */
    uint32_t block;
    uint32_t on_gpu;
    uint64_t wanted; /* out of bounds: the end of the access */
    uint64_t seen;   /* out of bounds: the limit */
    char site[80];   /* "file:line" */
} weft_report;

/* Ends every wait of the team, on every rank, for good. Any thread may call it. */
WEFT_API weft_status weft_team_abort(weft_team *team, const char *reason);
/* The reason of the first weft_team_abort that this rank has heard of, or null. Valid until it
 * leaves. */
WEFT_API const char *weft_team_abort_reason(const weft_team *team);
/* This rank's first failure since the last clear, in a kernel or on the host. Does not
 * synchronise with the GPU. `report` may be null. */
WEFT_API weft_status weft_team_status(weft_team *team, weft_report *report);
/* Forgets this rank's failures, but a lost rank stays lost. Call it while none of the rank's
 * operations runs. */
WEFT_API weft_status weft_team_clear(weft_team *team);
/* The `index`th wait that any `rank` has been in for over 10 ms, or WEFT_AGAIN. */
WEFT_API weft_status weft_team_waiting(weft_team *team, int rank, int index, weft_report *report);
/* What the ranks are waiting for now, a line each, and the cycle if the waits form one. A timeout's
 * message ends with the same. 4096 bytes are ample; what does not fit is cut off. */
WEFT_API weft_status weft_team_describe(weft_team *team, char *text, size_t room);

/* ---- For libraries that are built on Weft ---- */

typedef struct weft_term {
    const char *ours, *yours;
} weft_term;

/* Has the checker, the timeline, weft_team_status and weft_team_describe say `yours` for the whole
 * words `ours`. The first term that fits counts. The list ends with a null `ours`, and must last
 * until the rank has left. */
WEFT_API weft_status weft_team_set_glossary(weft_team *team, const weft_term *terms);
/* For WEFT_SITE: a site that has the name of `site`, and the line that the address `caller` returns
 * to. Only the checker can look that line up. `site` must last, and so does the result. */
WEFT_API const char *weft_site_at(const char *site, const void *caller);

/* ---- Windows ---- */

typedef enum weft_memory {
    WEFT_MEMORY_DEFAULT = 0, /* GPU if all ranks have one, pinned if some do, else host */
    WEFT_MEMORY_GPU,
    WEFT_MEMORY_PINNED, /* host memory on the GPU's NUMA node; CPUs and GPUs reach it */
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

/* ---- Going on without lost ranks ---- */

typedef struct weft_shrink_options {
    uint32_t struct_size;
    /* Between hosts: go on even if the ranks out of reach could form a team of their own. */
    uint32_t without_quorum;
    /* Seconds for a rank that lives to make the call too; by default the team's timeout. */
    double patience;
} weft_shrink_options;

/* As this rank sees it. */
typedef struct weft_shrink_report {
    uint32_t struct_size;
    int lost;            /* ranks that are not in the new team */
    int voted_out;       /* those of them that are not known to have died or left */
    uint32_t has_quorum; /* 0 only with `without_quorum`: a second team may be going on */
    int windows_left;    /* that stay with the old team, since some survivor failed to make them */
    /* Why a lost rank's plain stores may still reach this rank's windows, or "". Valid until the
     * new team is left. */
    const char *unfenced;
} weft_shrink_report;

/* Every rank that goes on calls this, whatever state the team is in, once its own operations and
 * kernels on the team have ended. It aborts `team`, so that the others leave their waits. Those who
 * come form `*next`, in their old order. Ranks that die meanwhile are left out; one that dies at
 * the very end is in `*next`, where it is lost like any other.
 *
 * The windows move to `*next`. Each weft_window stays valid, and this rank's copy and pad keep
 * their addresses and contents. Puts that no signal or quiet had confirmed may have landed in part.
 * Views, ids and pointers to peers' copies must be fetched anew. Channels stay with `team`, where
 * their signals can still be read: make new ones. Operations refuse the old handles until `team` is
 * left, which is the caller's to do, at any time.
 *
 * After WEFT_VOTED_OUT the rank can only leave. After any other failure it still has its own
 * copies, and may call again or leave. `report` may be null. */
WEFT_API weft_status weft_team_shrink(weft_team *team, const weft_shrink_options *options,
                                      weft_team **next, weft_shrink_report *report);
/* For a team that weft_team_shrink made: what a rank's number was in the team before, and what that
 * team's rank has become. -1 if it was lost, or for a bad argument. */
WEFT_API int weft_team_old_rank(const weft_team *next, int rank);
WEFT_API int weft_team_new_rank(const weft_team *next, int old_rank);

/* Collective on `to`, such as a team that the survivors and a replacement have joined. Ranks that
 * have no such window make the call that made it, weft_window_alloc or weft_window_register, with
 * the same size and options. The window moves as in weft_team_shrink, and its old team counts it as
 * freed. No rank may be using it, and both teams must have the same GPU here. After a failure the
 * rank still has its own copy, and may call again. */
WEFT_API weft_status weft_window_move(weft_window *window, weft_team *to);

/* ---- Channels ---- */

typedef struct weft_requirements {
    uint32_t struct_size;
    uint32_t channels;        /* default 1 */
    uint32_t queue_depth;     /* default 256; rounded up to a power of two */
    uint32_t signals;         /* in each channel; default 16 */
    uint32_t counters;        /* default 4 */
    uint32_t barriers;        /* indices for sync and barrier; default 16 */
    weft_need strong_signals; /* preferred by default; if declined, every signal may be weak */
    weft_need window_signals; /* preferred by default; if required, in every window of the team */
    uint32_t statistics;
    weft_memory memory;    /* where the signals live, and so which sides can use the channels */
    weft_need multicast;   /* a switch for barriers and multicast signals; preferred by default */
    weft_need fabric;      /* as for a window */
    uint32_t network_only; /* reach every other rank by the proxy route */
} weft_requirements;

WEFT_API weft_status weft_channels_create_for(uint32_t version, uint32_t layout, weft_team *team,
                                              const weft_requirements *requirements,
                                              weft_channels **channels);

/* Collective. */
static inline weft_status weft_channels_create(weft_team *team,
                                               const weft_requirements *requirements,
                                               weft_channels **channels)
{
    return weft_channels_create_for(WEFT_VERSION, WEFT_LAYOUT, team, requirements, channels);
}

/* Retires the channels, as weft_window_free does a window. */
WEFT_API void weft_channels_free(weft_channels *channels);
WEFT_API weft_status weft_channels_get(const weft_channels *channels, uint32_t index,
                                       weft_side side, weft_channel *channel);
WEFT_API weft_status weft_channels_paths(const weft_channels *channels, weft_paths *paths);

typedef struct weft_statistics {
    uint32_t struct_size;
    uint64_t calls, bytes;
    /* These have no route. Each thread's time counts, also where several wait at once. */
    uint64_t waits, wait_nanoseconds;   /* a thread had to wait for a peer, or for the engine */
    uint64_t stalls, stall_nanoseconds; /* it found the queue full; these are WEFT_OP_QUEUE's */
} weft_statistics;

/* What this rank has done on a channel, if its requirements asked for statistics. `op` is a weft_op
 * and `route` a weft_route. WEFT_ANY, for either or for `index`, gives the sum of all. */
WEFT_API weft_status weft_channels_statistics(const weft_channels *channels, int index, int op,
                                              int route, weft_statistics *statistics);
/* Starts this rank's counts anew. Kernels may be running, but no other thread may be reading. */
WEFT_API weft_status weft_channels_reset_statistics(weft_channels *channels);
/* Collective. Writes a table of all ranks' counts to `file`, a FILE *, on each rank that gives one.
 */
WEFT_API weft_status weft_channels_print_statistics(const weft_channels *channels, void *file);

/* ---- Operations issued by the host ----
 *
 * Each means what its namesake in <weft/kernel.h> means. CPU handles run in the calling thread, GPU
 * handles in a kernel of the library's. A call on a stream can be captured in a graph; its results
 * go to memory that the GPU can write, and its failures to weft_team_status.
 */

typedef struct weft_when {
    void *stream;
    uint64_t ordered;
} weft_when;

/* Issues the operation before it returns. Not ordered with any stream. */
static inline weft_when weft_now(void)
{
    weft_when when = {WF_NULL, 0};
    return when;
}

/* `stream` is a cudaStream_t, a CUstream or a hipStream_t. */
static inline weft_when weft_on(void *stream)
{
    weft_when when = {stream, 1};
    return when;
}

typedef struct weft_gpu_info {
    uint32_t struct_size;
    int ordinal; /* -1 for none */
    uint32_t amd;
} weft_gpu_info;

/* `gpu` is as in weft_team_options. */
WEFT_API weft_status weft_gpu_query(int gpu, weft_gpu_info *info);
/* Waits for the stream's work, or with weft_now() for all of this process's on that GPU. */
WEFT_API weft_status weft_gpu_synchronize(int gpu, weft_when when);

WEFT_API weft_status weft_host_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_signal signal,
                                   weft_flags flags);
WEFT_API weft_status weft_host_get(weft_when when, weft_channel ch, int peer, weft_ref to,
                                   weft_ref from, uint64_t bytes, weft_flags flags);
WEFT_API weft_status weft_host_put_value(weft_when when, weft_channel ch, int peer, weft_ref to,
                                         uint64_t value, uint32_t bytes, weft_signal signal,
                                         weft_flags flags);
WEFT_API weft_status weft_host_get_value(weft_when when, weft_channel ch, int peer, weft_ref from,
                                         uint32_t bytes, uint64_t *value, weft_flags flags);
WEFT_API weft_status weft_host_notify(weft_when when, weft_channel ch, int peer, weft_signal signal,
                                      weft_flags flags);
/* `bytes` is 4 or 8. `old` may be null. */
WEFT_API weft_status weft_host_atomic(weft_when when, weft_channel ch, int peer, weft_ref word,
                                      uint32_t bytes, weft_atomic op, uint64_t value, uint64_t *old,
                                      weft_flags flags);
WEFT_API weft_status weft_host_compare_swap(weft_when when, weft_channel ch, int peer,
                                            weft_ref word, uint32_t bytes, uint64_t expected,
                                            uint64_t value, uint64_t *old, weft_flags flags);
/* With a GPU handle, `data` is memory that the GPU reaches. */
WEFT_API weft_status weft_host_packet_put(weft_when when, weft_channel ch, int peer, weft_ref to,
                                          const void *data, uint64_t bytes, uint32_t epoch,
                                          weft_flags flags);
WEFT_API weft_status weft_host_packet_wait(weft_when when, weft_channel ch, int from, void *data,
                                           weft_ref at, uint64_t bytes, uint32_t epoch,
                                           weft_flags flags);
/* As for packets, `data` is memory that the handle's side reaches. */
WEFT_API weft_status weft_host_multicast_store(weft_when when, weft_channel ch, weft_ref to,
                                               const void *data, uint64_t bytes, weft_signal signal,
                                               weft_flags flags);
WEFT_API weft_status weft_host_multicast_reduce(weft_when when, weft_channel ch, weft_ref to,
                                                const void *data, uint64_t count, weft_type type,
                                                weft_reduction op, weft_signal signal,
                                                weft_flags flags);
WEFT_API weft_status weft_host_multicast_load_reduce(weft_when when, weft_channel ch, void *data,
                                                     weft_ref from, uint64_t count, weft_type type,
                                                     weft_reduction op, weft_flags flags);
WEFT_API weft_status weft_host_multicast_notify(weft_when when, weft_channel ch, weft_signal signal,
                                                weft_flags flags);
/* `seen` may be null. */
WEFT_API weft_status weft_host_wait(weft_when when, weft_channel ch, int from, uint32_t slot,
                                    weft_compare compare, uint64_t value, uint64_t *seen,
                                    weft_flags flags);
WEFT_API weft_status weft_host_wait_word(weft_when when, weft_channel ch, int from, weft_ref word,
                                         weft_compare compare, uint64_t value, uint64_t *seen,
                                         weft_flags flags);
typedef struct weft_condition {
    uint32_t struct_size;
    /* Looks at the bytes, and says whether the wait is over. It must not call Weft. */
    int (*holds)(void *context, uint64_t *seen);
    void *context;
    /* These, and `*seen`, are only for reports. */
    weft_compare compare;
    uint64_t wanted;
    const char *site; /* as WEFT_SITE, or null */
} weft_condition;

/* For CPU handles: waits until a condition holds that depends only on these bytes of this rank's
 * window. It is reported as a wait_word. */
WEFT_API weft_status weft_host_wait_until(weft_channel ch, int from, weft_ref at, uint64_t bytes,
                                          const weft_condition *condition, weft_flags flags);
WEFT_API weft_status weft_host_wait_counter(weft_when when, weft_channel ch, uint32_t counter,
                                            weft_compare compare, uint64_t value, uint64_t *seen,
                                            weft_flags flags);
WEFT_API weft_status weft_host_signal_reset(weft_when when, weft_channel ch, uint32_t slot,
                                            uint64_t value, weft_flags flags);
WEFT_API weft_status weft_host_counter_reset(weft_when when, weft_channel ch, uint32_t counter,
                                             uint64_t value, weft_flags flags);
WEFT_API weft_status weft_host_flush(weft_when when, weft_channel ch, weft_flags flags);
WEFT_API weft_status weft_host_quiet(weft_when when, weft_channel ch, weft_flags flags);
WEFT_API weft_status weft_host_fence(weft_when when, weft_channel ch, int peer, weft_flags flags);
WEFT_API weft_status weft_host_sync(weft_when when, weft_channel ch, uint32_t index,
                                    weft_flags flags);
WEFT_API weft_status weft_host_barrier(weft_when when, weft_channel ch, uint32_t index,
                                       weft_flags flags);

#ifdef __cplusplus
}
#endif

#include "buffer.h"

#endif
