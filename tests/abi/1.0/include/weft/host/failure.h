/* Failures: ending waits, and finding out what went wrong. */
#ifndef WEFT_HOST_FAILURE_H
#define WEFT_HOST_FAILURE_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A failed operation, or a wait in progress. */
typedef struct weft_report {
    uint32_t struct_size;
    weft_status status; /* how it failed; WEFT_OK for a wait in progress */
    weft_op op;         /* the operation */
    int peer;           /* the rank that it named or waited for, or WEFT_ANY */
    uint32_t channel;   /* the channel's index in its set */
    uint32_t slot;      /* the signal, counter or barrier */
    uint32_t block;     /* the block that made the call */
    uint32_t on_gpu;    /* 1 if a kernel made it */
    uint64_t wanted;    /* the value waited for; if out of bounds, the end of the access */
    uint64_t seen;      /* the value last seen; if out of bounds, the limit */
    char site[80];      /* where the call is, as "file:line" */
} weft_report;

/* Ends every wait of the team with WEFT_ABORTED, on every rank, for good. Their messages quote
 * `reason`. Any thread may call it. */
WEFT_API weft_status weft_team_abort(weft_team *team, const char *reason);
/* The reason of the first weft_team_abort that this rank has heard of, or null. Valid until it
 * leaves. */
WEFT_API const char *weft_team_abort_reason(const weft_team *team);
/* Returns this rank's first failure since the last weft_team_clear, in a kernel or on the host, and
 * puts it into words for weft_last_error; or WEFT_OK. It does not synchronise with the GPU.
 * `report` may be null. */
WEFT_API weft_status weft_team_status(weft_team *team, weft_report *report);
/* Forgets this rank's failures, and the latches of its failed waits; but a lost rank stays lost.
 * Call it while none of the rank's operations runs. */
WEFT_API weft_status weft_team_clear(weft_team *team);
/* Gives the `index`th wait, from 0, that `rank` has been in for over 10 ms; or returns WEFT_AGAIN
 * if there is none. `rank` may be any of the team. */
WEFT_API weft_status weft_team_waiting(weft_team *team, int rank, int index, weft_report *report);
/* Writes what the ranks are waiting for now, a line each, and the cycle if the waits form one. A
 * timeout's message ends with the same. A `room` of 4096 bytes is ample; what does not fit is cut
 * off. */
WEFT_API weft_status weft_team_describe(weft_team *team, char *text, size_t room);

/* ---- For libraries that are built on Weft ---- */

/* An entry of a glossary. */
typedef struct weft_term {
    const char *ours, *yours; /* Weft's words, and what to say in their place */
} weft_term;

/* Makes the checker, the timeline, weft_team_status and weft_team_describe say `yours` for the
 * whole words `ours`. The first term that fits counts. The list ends with a null `ours`, and must
 * last until the rank has left. */
WEFT_API weft_status weft_team_set_glossary(weft_team *team, const weft_term *terms);
/* For WEFT_SITE: a site that has the name of `site`, and the line that the address `caller` returns
 * to. Only the checker can look that line up. `site` must last, and so does the result. */
WEFT_API const char *weft_site_at(const char *site, const void *caller);

#ifdef __cplusplus
}
#endif

#endif
