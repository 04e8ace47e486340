#include "team/regroup.h"

#include "base/mac.h"

#include <stdlib.h>

#define POLL_MILLISECONDS 5

/* All who have a view can work out its names, so a stance need only hold a port. */
static wf_name name_in_view(const wf_accord *accord, char purpose, int rank)
{
    const uint64_t which[] = {accord->view, (uint64_t)rank, 0};
    return wf_derive(&accord->team->home->board->secret, purpose, which, sizeof which);
}

static wf_member member_in_view(const wf_accord *accord, int rank)
{
    wf_member member = wf_seat_of(accord->team->home, rank)->member;
    member.mailbox = name_in_view(accord, 'm', rank);
    member.address.port = wf_accord_port(accord, rank);
    return member;
}

static weft_status number_ranks(const wf_accord *accord, weft_team *next)
{
    const weft_team *old = accord->team;
    wf_descent *descent = next->descent =
        calloc(1, sizeof *descent + (size_t)(old->size + accord->members) * sizeof(int));
    if (!descent)
        return wf_no_memory();
    descent->old_size = old->size;
    for (int rank = 0; rank < old->size; rank++) {
        descent->ranks[rank] = accord->out[rank] ? -1 : next->size;
        if (!accord->out[rank])
            descent->ranks[old->size + next->size++] = rank;
    }
    next->rank = descent->ranks[old->rank];
    return WEFT_OK;
}

weft_status wf_regroup_offer(wf_accord *accord, weft_team **next)
{
    const weft_team *old = accord->team;
    wf_member member = member_in_view(accord, old->rank);
    WF_TRY(wf_team_beget(old, &member, next));
    WF_TRY(number_ranks(accord, *next));
    wf_accord_show(accord, WF_HERE, member.address.port);
    return WEFT_OK;
}

int weft_team_old_rank(const weft_team *next, int rank)
{
    bool known = next && next->descent && rank >= 0 && rank < next->size;
    return known ? next->descent->ranks[next->descent->old_size + rank] : -1;
}

int weft_team_new_rank(const weft_team *next, int old_rank)
{
    bool known = next && next->descent && old_rank >= 0 && old_rank < next->descent->old_size;
    return known ? next->descent->ranks[old_rank] : -1;
}

static weft_status bide(const wf_accord *accord, uint64_t start)
{
    uint64_t waited = wf_clock() - start;
    if (!wf_accord_stands(accord) || waited >= accord->patience ||
        waited >= accord->team->home->silence)
        return wf_fail(WEFT_PEER_LOST, "a rank went missing while the new team formed");
    return WEFT_OK;
}

static weft_status send_board(const wf_accord *accord, const weft_team *next, const wf_name *to,
                              int fd)
{
    wf_name secret = name_in_view(accord, 's', 0);
    weft_status status;
    for (uint64_t start = wf_clock();
         (status = wf_socket_send(next->mailbox, to, &secret, sizeof secret, fd)) == WEFT_AGAIN;) {
        WF_TRY(bide(accord, start));
        wf_back_off(wf_clock() - start);
    }
    /* The vote that follows finds a rank that has gone. */
    return status == WEFT_PEER_LOST ? WEFT_OK : status;
}

static weft_status receive_board(const wf_accord *accord, const weft_team *next, int *fd)
{
    wf_name secret = name_in_view(accord, 's', 0), shown;
    for (uint64_t start = wf_clock();;) {
        weft_status status = wf_socket_receive(next->mailbox, &shown, sizeof shown, fd);
        if (status == WEFT_OK && *fd >= 0 && wf_same_secret(&shown, &secret, sizeof secret))
            return WEFT_OK;
        wf_close(fd);
        if (status == WEFT_NO_MEMORY || status == WEFT_SYSTEM_ERROR)
            return status;
        WF_TRY(bide(accord, start));
        wf_socket_poll(next->mailbox, POLL_MILLISECONDS);
    }
}

/* On one host rank 0 makes the board for all. Between hosts each makes its own. */
static weft_status get_board(const wf_accord *accord, const weft_team *next, wf_member *members,
                             const wf_name *name, int *fd)
{
    for (int rank = 0; rank < next->size; rank++)
        members[rank] = member_in_view(accord, weft_team_old_rank(next, rank));
    bool shared = !wf_spans_hosts(members, next->size);
    if (shared && next->rank > 0)
        return receive_board(accord, next, fd);
    /* A rank that has gone on shows another port. */
    if (!shared)
        WF_TRY(bide(accord, wf_clock()));
    wf_name secret = name_in_view(accord, 's', 0);
    WF_TRY(wf_board_create(members, next->size, name, &secret, fd));
    for (int rank = 1; shared && rank < next->size; rank++)
        WF_TRY(send_board(accord, next, &members[rank].mailbox, *fd));
    return WEFT_OK;
}

weft_status wf_regroup_form(const wf_accord *accord, weft_team *next)
{
    wf_name name = name_in_view(accord, 'n', 0);
    wf_member *members = calloc((size_t)next->size, sizeof *members);
    wf_job *job = NULL;
    int fd = -1;
    weft_status status = members ? get_board(accord, next, members, &name, &fd) : wf_no_memory();
    free(members);
    if (status == WEFT_OK && accord->team->home->job)
        status = wf_job_open(next->timeout, &job);
    if (status == WEFT_OK)
        status = wf_team_enter(next, &name, fd, &job);
    if (status == WEFT_OK)
        next->home->at_hand = true;
    wf_close(&fd);
    wf_job_close(job);
    return wf_team_settle(next, status);
}
