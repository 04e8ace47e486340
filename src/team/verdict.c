#include "team/verdict.h"

#include "base/process.h"
#include "team/health.h"

/* A process's sockets close when it dies. */
static bool has_closed(const wf_home *home, int rank)
{
    int socket;
    weft_status status =
        wf_socket_connect(&wf_seat_of(home, rank)->member.mailbox, SOCK_DGRAM, &socket);
    wf_close(&socket);
    if (status == WEFT_PEER_LOST)
        wf_declare(home, rank, WF_ENDED);
    return status == WEFT_PEER_LOST;
}

static bool is_near(const wf_home *home, int rank)
{
    return !home->spans_hosts || wf_same_process(home, rank, home->rank);
}

bool wf_is_gone(const wf_home *home, int rank, bool probe)
{
    return wf_seat_of(home, rank)->fate & (WF_ENDED | WF_UNHEARD) ||
           (probe && is_near(home, rank) && has_closed(home, rank));
}

bool wf_seat_is_empty(const wf_home *home, int rank)
{
    return wf_seat_of(home, rank)->left || wf_is_gone(home, rank, true);
}

/* In another namespace the id may be a stranger's, whose exit then costs a moment. */
static bool is_ending_here(const wf_home *home, int rank)
{
    const wf_seat *seat = wf_seat_of(home, rank);
    wf_process process;
    return seat->host == wf_seat_of(home, home->rank)->host &&
           !wf_same_process(home, rank, home->rank) &&
           wf_process_read(seat->member.pid, &process) && process.ending;
}

bool wf_has_died(const wf_home *home, int rank)
{
    const wf_seat *seat = wf_seat_of(home, rank);
    bool cut = seat->cut;
    if (!cut && seat->left)
        return true;
    /* Not by its fate: its GPU may go on until the last of its files has closed. */
    return (cut ? wf_has_closed_ports(home, wf_leader_of(home, rank))
                : is_near(home, rank) && has_closed(home, rank)) &&
           !is_ending_here(home, rank);
}

uint64_t wf_judge(const wf_home *home, uint32_t round, bool probe, bool late)
{
    if (home->board->aborted || (home->job && home->job->aborted && !home->spans_hosts))
        return wf_verdict_of(round, WEFT_ABORTED, 0);
    int missing = -1;
    for (int rank = 0; rank < home->size; rank++) {
        const wf_seat *seat = wf_seat_of(home, rank);
        const wf_ballot *ballot = wf_ballot_of(home, rank, round);
        if (ballot->round == round)
            continue;
        missing = missing < 0 ? rank : missing;
        if ((seat->left || wf_is_gone(home, rank, probe)) && ballot->round != round)
            return wf_verdict_of(round, WEFT_PEER_LOST, rank);
    }
    if (missing < 0)
        return wf_verdict_pass(round);
    return late ? wf_verdict_of(round, WEFT_TIMEOUT, missing) : 0;
}
