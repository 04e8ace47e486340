/* Channels, the engine that carries out their descriptors, and calls from the host. */
#ifndef WF_ROUTE_ROUTE_H
#define WF_ROUTE_ROUTE_H

#include "window/region.h"

/* A rank's block of one channel: the planes of cells, then the rest at these offsets. */
typedef struct wf_shape {
    uint64_t planes, plane_bytes;
    uint64_t arrivals, consumed, epochs, bytes;
} wf_shape;

struct weft_channels {
    wf_hold hold;
    weft_requirements needs;
    wf_shape shape;
    bool posts;
    wf_memory rings; /* by channel, then side */
};

/* Sends every operation of later channels in host memory by the ring, though it could go direct.
 * Set it before any team forms. */
extern bool wf_force_ring;

wf_ring *wf_ring_of(const weft_channels *channels, uint32_t index, bool on_gpu);
/* Where a rank's block of a channel is mapped. */
uint64_t wf_block_of(const weft_channels *channels, uint32_t index, int rank);

/* Makes sure that the rank has a thread for its rings. Part of a collective call. */
weft_status wf_engine_start(weft_team *team);
/* Carries out what is left, and ends the thread. */
void wf_engine_stop(weft_team *team);
/* What a waiting CPU thread does between looks. `team` is a weft_team. */
void wf_engine_idle(void *team, uint64_t waited);

/* Marks the place where a copied signal will land. One that has this value is only read slower. */
#define WF_UNREAD 0xa5c396e1f00d5a7bULL
/* Undoes what the host's reads and writes of signals have set up. */
void wf_courier_stop(weft_team *team);

struct wf_command;
weft_status wf_launcher_start(weft_team *team);
void wf_launcher_stop(weft_team *team);
/* Runs a checked command on the GPU. `to` and `from` are the ends of a copy that a whole grid may
 * do first, or 0. `answer` gets the outcome of a call that is not in a stream. */
weft_status wf_launch(weft_team *team, weft_when when, struct wf_command *command, uint64_t to,
                      uint64_t from, wf_answer *answer);

#endif
