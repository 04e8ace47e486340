/* In a team that spans hosts, each process has a board of its own. Its mirror, a thread with a
 * wire to every other process, keeps the boards alike.
 *
 * Rank 0's process is the chair. Ballots go to it, and it alone decides a round, so all come to the
 * same end. It tells each process the verdict, but the ballots come down a binary tree, so that
 * nobody sends them more than twice. A process whose parent dies or stalls gets them from the
 * chair. Everything else goes straight to all, and so does not need the chair to live.
 *
 * The calls that tell do nothing in a team on one host. They never block, and keep this thread's
 * message.
 */
#ifndef WF_TEAM_MIRROR_H
#define WF_TEAM_MIRROR_H

#include "team/board.h"

/* Each of the process's ranks calls it. The lowest gives its `*listener`; the others' are closed.
 */
weft_status wf_mirror_start(wf_home *home, int rank, int *listener);
/* Sends what is left first, for a second at most. */
void wf_mirror_stop(wf_home *home);
/* In a forked child, which must not keep its parent's wires open. */
void wf_mirror_disown(wf_home *home);
bool wf_is_chair(const wf_home *home);

struct wf_news;
void wf_tell_all(const wf_home *home, const struct wf_news *news);
void wf_tell_ballot(const wf_home *home, int rank, uint32_t round);
void wf_tell_stage(const wf_home *home, int rank, uint32_t slot, uint64_t mark);
void wf_tell_left(const wf_home *home, int rank);
void wf_tell_fate(const wf_home *home, int rank, uint32_t fate);
/* Asks a rank's process, or with WEFT_ANY all, for accounts: see account.h. */
void wf_tell_question(const wf_home *home, int rank, uint32_t question, int index);
void wf_tell_abort(const wf_home *home);
/* Asks the chair to judge a round. */
void wf_tell_trouble(const wf_home *home, uint32_t round, bool late);

/* Tells the chair that this process can take part in no more rounds. */
void wf_tell_break(const wf_home *home, weft_status status, int culprit);

/* Outside the chair: rank 0; or, once that has passed the open round, the parent's lowest rank. */
int wf_awaited_rank(const wf_home *home);

/* Makes `verdict` the board's, if that is still `seen`. A chair tells the others. */
void wf_decide(const wf_home *home, uint64_t seen, uint64_t verdict);

#endif
