/* The host's side of the mlx5 route: it makes the queues and the keys that kernels use, and looks
 * after them. Functions that take a team do nothing if its route is not open. */
#ifndef WF_MLX5_MLX5_H
#define WF_MLX5_MLX5_H

#include "engine/engine.h"

/* A rank's keys to a region, and its queues for a set of channels. Both outlive the rank. */
typedef struct wf_keys wf_keys;
typedef struct wf_wiring wf_wiring;

/* Collective: opens the route, and tries it. Sets `team->mlx5`. */
weft_status wf_mlx5_open(weft_team *team, const char *step);
/* The NIC, and how it is driven. */
const char *wf_mlx5_describe(const weft_team *team);
/* Whether all that the rank has posted is done. */
bool wf_mlx5_is_idle(weft_team *team);
/* Waits for what it has posted so far. */
weft_status wf_mlx5_settle(weft_team *team);
/* As wf_engine_forgive, wf_engine_halt and wf_engine_stop. Only the last may wait for kernels. */
void wf_mlx5_forgive(weft_team *team);
void wf_mlx5_halt(weft_team *team);
void wf_mlx5_stop(weft_team *team);

/* Collective: registers the rank's parts of `layout`, and exchanges the keys. If `*made` is not
 * null, they replace its old ones at the same places. The caller frees it, also after a failure. */
weft_status wf_keys_exchange(weft_team *team, const char *step, const wf_layout *layout,
                             wf_keys **made);
/* The address of a part's wf_nic_place table. These three accept null. */
uint64_t wf_keys_places(const wf_keys *keys, uint32_t part, bool on_gpu);
/* Must come before the memory goes. */
void wf_keys_revoke(wf_keys *keys);
void wf_keys_free(wf_keys *keys);
/* Calls `then` once all that the rank has posted so far is done: now, or on any thread. */
void wf_keys_retire(wf_keys *keys, void (*then)(void *context), void *context);

/* What a set of channels needs. */
typedef struct wf_wiring_plan {
    wf_rings rings;
    uint64_t ring_bytes; /* the sheets come after the rings, and are counted in */
    wf_shape shape;
    weft_memory kind;
    const wf_keys *keys;
} wf_wiring_plan;

/* Of one sheet, in which each rank has a word at least. */
static inline uint64_t wf_sheet_bytes(const weft_team *team)
{
    return 8 * (uint64_t)team->size > WF_TRAY_BYTES ? 8 * (uint64_t)team->size : WF_TRAY_BYTES;
}

/* Collective. The caller frees `*made`, also after a failure. */
weft_status wf_wiring_make(weft_team *team, const char *step, weft_status status,
                           const wf_wiring_plan *plan, wf_wiring **made);
/* Gives a channel's table its queues. */
void wf_wiring_fill(const wf_wiring *wiring, bool on_gpu, wf_channel_table *table);
/* These two accept null. The bytes are those of rings, completions and queue state. */
void wf_wiring_measure(const wf_wiring *wiring, uint32_t *pairs, uint64_t *bytes);
void wf_wiring_free(wf_wiring *wiring);

#endif
