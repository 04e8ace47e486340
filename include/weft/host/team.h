/* Teams: ordered sets of ranks. */
#ifndef WEFT_HOST_TEAM_H
#define WEFT_HOST_TEAM_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_MAX_RANKS 16384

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
typedef int (*weft_all_gather_fn)(void *context, const void *mine, void *all, size_t bytes);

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
WEFT_API weft_status weft_team_join_all_gather(weft_all_gather_fn all_gather, void *context,
                                               int rank, int size, const weft_team_options *options,
                                               weft_team **team);
/* Joins the threads of this process that pass the same key. */
WEFT_API weft_status weft_team_join_key(const char *key, int rank, int size,
                                        const weft_team_options *options, weft_team **team);
/* The same, with `devices` as part of the key: the rank is the place of `device` in that list. */
WEFT_API weft_status weft_team_join_device(const char *key, const int64_t *devices, int size,
                                           int64_t device, const weft_team_options *options,
                                           weft_team **team);
/* Collective. Ranks of one color form a team, by `order` and then by rank. A negative color
 * joins none, and gets a null team. */
WEFT_API weft_status weft_team_split(weft_team *team, int color, int order, weft_team **part);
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
typedef struct weft_team_peer {
    uint32_t struct_size;
    weft_route route; /* from the calling rank */
    int host;
    int process;
    int gpu;             /* -1 if the rank has none */
    int multiprocessors; /* its share of that GPU: this many blocks are sure to run at once */
    unsigned char gpu_uuid[16];
    weft_health health;
} weft_team_peer;

WEFT_API weft_status weft_team_query_peer(const weft_team *team, int rank, weft_team_peer *peer);

/* Collective, between hosts' threads, for set-up: they order no GPU work. */
WEFT_API weft_status weft_team_meet(weft_team *team);
WEFT_API weft_status weft_team_all_gather(weft_team *team, const void *mine, void *all,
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

#ifdef __cplusplus
}
#endif

#endif
