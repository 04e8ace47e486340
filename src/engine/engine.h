/* A rank's engine carries out the descriptors in its rings, and what its peers send it. Its own
 * thread drives it, or any CPU thread of the rank that posts or waits. */
#ifndef WF_ENGINE_ENGINE_H
#define WF_ENGINE_ENGINE_H

#include "net/net.h"
#include "team/team.h"

#define WF_PARTS 2

typedef struct wf_engine wf_engine;
typedef struct wf_area wf_area;

/* A rank's block of one channel: the planes of cells, then the rest at these offsets. */
typedef struct wf_shape {
    uint64_t planes, plane_bytes;
    uint64_t arrivals, consumed, epochs, bytes;
} wf_shape;

/* Tables for one side. `address` is where that side finds them; for the CPU it is `copy`. */
typedef struct wf_tables {
    char *copy;
    uint64_t address;
    size_t bytes;
} wf_tables;

/* The host's copy of the table that a handle points at, or null if the handle is not one of the
 * region with that id and those tables. */
static inline const void *wf_copy_of_table(const wf_tables sides[2], uint64_t region, uint64_t id,
                                           const void *table)
{
    const wf_tables *tables = &sides[id >> WF_ID_SIDE_SHIFT & 1];
    const uint64_t offset = (uint64_t)table - tables->address;
    const bool is_stale = (id >> WF_ID_GENERATION_SHIFT ^ region) & WF_ID_GENERATION_MASK;
    return !is_stale && offset < tables->bytes ? tables->copy + offset : NULL;
}

/* Where a set of channels has its rings: by channel, then side. Each side's trays come first. */
typedef struct wf_rings {
    uint64_t base;
    uint32_t channels, depth;
} wf_rings;

static inline uint64_t wf_trays_of(const wf_rings *rings, bool on_gpu)
{
    return rings->base + (uint64_t)on_gpu * WF_TRAYS * WF_TRAY_BYTES;
}

static inline uint64_t wf_ring_of(const wf_rings *rings, uint32_t index, bool on_gpu)
{
    uint64_t bytes = sizeof(wf_ring) + wf_round_up(rings->depth, WF_TILE) * 8 * WF_DESCRIPTOR_WORDS;
    return rings->base + 2 * (uint64_t)WF_TRAYS * WF_TRAY_BYTES +
           (2 * (uint64_t)index + on_gpu) * bytes;
}

/* A window or a set of channels, as the engine needs to know it. */
typedef struct wf_layout {
    uint64_t id;
    uint32_t slot, parts;
    const wf_memory *memory; /* by part, then rank */
    wf_circle circle;
    /* Of a set of channels. */
    wf_rings rings;
    wf_shape shape;
    uint32_t signals, counters, barriers;
    bool sides[2]; /* whose rings can be used */
    bool twins;    /* see wf_has_twin */
} wf_layout;

/* Makes the rank's engine if it has none, and shows it the memory. Part of a collective call. */
weft_status wf_area_publish(weft_team *team, const wf_layout *layout, wf_area **made);
/* Collective: lets NICs reach the memory. `area` may be null if `status` is a failure. */
weft_status wf_area_expose(weft_team *team, const char *step, weft_status status, wf_area *area);
/* Why the rank's GPU memory is not exposed, or "". */
const char *wf_area_no_gpu_direct(const wf_area *area);
/* While the memory is away, nothing may name it. Suspending also undoes wf_area_expose. */
void wf_area_suspend(wf_area *area, bool suspended);
/* Calls `then` once the rank's queued operations have let go of the area: now, or on any thread. */
void wf_area_retire(wf_area *area, void (*then)(void *context), void *context);
/* Must come before the memory goes. Accepts null, and outlives the rank. */
void wf_area_withdraw(wf_area *area);

/* Collective: opens the network, unless it is open, and tries it. */
weft_status wf_engine_connect(weft_team *team, const char *step, weft_status status);
/* The provider and NICs, or "". */
const char *wf_engine_network(const weft_team *team);
/* Adds to a table of the rank's GPU what its waits need once the network is open. */
void wf_engine_fill(const weft_team *team, wf_channel_table *table);
/* Makes sure that the engine has a thread. It sleeps until wf_engine_wake. */
weft_status wf_engine_start(weft_team *team);
/* From now on, descriptors can appear in the rank's rings. */
void wf_engine_wake(weft_team *team);
/* Waits until all that the rank has posted is done. */
weft_status wf_engine_settle(weft_team *team);
/* One look at that, for an engine that is awake: -1 if all is done, or a rank in the way. */
int wf_engine_debtor(weft_team *team);
/* Lets flush and quiet forget what was dropped for lost ranks. Those stay lost. */
void wf_engine_forgive(weft_team *team);
/* Ends the thread and the network, and with that every key. Later posts are never carried out. */
void wf_engine_halt(weft_team *team);
/* The same, for a rank that leaves. */
void wf_engine_stop(weft_team *team);

/* Combines elements into memory that the CPU reaches. */
void wf_combine_bytes(uint64_t at, const char *data, uint32_t bytes, uint32_t type, uint32_t op);
/* Combines the ranks' copies of some elements into `data`. */
void wf_combine_copies(const wf_extent *copies, uint32_t ranks, uint32_t type, uint32_t op,
                       char *data, uint64_t bytes);

/* What a CPU thread does between two looks of a wait, and after it has posted. `team` is a
 * weft_team. */
void wf_engine_idle(void *team, uint64_t waited);
void wf_engine_posted(void *team, uint32_t haste);

#endif
