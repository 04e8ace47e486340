/* Channels, and calls from the host. */
#ifndef WF_ROUTE_ROUTE_H
#define WF_ROUTE_ROUTE_H

#include "team/tracing.h"
#include "window/region.h"

struct weft_channels {
    wf_hold hold;
    weft_channels_options options;
    wf_shape shape;
    bool posts;     /* some lane goes by the ring */
    uint64_t plane; /* of the rank's GPU */
    wf_rings rings;
    wf_memory ring_memory;
    wf_tracer *trace;
    wf_tallies *at_reset; /* of each channel, or null */
    wf_tallies *checked;  /* the same, as the checker counts them */
};

/* Where a channel's wf_tallies are in a side's tables. */
size_t wf_tallies_offset(const weft_channels *channels, uint32_t index);

/* Sends every operation of later channels in host memory by the ring, though it could go direct.
 * Set it before any team forms. */
extern bool wf_force_ring;

/* Marks the place where a copied signal will land. One that has this value is only read slower. */
#define WF_UNREAD 0xa5c396e1f00d5a7bULL
/* Undoes what the host's reads and writes of signals have set up. */
void wf_courier_stop(weft_team *team);

struct wf_command;
weft_status wf_launcher_start(weft_team *team);
void wf_launcher_stop(weft_team *team);
/* Runs a checked command on the GPU. `to` and `from` are the ends of a copy that a whole grid may
 * do first, or 0. `answer` gets the outcome of a call that is not in a stream. */
weft_status wf_launch_command(weft_team *team, weft_when when, struct wf_command *command,
                              uint64_t to, uint64_t from, wf_answer *answer);

#endif
