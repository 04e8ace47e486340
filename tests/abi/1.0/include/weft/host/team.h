/* Teams: ordered sets of ranks. */
#ifndef WEFT_HOST_TEAM_H
#define WEFT_HOST_TEAM_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most ranks that a team can have. */
#define WEFT_MAX_RANKS 16384

/* For every way to join a team. A name with `$` is a variable of the environment. */
typedef struct weft_team_options {
    uint32_t struct_size;
    int gpu; /* WEFT_GPU_CURRENT (the default), WEFT_GPU_NONE or `WEFT_GPU(n)` */
    /* Seconds that a wait or a collective call may take. The default is $WEFT_TIMEOUT, or 60. */
    double timeout;
    int threads; /* weft_team_join only: ranks in each process, default 1 */
    int thread;  /* weft_team_join only: which of them this is, from 0 */
    /* Where other hosts reach rank 0, as for weft_id_make_at. Not for ids, nor under `weft run`.
     * The default is $WEFT_ADDRESS, or torchrun's master, or an address that all of them reach. */
    const char *address;
    /* libfabric's provider and the NICs: "PROVIDER", "PROVIDER:NIC,NIC" or ":NIC,NIC". The default
     * is $WEFT_NETWORK, or the best provider and the NIC nearest the GPU. */
    const char *network;
    /* Seconds after which a stopped or unreachable rank is lost, from 0.5; the team takes its
     * ranks' longest. The default is $WEFT_SILENCE, or 3/4 of the timeout and at least 5. */
    double silence;
    /* Whether to take the mlx5 route in the proxy's place. By default it is declined; but preferred
     * if `nic` or $WEFT_NIC is set, and required by WEFT_ROUTE=mlx5. */
    weft_need mlx5;
    /* How that route drives the NIC: a list, with commas, of "auto", "rc", "dc", "cpu-doorbell",
     * "host-queues" and "DEVICE[:PORT[:GID]]". The default is $WEFT_NIC, or "auto". */
    const char *nic;
} weft_team_options;

/* Names a team that is about to form. Holds a secret: carry it as you would a password. */
typedef struct weft_id {
    unsigned char bytes[128]; /* plain bytes, which may be copied by any means */
} weft_id;

/* The program's own all-gather, for weft_team_join_all_gather. It gathers `bytes` from every rank
 * into `all`, in rank order, and returns 0 on success. */
typedef int (*weft_all_gather_fn)(void *context, const void *mine, void *all, size_t bytes);

/* ---- Joining and leaving ---- */

/* Every rank of the new team joins in the same way, and the call returns once all have. */

/* Joins the ranks that `weft run`, torchrun, mpirun or srun started. Without a launcher, the team
 * is this process alone. */
WEFT_API weft_status weft_team_join(const weft_team_options *options, weft_team **team);
/* Makes an id for ranks on this host. One rank does so, and passes it to the others. */
WEFT_API weft_status weft_id_make(weft_id *id);
/* Makes an id for ranks on several hosts, one of them this. `address` is where the others reach it:
 * "HOST", "HOST:PORT" or "[IPV6]:PORT". Null is this host's own name. */
WEFT_API weft_status weft_id_make_at(const char *address, weft_id *id);
/* Joins those that pass the same id, as `rank` of `size`. */
WEFT_API weft_status weft_team_join_id(const weft_id *id, int rank, int size,
                                       const weft_team_options *options, weft_team **team);
/* Joins those that `all_gather` reaches, as `rank` of `size`. It is called with `context`. */
WEFT_API weft_status weft_team_join_all_gather(weft_all_gather_fn all_gather, void *context,
                                               int rank, int size, const weft_team_options *options,
                                               weft_team **team);
/* Joins the threads of this process that pass the same key, as `rank` of `size`. */
WEFT_API weft_status weft_team_join_key(const char *key, int rank, int size,
                                        const weft_team_options *options, weft_team **team);
/* As weft_team_join_key, with the `size` entries of `devices` as part of the key. The rank is the
 * place of `device` in that list. */
WEFT_API weft_status weft_team_join_device(const char *key, const int64_t *devices, int size,
                                           int64_t device, const weft_team_options *options,
                                           weft_team **team);
/* Collective. The ranks that pass one `color` form a new team, sorted by `order` and then by rank.
 * A negative color joins none, and gets a null team. */
WEFT_API weft_status weft_team_split(weft_team *team, int color, int order, weft_team **part);
/* Leaves the team, and frees this rank's windows and channels. The driver may wait for this
 * process's running kernels. Within the timeout, the call also waits until no peer holds what goes
 * by proxy; and in a process's last rank, until none holds what has the switch. Accepts null. */
WEFT_API void weft_team_leave(weft_team *team);

/* ---- Ranks ---- */

/* The caller's rank, from 0; or -1 for a null team. */
WEFT_API int weft_team_rank(const weft_team *team);
/* The number of ranks; or -1 for a null team. */
WEFT_API int weft_team_size(const weft_team *team);

/* What has become of a rank, as this one sees it. It never goes back to WEFT_ALIVE. */
typedef enum weft_health {
    WEFT_ALIVE = 0, /* none of the below, as far as this rank knows */
    WEFT_LEFT,      /* it has called weft_team_leave */
    WEFT_DEAD,      /* its process has ended without leaving, for sure */
    WEFT_SILENT     /* stopped or cut off: it may still run */
} weft_health;

/* Where a rank is, and how it fares. */
typedef struct weft_team_peer {
    uint32_t struct_size;
    weft_route route;    /* how the calling rank reaches it */
    int host;            /* the lowest rank on the same host */
    int process;         /* the lowest rank in the same process */
    int gpu;             /* the lowest rank on the same GPU; -1 if it has none */
    int multiprocessors; /* its share of that GPU: this many blocks are sure to run at once */
    unsigned char gpu_uuid[16]; /* of that GPU */
    weft_health health;         /* as the calling rank sees it */
} weft_team_peer;

/* Describes any rank, the caller too. */
WEFT_API weft_status weft_team_query_peer(const weft_team *team, int rank, weft_team_peer *peer);

/* Collective. Returns once every rank has called it. It is for set-up, and orders no GPU work. */
WEFT_API weft_status weft_team_meet(weft_team *team);
/* Collective. Gathers `bytes` of host memory from every rank into `all`, in rank order. It is for
 * set-up, and orders no GPU work. */
WEFT_API weft_status weft_team_all_gather(weft_team *team, const void *mine, void *all,
                                          size_t bytes);

/* ---- Suspension ---- */

/* What weft_team_suspend does with windows' contents. Pads and channels always keep theirs. */
typedef enum weft_contents {
    WEFT_KEEP = 0, /* they are held in host memory meanwhile */
    WEFT_DISCARD   /* they come back zero */
} weft_contents;

/* Collective. Gives back the GPU memory of the team's windows and channels, and keeps their
 * addresses. The kernels that use them must have finished. */
WEFT_API weft_status weft_team_suspend(weft_team *team, weft_contents contents);
/* Collective. Takes the memory again, so that handles, pointers and captured graphs work as before.
 * After a failure the team is still suspended, and each rank has lost nothing of its own. */
WEFT_API weft_status weft_team_resume(weft_team *team);

#ifdef __cplusplus
}
#endif

#endif
