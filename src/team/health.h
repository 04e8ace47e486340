/* What has become of the ranks. Whoever finds out writes it on the board, and sets the latches of
 * every rank whose state is there. A rank that uses the network is left to its engine, which first
 * takes in what the lost one had sent. */
#ifndef WF_TEAM_HEALTH_H
#define WF_TEAM_HEALTH_H

#include "team/board.h"

/* The bits of a seat's `fate`. None is ever cleared. */
enum {
    WF_FINISHED = 1, /* it has left and all it sent has landed, but it may still serve */
    WF_ENDED = 2,    /* it has died, or has left and no longer serves */
    WF_UNHEARD = 4   /* it was silent for too long, or its wire has ended */
};

/* Takes no lock. */
void wf_declare(const wf_home *home, int rank, uint32_t fate);
/* The same for all ranks of the process that this one leads. */
void wf_declare_process(const wf_home *home, int leader, uint32_t fate);
/* Whether that process's port and its canaries' have each refused a call, now or before: any of its
 * threads may be the last to end, and another process may get a port that is free. */
bool wf_has_closed_ports(const wf_home *home, int leader);
/* Tells `weft run` that the failures to come follow from this rank's going. */
void wf_tell_launcher(const wf_home *home, int rank);
/* As this process sees it. Between hosts, silence never turns into death: what
 * closes its sockets later may be the other side of a partition. Just after a wire has ended, this
 * waits until the mirror knows why, so the mirror must not call it. */
weft_health wf_health_on(const wf_home *home, int rank);
/* "has died", and so on. */
const char *wf_health_text(const wf_home *home, int rank, weft_health health);

/* A listener for heartbeats, which holds nothing against others for the time that it slept. */
typedef struct wf_ear {
    uint64_t now, awake_since;
} wf_ear;

static inline uint64_t wf_beat_of(const wf_home *home)
{
    return home->silence / 8;
}

/* At least once a beat. */
static inline void wf_ear_wake(wf_ear *ear, const wf_home *home)
{
    uint64_t now = wf_clock();
    if (!ear->now || now - ear->now > home->silence / 2)
        ear->awake_since = now;
    ear->now = now;
}

/* A beat early, since the next look would be past the deadline. */
static inline bool wf_ear_misses(const wf_ear *ear, const wf_home *home, uint64_t heard_at)
{
    uint64_t since = heard_at > ear->awake_since ? heard_at : ear->awake_since;
    return since + home->silence - wf_beat_of(home) <= ear->now;
}

#endif
