/* How a round of a vote ends. One word of the board, the verdict, decides it, so that a rank that
 * gives up and a rank that arrives at the last moment cannot come to different ends. */
#ifndef WF_TEAM_VERDICT_H
#define WF_TEAM_VERDICT_H

#include "team/board.h"

/* A verdict that is not WEFT_OK is the last. */
static inline uint64_t wf_verdict_of(uint32_t round, weft_status status, int culprit)
{
    return (uint64_t)round << 32 | (uint64_t)status << 24 | (uint64_t)culprit;
}

/* Never 0, also when the rounds wrap. */
static inline uint64_t wf_verdict_pass(uint32_t round)
{
    return wf_verdict_of(round, WEFT_OK, 1);
}

static inline uint32_t wf_verdict_round(uint64_t verdict)
{
    return (uint32_t)(verdict >> 32);
}

static inline weft_status wf_verdict_status(uint64_t verdict)
{
    return (weft_status)(verdict >> 24 & 0xff);
}

static inline wf_ballot *wf_ballot_of(const wf_home *home, int rank, uint32_t round)
{
    return &wf_seat_of(home, rank)->ballots[round & 1];
}

/* The verdict that the board calls for now, or 0 to wait on. Probing takes system calls. */
uint64_t wf_judge(const wf_home *home, uint32_t round, bool probe, bool late);
/* Whether a rank has died or fallen silent, or has left and no longer serves its peers. */
bool wf_is_gone(const wf_home *home, int rank, bool probe);
/* Whether a rank has left, died or fallen silent. */
bool wf_seat_is_empty(const wf_home *home, int rank);
/* Whether it has left, or its process is gone for sure, with its kernels. */
bool wf_has_died(const wf_home *home, int rank);

#endif
