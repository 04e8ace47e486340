/* A rank's part in the timeline: its books, what their covers say, and the journals that tables
 * point at. */
#ifndef WF_TEAM_TRACING_H
#define WF_TEAM_TRACING_H

#include "team/team.h"

#include <weft/kernel/call.h>

typedef struct wf_tracer wf_tracer;

/* Collective, and sets `team->trace`, for a team whose ranks all have WEFT_TRACE. */
weft_status wf_trace_join(weft_team *team);
/* Does nothing without a trace, as do those below. */
void wf_trace_leave(weft_team *team);
/* Takes up the team's glossary. */
void wf_trace_reword(const weft_team *team);

/* For a set of channels, whose memory may outlive the rank. Release `*held` also after a failure,
 * once no kernel can be using the set. */
weft_status wf_trace_hold(weft_team *team, bool on_gpu, wf_tracer **held);
void wf_trace_release(wf_tracer *held);
/* For a side's tables, or 0. */
uint64_t wf_trace_journal(const wf_tracer *held, bool on_gpu);

/* A call that the host has carried out in place of the operations. */
typedef struct wf_traced {
    /* With tables that the host can read. Its `value` is what a wait wants in all, or an epoch. */
    const wf_call *call;
    const char *site; /* need not last */
    bool on_gpu;
    uint32_t block;
    uint64_t begin, end; /* of wf_clock; a signal's end is before it is delivered */
    weft_status status;
    uint64_t seen;
    uint32_t open; /* 0 at first */
} wf_traced;

/* Optional, for a call that begins to wait: it then shows even if it never ends. */
void wf_trace_open(const weft_team *team, wf_traced *waiting);
void wf_trace_call(const weft_team *team, const wf_traced *done);

#endif
