/* The ranks' processes. */
#ifndef WF_CLI_RANKS_H
#define WF_CLI_RANKS_H

#include "base/job.h"
#include "gpus.h"

#include <sys/types.h>

typedef struct rank_failure {
    int rank;   /* in the job */
    int signal; /* that killed it, or 0 */
    int status; /* that it exited with */
} rank_failure;

typedef struct rank_set {
    int first; /* the number in the job of this host's first */
    int started;
    int running;
    pid_t pids[WEFT_MAX_RANKS]; /* 0 once reaped, when the id may pass to another process */
    int failed;
    rank_failure failures[WEFT_MAX_RANKS]; /* in the order of reaping */
} rank_set;

/* Starts the next rank. Returns 0, or the status to exit with; weft_last_error() then says why. */
int ranks_start_next(rank_set *ranks, char *const *program, const gpu_list *gpus);
/* Reaps every child that has ended, `first` first if it is positive, and marks the ranks among them
 * in the page. True if one failed; `failure`, unless null, then tells of the earliest. */
bool ranks_reap(rank_set *ranks, wf_job *page, pid_t first, rank_failure *failure);
/* A killed rank loses its sockets well before it can be reaped, and a peer that notices may exit
 * sooner. So a kill counts as earlier than an exit or an abort() that overlaps it. */
bool ranks_is_kill(int signal);
/* Unless `failure` is a kill, replaces it with that of a rank that is being killed, if one is. */
void ranks_blame_dying(const rank_set *ranks, rank_failure *failure);
/* Unless `failure` is a kill, replaces it with that of the rank which the others have lost, if that
 * fails within a second. */
void ranks_blame_mourned(rank_set *ranks, wf_job *page, rank_failure *failure);
/* Signals the ranks, and not their children. */
void ranks_signal(const rank_set *ranks, int number);

#endif
