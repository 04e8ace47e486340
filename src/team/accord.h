/* How the survivors of a team agree on who goes on. Nobody leads, so nobody's death is special.
 * tests/models/shrink.pml is a model of this.
 *
 * A view is a set of ranks that are out, and a turn. Both only grow, and spread to all. Each rank
 * shows a stance: its view, and how far it has come with it. Once all who are in are HERE, they
 * build a team. Once all are READY with it, they COMMIT. A rank that is ready keeps its team until
 * all have come to a later view, since until then one of them may have committed.
 *
 * Views that share a rank are nested. Those that share none cannot both have a quorum; and on one
 * host, where none is needed, one of them sees that it is out.
 */
#ifndef WF_TEAM_ACCORD_H
#define WF_TEAM_ACCORD_H

#include "team/mesh.h"
#include "team/team.h"

typedef enum wf_phase {
    WF_AWAY,
    WF_HERE,
    WF_READY,
    WF_COMMITTED,
    WF_DESERTED /* it gave this team up before using it, and may be going on in another */
} wf_phase;

/* One rank's part in one call. */
typedef struct wf_accord {
    weft_team *team;
    uint64_t patience;
    bool without_quorum;

    uint64_t view; /* a digest, never 0 once there is one */
    uint32_t turn;
    int members;
    bool *out;
    bool told; /* other hosts have been sent `out` */
    wf_phase phase;
    uint64_t ready_for; /* the view whose team the rank keeps, or 0 */
    bool has_quorum;
    int turns_in_vain;
    wf_stopwatch watch; /* since the view or the phase changed */
} wf_accord;

typedef enum wf_accord_move {
    WF_STAY,
    WF_FOLLOW, /* the view has changed: show WF_HERE */
    WF_BUILD,  /* give up any team that was kept, build one, and show WF_READY or move on */
    WF_COMMIT  /* the team that was kept is the one */
} wf_accord_move;

/* The first three fields are the caller's to fill. Close it also if this fails. */
weft_status wf_accord_open(wf_accord *accord);
void wf_accord_close(wf_accord *accord);
/* Waits for a move that is not WF_STAY. */
weft_status wf_accord_await(wf_accord *accord, wf_accord_move *move);
/* `port` is where the rank listens for the view's team. */
void wf_accord_show(wf_accord *accord, wf_phase phase, uint16_t port);
uint16_t wf_accord_port(const wf_accord *accord, int rank);
/* Whether nobody has gone on from the rank's view. */
bool wf_accord_stands(const wf_accord *accord);
/* Begins another turn, after a team could not be built. */
void wf_accord_move_on(wf_accord *accord);
/* For a team that was built and is given up, while others may have committed to it. WEFT_VOTED_OUT
 * if they have, and have gone on from there. */
weft_status wf_accord_desert(const wf_accord *accord, weft_team *built);

/* Whether a rank has died or left, and no other team can have come of it. */
bool wf_is_surely_gone(const wf_home *home, int rank);

/* For the mirror. `news->rank` is one of the team's. */
void wf_accord_hear(const wf_home *home, const wf_news *news);

#endif
