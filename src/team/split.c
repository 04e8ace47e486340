/* Splitting a team. The parts form through its votes and its mail, so an abort, a death or a
 * failure on one rank ends the call at once on all, under the rank numbers that the caller knows.
 */
#include "base/mac.h"
#include "team/team.h"

#include <stdlib.h>

typedef struct choice {
    int color, order;
    wf_member member;
} choice;

_Static_assert(sizeof(choice) <= WF_BALLOT_BYTES, "a ballot has room for a choice");

typedef struct splitting {
    weft_team *whole;
    weft_team *part; /* null for a negative color */
    wf_job *job;
    int founder;      /* the part's lowest rank in the whole, which makes the board */
    bool spans_hosts; /* then each rank is a founder, since each process has its own board */
    wf_name board;
} splitting;

static const choice *choice_of(const weft_team *whole, int rank)
{
    return wf_payload(whole, rank);
}

static bool same_part(const weft_team *whole, int rank)
{
    return choice_of(whole, rank)->color == choice_of(whole, whole->rank)->color;
}

static int rank_in_part(const weft_team *whole, int rank)
{
    int order = choice_of(whole, rank)->order, before = 0;
    for (int other = 0; other < whole->size; other++) {
        int theirs = choice_of(whole, other)->order;
        before += same_part(whole, other) && (theirs < order || (theirs == order && other < rank));
    }
    return before;
}

static weft_status prepare(splitting *split, wf_member *member)
{
    const weft_team *whole = split->whole;
    const wf_member *old = &wf_seat_of(whole->home, whole->rank)->member;
    *member = (wf_member){.process = old->process,
                          .host = old->host,
                          .address = old->address,
                          .job_rank = old->job_rank};
    if (whole->home->job)
        WF_TRY(wf_job_open(whole->timeout, &split->job));
    /* The other parts still use the same GPUs and cores. */
    member->most_blocks = wf_gpu_share(whole, whole->rank);
    return wf_team_beget(whole, member, &split->part);
}

static int by_order(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* The part's members, in its order. Null if memory is short. */
static wf_member *list_members(const weft_team *whole, size_t size)
{
    int64_t *keys = calloc(size, sizeof *keys);
    wf_member *members = keys ? calloc(size, sizeof *members) : NULL;
    if (members) {
        for (int rank = 0, count = 0; rank < whole->size; rank++)
            if (same_part(whole, rank))
                keys[count++] = choice_of(whole, rank)->order * ((int64_t)1 << 32) + rank;
        qsort(keys, size, sizeof *keys, by_order);
        for (size_t i = 0; i < size; i++)
            members[i] = choice_of(whole, (int)(uint32_t)keys[i])->member;
    }
    free(keys);
    return members;
}

/* The founder enters first, so the ranks of its process need no descriptor. */
static weft_status found(splitting *split)
{
    weft_team *whole = split->whole;
    wf_member *members = list_members(whole, (size_t)split->part->size);
    if (!members)
        return wf_no_memory();
    int fd = -1;
    const int64_t which[] = {whole->round, choice_of(whole, whole->rank)->color};
    wf_name secret = wf_derive(&whole->home->board->secret, 's', which, sizeof which);
    split->board = wf_derive(&whole->home->board->secret, 'n', which, sizeof which);
    weft_status status = wf_board_create(members, split->part->size, &split->board, &secret, &fd);
    free(members);
    for (int rank = 0; status == WEFT_OK && !split->spans_hosts && rank < whole->size; rank++)
        if (same_part(whole, rank) && !wf_is_local(whole, rank))
            status = wf_mail_send(whole, rank, (wf_parcel){.piece.fd = fd});
    if (status == WEFT_OK)
        status = wf_team_enter(split->part, &split->board, fd, &split->job);
    wf_close(&fd);
    return status;
}

static weft_status sort_out(splitting *split)
{
    const weft_team *whole = split->whole;
    split->part->rank = rank_in_part(whole, whole->rank);
    split->part->size = 1;
    split->founder = whole->rank;
    for (int rank = 0; rank < whole->size; rank++)
        if (rank != whole->rank && same_part(whole, rank)) {
            split->part->size++;
            split->founder = rank < split->founder ? rank : split->founder;
            split->spans_hosts |= whole->places[rank].host != whole->places[whole->rank].host;
        }
    if (split->spans_hosts)
        split->founder = whole->rank;
    return split->founder == whole->rank ? found(split) : WEFT_OK;
}

static weft_status follow(splitting *split)
{
    weft_team *whole = split->whole;
    if (split->founder == whole->rank)
        return WEFT_OK;
    wf_piece board = {.fd = -1};
    wf_mail_collect(whole);
    if (!wf_is_local(whole, split->founder))
        WF_TRY(wf_mail_find(whole, split->founder, 0, 0, &board, 1));
    return wf_team_enter(split->part, wf_payload(whole, split->founder), board.fd, &split->job);
}

static weft_status form(splitting *split, choice mine, weft_status status)
{
    static const char step[] = "team_split";
    weft_team *whole = split->whole;
    if (status == WEFT_OK && mine.color >= 0)
        status = prepare(split, &mine.member);
    WF_TRY(wf_vote(whole, step, status, &mine, sizeof mine));
    status = split->part ? sort_out(split) : WEFT_OK;
    WF_TRY(wf_vote(whole, step, status, &split->board, sizeof split->board));
    WF_TRY(wf_vote(whole, step, split->part ? follow(split) : WEFT_OK, NULL, 0));
    status = split->part ? wf_topology_settle(split->part, WEFT_OK) : WEFT_OK;
    return wf_vote(whole, step, status, NULL, 0);
}

weft_status weft_team_split(weft_team *team, int color, int order, weft_team **part)
{
    if (part)
        *part = NULL;
    if (!team)
        return wf_finish("team_split", wf_need(team, "the team"));
    splitting split = {.whole = team};
    pthread_mutex_lock(&team->calling);
    weft_status status = form(&split, (choice){.color = color, .order = order},
                              wf_need(part, "the place for the team"));
    wf_mail_discard(team);
    pthread_mutex_unlock(&team->calling);
    wf_job_close(split.job);
    if (status == WEFT_OK && part)
        *part = split.part;
    else
        wf_team_destroy(split.part, NULL);
    return wf_finish("team_split", status);
}
