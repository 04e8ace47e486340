/* A region: memory of every rank, made together and mapped once in each process. A window is a
 * region of two parts, data and pad; a set of channels is a region of one. */
#ifndef WF_WINDOW_REGION_H
#define WF_WINDOW_REGION_H

#include "check/check.h"
#include "memory/multicast.h"
#include "mlx5/mlx5.h"

#define WF_TERMS 12

/* One rank's hold on a region: the first member of weft_window and weft_channels. It lives as long
 * as the region, which may be longer than the rank. */
typedef struct wf_hold {
    struct wf_region *region;
    weft_team *team;
    wf_gpu *gpu;
    int rank;
    _Atomic bool ready; /* made, on every rank */
    _Atomic bool retired;
    wf_tables tables[2]; /* the CPU's and the GPU's; empty for a side that cannot reach it */
    void (*undo)(struct wf_hold *hold);
    weft_sharing sharing;
    bool tried_switch;
    uint64_t first_word;          /* what the trial found there */
    uint64_t multicast[WF_PARTS]; /* the switch's address of each part, or 0 */
    char no_switch[WF_MESSAGE_BYTES], no_fabric[WF_MESSAGE_BYTES], no_direct[WF_MESSAGE_BYTES];
    char no_mlx5[WF_MESSAGE_BYTES];
    wf_area *area;
    wf_keys *keys;     /* if the mlx5 route reaches it */
    wf_wiring *wiring; /* and it is a set of channels */
} wf_hold;

typedef struct wf_region {
    struct wf_region *next;
    uint64_t id;
    uint32_t slot;
    uint32_t parts;
    weft_memory kind;
    wf_circle circle;
    int size;
    int makers; /* local ranks that are making it, or have made it */
    int users;  /* local ranks that are suspending or resuming it */
    bool lent;  /* some of it is CUDA IPC memory, which peers must unmap first */
    _Atomic bool has_destructor;
    _Atomic bool suspended; /* it has addresses, but no memory at them */
    _Atomic int visitors;   /* host threads that are at its signals */
    bool unmapped;          /* peers' memory has gone from this process */
    bool busy;              /* a thread is letting go of it */
    wf_memory *memory;      /* by part, then rank */
    wf_hold **holds;        /* by rank; null for other processes */
    wf_multicast multicast;
} wf_region;

/* A value that all ranks must pass alike. */
typedef struct wf_term {
    const char *name;
    uint64_t value;
} wf_term;

typedef weft_status wf_prepare(wf_hold *lender, const weft_team *to);

typedef struct wf_plan {
    const char *step;
    weft_memory kind;
    uint32_t parts;
    size_t bytes[WF_PARTS];
    void *base;          /* the first part, if it is the caller's */
    wf_hold *lender;     /* of the other parts, if they are not new */
    wf_prepare *prepare; /* unless null, runs before each loan, once all ranks have agreed */
    bool sparse, network_only;
    weft_need multicast, fabric;
    wf_term terms[WF_TERMS];
    size_t hold_bytes;
    /* Builds the rank's tables once all memory is mapped. */
    weft_status (*build)(wf_hold *hold, const struct wf_plan *plan);
    /* Collective, and null for a window: gives the tables the mlx5 route's queues. */
    weft_status (*wire)(wf_hold *hold, const char *step, weft_status status);
    void (*undo)(wf_hold *hold);
    const void *context;
} wf_plan;

/* Collective. `status` is the caller's verdict on its own arguments. */
weft_status wf_region_create(weft_team *team, const wf_plan *plan, weft_status status,
                             wf_hold **hold);

/* What a region is, for a set of channels to add to and publish. */
wf_layout wf_layout_of(const wf_hold *hold);
/* From here until it is shared again, nothing that comes from a network reaches the memory. */
void wf_hold_suspend(const wf_hold *hold);
/* The last vote on a region, in which NICs get to reach a window that needs them. */
weft_status wf_region_conclude(weft_team *team, const char *step, weft_status status,
                               wf_hold *hold);

/* Describes a part of the rank's own memory, and posts its pieces. */
weft_status wf_offer_part(const wf_hold *hold, uint32_t part);
/* Collective: maps what every rank has offered. `region` may be null if `status` is a failure.
 * `slot` is for a new region. */
weft_status wf_region_share(weft_team *team, const char *step, weft_sharing sharing,
                            weft_status status, wf_region *region, uint32_t slot);
weft_status wf_kinds_differ(int rank, weft_memory theirs, weft_memory first);

/* Collective, and sets `multicast` of a new hold. After a failure, the process's leader must let go
 * of the object. */
weft_status wf_switch_attach(wf_hold *hold, const char *step);
/* Collective: tries the switch on the first word of the last part, which has this address. */
weft_status wf_switch_try(wf_hold *hold, const char *step, uint64_t multicast);
/* Before the vote that precedes it: makes that word zero, if the memory is not new. */
weft_status wf_switch_spare(wf_hold *hold);
/* Puts the word back, if there was a trial. */
weft_status wf_switch_clear(const wf_hold *hold);

/* How to share a region, and why not better. */
typedef struct wf_way {
    wf_circle circle;
    bool fabric;
    const char *no_fabric, *no_direct;
} wf_way;

/* Collective: makes the region in this way, or leaves nothing. */
weft_status wf_region_attempt(weft_team *team, const wf_plan *plan, const wf_way *way,
                              wf_hold **made);

/* What WEFT_MEMORY_DEFAULT means for this team, and whether the team can have the kind. */
weft_status wf_choose_memory(const weft_team *team, weft_memory *kind);

static inline bool wf_wants(weft_need need)
{
    return need == WEFT_NEED_PREFERRED || need == WEFT_NEED_REQUIRED;
}

static inline wf_memory *wf_part(const wf_region *region, uint32_t part, int rank)
{
    return &region->memory[(size_t)part * (size_t)region->size + (size_t)rank];
}

/* Where a part of a rank's copy is, or 0 if the hold's rank reaches it by proxy. */
static inline uint64_t wf_direct_base(const wf_hold *hold, uint32_t part, int rank)
{
    return wf_in_circle(hold->team, hold->region->circle, rank)
               ? wf_part(hold->region, part, rank)->base
               : 0;
}

static inline weft_route wf_route_in(const wf_hold *hold, int rank)
{
    return wf_direct_base(hold, 0, rank) ? WEFT_ROUTE_DIRECT
           : hold->keys                  ? WEFT_ROUTE_MLX5
                                         : WEFT_ROUTE_PROXY;
}

/* A rank's hold, if it is made and not retired. Needs the home's lock. */
static inline wf_hold *wf_live_hold(const wf_region *region, int rank)
{
    wf_hold *hold = region->holds[rank];
    return hold && hold->ready && !hold->retired ? hold : NULL;
}

/* Zeroed tables for a side. Fill `copy`, then upload. */
weft_status wf_tables_make(wf_hold *hold, bool on_gpu, size_t bytes);
weft_status wf_tables_upload(wf_hold *hold);
/* Under the checker they stay for a while, in a grave. */
void wf_tables_free(wf_home *home, wf_hold *hold);
void wf_graves_clear(wf_home *home, uint32_t kept);
/* The id of a handle on this hold, without flags. */
uint64_t wf_hold_id(const wf_hold *hold, bool on_gpu);
bool wf_side_reaches(const wf_hold *hold, bool on_gpu);
/* Checks a live hold, and resolves WEFT_SIDE_DEFAULT. */
weft_status wf_choose_side(const wf_hold *hold, weft_side side, bool *on_gpu);
weft_status wf_check_hold(const wf_hold *hold, const char *name);
weft_status wf_describe_paths(const wf_hold *hold, const char *name, weft_paths *paths);
/* Refuses memory that weft_team_suspend has given back. */
weft_status wf_check_resident(const wf_hold *hold);

/* A seat's stage is the region's id times four, plus one of these. It only grows. */
typedef enum wf_stage {
    WF_LIVE,
    WF_RETIRED,
    WF_UNMAPPED
} wf_stage;

void wf_region_mark(const wf_home *home, const wf_region *region, int rank, wf_stage stage);
/* A slot that every rank has finished with, or WF_SLOTS. */
uint32_t wf_free_slot(const weft_team *team);
void wf_region_retire(wf_hold *hold);
void wf_region_unmap_peers(wf_region *region);
/* Lets go of the regions that all ranks have retired, but for any that a waiting kernel would hold
 * up. */
void wf_regions_sweep(weft_team *team);
/* Needs the home's lock. */
bool wf_all_retired(const weft_team *team, const wf_region *region);
/* Whether a window has the memory. With `beside`, only those of other teams count, and only unless
 * they are suspended. */
bool wf_is_held(const wf_memory *memory, const wf_home *beside);
/* Whether a kernel of the rank can be seen in a long wait. */
bool wf_kernel_waits(const wf_home *home, int rank);
/* Retires all that a leaving rank holds. */
void wf_regions_retire(weft_team *team);
/* Waits until no peer can need a leaving rank's engine, or the timeout. */
void wf_regions_outstay(weft_team *team);
/* Takes back one rank's part in a region that could not be made. */
void wf_region_abandon(weft_team *team, wf_region *region);
/* For a home that no rank uses any more. */
void wf_regions_destroy(wf_home *home);

#endif
