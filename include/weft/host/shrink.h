/* Going on without lost ranks. */
#ifndef WEFT_HOST_SHRINK_H
#define WEFT_HOST_SHRINK_H

#include "common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For weft_team_shrink. */
typedef struct weft_shrink_options {
    uint32_t struct_size;
    /* Between hosts: go on even if the ranks out of reach could form a team of their own. */
    uint32_t without_quorum;
    /* Seconds that a living rank gets to make the call too; by default the team's timeout. */
    double patience;
} weft_shrink_options;

/* What a shrink did, as this rank sees it. */
typedef struct weft_shrink_report {
    uint32_t struct_size;
    int lost;            /* how many ranks are not in the new team */
    int voted_out;       /* how many of those are not known to have died or left */
    uint32_t has_quorum; /* 0 only with `without_quorum`: a second team may be going on */
    /* How many windows stay with the old team, since some survivor failed to make them. */
    int windows_left;
    /* Why a lost rank's plain stores may still reach this rank's windows, or "". Valid until the
     * new team is left. */
    const char *unfenced;
} weft_shrink_report;

/* The reason to give weft_team_abort when it only ends this rank's kernels and calls ahead of a
 * shrink. */
#define WEFT_SHRINKING "it is shrinking, as each rank that goes on must"

/* After a failure: whether a shrink is the way on, because a rank is lost or another has begun to
 * shrink. It is 0 if an abort came first, for a reason other than WEFT_SHRINKING, or if the
 * launcher is ending the job. It stays true after a shrink that failed, so a loop must stop on
 * that. */
WEFT_API int weft_team_should_shrink(const weft_team *team);

/* Makes a team of the survivors. Every rank that goes on calls this, whatever state the team is in,
 * once its own operations and kernels on the team have ended. It aborts `team`, so that the others
 * leave their waits. Those who come form `*next`, in their old order. Ranks that die meanwhile are
 * left out; one that dies at the very end is in `*next`, where it is lost like any other.
 *
 * The windows move to `*next`. Each weft_window stays valid, and this rank's copy and pad keep
 * their addresses and contents. Puts that no signal or quiet had confirmed may have landed in part.
 * Views, ids and pointers to peers' copies must be fetched anew. Channels stay with `team`, where
 * their signals can still be read: make new ones. Operations refuse the old handles until `team` is
 * left, which is the caller's to do, at any time.
 *
 * After WEFT_VOTED_OUT the rank can only leave. After any other failure it still has its own
 * copies, and may call again or leave. `report` may be null. */
WEFT_API weft_status weft_team_shrink(weft_team *team, const weft_shrink_options *options,
                                      weft_team **next, weft_shrink_report *report);
/* The number that `rank` of a shrunk team had in the team before; or -1 for a bad argument. */
WEFT_API int weft_team_old_rank(const weft_team *next, int rank);
/* The number that `old_rank` of the team before has in the shrunk one; or -1 if it was lost, or for
 * a bad argument. */
WEFT_API int weft_team_new_rank(const weft_team *next, int old_rank);

/* Moves a window to another team, such as one that the survivors and a replacement have joined. It
 * is collective on `to`. Ranks that have no such window make the call that made it,
 * weft_window_alloc or weft_window_register, with the same size and options. The window moves as in
 * weft_team_shrink, and its old team counts it as freed. No rank may be using it, and both teams
 * must have the same GPU here. After a failure the rank still has its own copy, and may call
 * again. */
WEFT_API weft_status weft_window_move(weft_window *window, weft_team *to);

#ifdef __cplusplus
}
#endif

#endif
