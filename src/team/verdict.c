#include "team/verdict.h"

bool wf_is_gone(const wf_home *home, int rank, bool probe)
{
    const wf_seat *seat = wf_seat_of(home, rank);
    /* Only the end of its wire comes after all that another process has said. */
    if (seat->cut || !probe || (home->spans_hosts && !wf_same_process(home, rank, home->rank)))
        return seat->cut;
    /* A process's sockets close when it dies. */
    int socket;
    weft_status status = wf_socket_connect(&seat->member.mailbox, SOCK_DGRAM, &socket);
    wf_close(&socket);
    return status == WEFT_PEER_LOST;
}

bool wf_seat_is_empty(const wf_home *home, int rank)
{
    return wf_seat_of(home, rank)->left || wf_is_gone(home, rank, true);
}

bool wf_has_died(const wf_home *home, int rank)
{
    const wf_seat *seat = wf_seat_of(home, rank);
    return seat->cut
               ? wf_tcp_is_refused(&wf_seat_of(home, wf_leader_of(home, rank))->member.address)
               : wf_seat_is_empty(home, rank);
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
        if ((probe ? wf_seat_is_empty(home, rank) : seat->left || seat->cut) &&
            ballot->round != round)
            return wf_verdict_of(round, WEFT_PEER_LOST, rank);
    }
    if (missing < 0)
        return wf_verdict_pass(round);
    return late ? wf_verdict_of(round, WEFT_TIMEOUT, missing) : 0;
}
