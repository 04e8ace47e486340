/* The list of a team's members: who shares what, and how the list spreads between hosts.
 *
 * The meeting's host gives it to the first few processes only. Each of the others fetches it from
 * the mirror of an earlier one, so that nobody sends it more than a few times for each own rank. */
#ifndef WF_TEAM_ROSTER_H
#define WF_TEAM_ROSTER_H

#include "team/board.h"

/* For each rank, the lowest whose member has the same 16 bytes at `offset`. The caller frees it.
 * Null if memory is short. */
int *wf_roster_group(const wf_member *members, int size, size_t offset);
/* The same for the rank that each fetches the list from, or -1 for the meeting's host. */
int *wf_roster_sources(const wf_member *members, int size);

typedef struct wf_source {
    int rank;
    wf_address address;
} wf_source;

/* `secret` is the board's. */
weft_status wf_roster_fetch(const wf_source *source, const wf_name *secret, const wf_job *job,
                            uint64_t deadline, wf_member *members, int size);

#endif
