/* What the collectives need of a team beyond its public calls: running the library's kernels. */
#ifndef WF_ROUTE_GRID_H
#define WF_ROUTE_GRID_H

#include "gpu/gpu.h"

typedef struct wf_grid {
    wf_kernel kernel;
    uint32_t blocks, threads;
    /* Two kernels at once must leave the ranks that share the GPU their multiprocessors. One that
     * is `early` takes half of this rank's at most, and admits the next at once. Others do so only
     * once all peers are there, so a `large` one can start beside any but an early one. */
    bool early, large;
    void *argument;   /* its only one */
    uint64_t *answer; /* within that: gets the address for a failure's status, or 0 */
    weft_flags flags;
} wf_grid;

/* WEFT_INVALID unless the team's GPU reaches each of the pointers that is not null. */
weft_status wf_check_pointers(const weft_team *team, const void *const *pointers,
                              const char *const *names, size_t count);
/* `*outcome` gets the status of a kernel that is not in a stream. */
weft_status wf_launch_grid(weft_team *team, weft_when when, const wf_grid *grid,
                           weft_status *outcome);
/* WEFT_INVALID if the set is suspended, or its team has made way for another. */
weft_status wf_check_channels(const weft_channels *channels);
/* For a call that has run and failed: sets the message, and returns the status. */
weft_status wf_explain_failure(weft_team *team, weft_status status, weft_flags flags);

#endif
