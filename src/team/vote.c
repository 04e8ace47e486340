/* Votes, in which every collective step ends. */
#include "base/text.h"
#include "team/health.h"
#include "team/mirror.h"
#include "team/team.h"
#include "team/verdict.h"

#include <stdio.h>
#include <string.h>

#define LOOK_EVERY (10 * WF_MILLISECOND)

/* How long a rank outwaits its deadline or an abort, for a chair on another host to judge. */
#define SLACK WF_SECOND
/* The same, for the ballots of a round that has passed. */
#define DETOUR (5 * WF_SECOND)

static wf_ballot *ballot_of(const weft_team *team, int rank)
{
    return wf_ballot_of(team->home, rank, team->round);
}

const void *wf_payload(const weft_team *team, int rank)
{
    return ballot_of(team, rank)->payload;
}

weft_status wf_check_aborted(const weft_team *team)
{
    const wf_board *board = team->home->board;
    WF_TRY(wf_check_current(team));
    if (board->aborted)
        return wf_fail(WEFT_ABORTED, "rank %u aborted the team: %.*s", board->aborter - 1,
                       (int)sizeof board->reason, board->reason);
    return wf_job_check(team->home->job);
}

/* The chair may only have given up on a rank of this process, which it could not tell us. */
static int blame(const weft_team *team)
{
    for (int rank = 0; rank < team->size; rank++)
        if (wf_same_process(team->home, rank, team->rank) &&
            ballot_of(team, rank)->round != team->round && wf_seat_is_empty(team->home, rank))
            return rank;
    return 0;
}

/* Of the rank's whole process. */
static bool is_unheard(const wf_home *home, int rank)
{
    return wf_seat_of(home, rank)->fate & WF_UNHEARD;
}

/* A process that is not the chair decides only that the chair, or the parent, is gone or silent. */
static uint64_t appeal(const weft_team *team, bool probe, uint64_t waited, uint64_t since_abort)
{
    const wf_home *home = team->home;
    /* In this order: what the chair said last has been heard once it is cut. */
    bool no_chair = is_unheard(home, 0);
    int awaited = wf_awaited_rank(home);
    if ((no_chair && is_unheard(home, awaited)) || since_abort >= SLACK)
        return wf_verdict_of(team->round, home->board->aborted ? WEFT_ABORTED : WEFT_PEER_LOST,
                             awaited ? awaited : blame(team));
    if (waited >= team->timeout + (awaited ? DETOUR : SLACK)) {
        wf_tell_break(home, WEFT_TIMEOUT, awaited);
        return wf_verdict_of(team->round, WEFT_TIMEOUT, awaited);
    }
    bool late = waited >= team->timeout, trouble = late || home->board->aborted;
    for (int rank = 0; probe && rank < team->size; rank++) {
        if (!wf_seat_is_empty(home, rank))
            continue;
        trouble = true;
        /* It may have failed before the process had a mirror. */
        if (wf_same_process(home, rank, team->rank))
            wf_tell_left(home, rank);
    }
    if (probe && trouble)
        wf_tell_trouble(home, team->round, late);
    return 0;
}

/* The culprit may only have followed another rank out, so the dead are named too. */
static weft_status lost(const weft_team *team, int culprit)
{
    char others[96] = "";
    const wf_seat *seat = wf_seat_of(team->home, culprit);
    if (culprit == team->rank)
        return wf_fail(WEFT_PEER_LOST,
                       "the team has given up on rank %d, this one: it was stopped "
                       "for longer than WEFT_SILENCE, or cut off",
                       culprit);
    if (seat->fate == WF_UNHEARD && !seat->cut)
        return wf_fail(WEFT_PEER_LOST, "rank %d %s", culprit,
                       wf_health_text(team->home, culprit, WEFT_SILENT));
    if (seat->left)
        wf_tell_launcher(team->home, culprit);
    for (int rank = 0, named = 0; named < 4 && rank < team->size; rank++)
        if (rank != culprit && !wf_seat_of(team->home, rank)->left &&
            wf_seat_is_empty(team->home, rank))
            wf_append(others, sizeof others, "%s rank %d", named++ ? "," : ", as has", rank);
    return wf_fail(WEFT_PEER_LOST, "rank %d has left or died%s", culprit, others);
}

static weft_status broken(const weft_team *team, uint64_t verdict)
{
    int culprit = (int)(verdict & 0xffffff);
    WF_TRY(wf_check_current(team));
    if (wf_verdict_status(verdict) == WEFT_PEER_LOST)
        return lost(team, culprit);
    if (wf_verdict_status(verdict) == WEFT_TIMEOUT)
        return wf_fail(WEFT_TIMEOUT,
                       "rank %d did not make a collective call in time, and the team "
                       "can make no more; every rank must make each call, within WEFT_TIMEOUT",
                       culprit);
    wf_check_aborted(team);
    return WEFT_ABORTED;
}

weft_status wf_check_broken(const weft_team *team)
{
    uint64_t verdict = team->home->board->verdict;
    return wf_verdict_status(verdict) == WEFT_OK ? WEFT_OK : broken(team, verdict);
}

static weft_status await_verdict(weft_team *team)
{
    wf_board *board = team->home->board;
    wf_stopwatch watch = {0};
    for (uint64_t probe_at = LOOK_EVERY, unaborted_at = 0;;) {
        uint32_t bell = board->bell;
        uint64_t verdict = board->verdict;
        int32_t ahead = (int32_t)(wf_verdict_round(verdict) - team->round);
        if (ahead > 0 || (ahead == 0 && wf_verdict_status(verdict) == WEFT_OK))
            return WEFT_OK;
        if (wf_verdict_status(verdict) != WEFT_OK) {
            weft_status status = broken(team, verdict);
            if (status == WEFT_TIMEOUT)
                wf_say_waits(team);
            return status;
        }
        uint64_t waited = wf_lap(&watch);
        bool probe = waited >= probe_at, late = waited >= team->timeout;
        probe_at = probe ? waited + LOOK_EVERY : probe_at;
        unaborted_at = board->aborted ? unaborted_at : waited;
        uint64_t mine = wf_is_chair(team->home)
                            ? wf_judge(team->home, team->round, probe || late, late)
                            : appeal(team, probe, waited, waited - unaborted_at);
        if (mine) {
            wf_decide(team->home, verdict, mine);
            continue;
        }
        /* A sender may be waiting for room in our mailbox. */
        wf_mail_collect(team);
        wf_futex_wait(&board->bell, bell, LOOK_EVERY);
    }
}

static weft_status count(const weft_team *team)
{
    /* The verdict has ordered the ballots already. But it may come from another process, and a
     * thread sanitizer that does not see that would report races in the caller's program. */
    for (int rank = 0; rank < team->size; rank++)
        (void)atomic_load(&ballot_of(team, rank)->round);
    const wf_ballot *first = ballot_of(team, 0);
    for (int rank = 1; rank < team->size; rank++)
        if (strcmp(ballot_of(team, rank)->step, first->step) != 0)
            return wf_fail(WEFT_MISMATCH,
                           "rank %d called %s while rank 0 called %s; all ranks "
                           "must make collective calls in the same order",
                           rank, ballot_of(team, rank)->step, first->step);
    for (int rank = 0; rank < team->size; rank++) {
        const wf_ballot *ballot = ballot_of(team, rank);
        if (ballot->status != WEFT_OK)
            return wf_fail(ballot->status, "rank %d: %s", rank, ballot->message);
    }
    return WEFT_OK;
}

static weft_status vote(weft_team *team, const char *step, weft_status status, const void *payload,
                        size_t bytes)
{
    /* After a broken round, a slow rank may still be reading the ballots before it. */
    WF_TRY(wf_check_broken(team));
    team->round++;
    wf_ballot *ballot = ballot_of(team, team->rank);
    ballot->status = status;
    /* What follows the last byte that is not zero stays off the wires. */
    memset(ballot->message, 0, sizeof ballot->message);
    snprintf(ballot->step, sizeof ballot->step, "%s", step);
    if (status != WEFT_OK)
        snprintf(ballot->message, sizeof ballot->message, "%s", weft_last_error());
    else if (bytes)
        memcpy(ballot->payload, payload, bytes);
    wf_show_order(team);
    ballot->round = team->round;
    wf_tell_ballot(team->home, team->rank, team->round);
    WF_TRY(await_verdict(team));
    wf_show_order(team);
    return count(team);
}

weft_status wf_vote(weft_team *team, const char *step, weft_status status, const void *payload,
                    size_t bytes)
{
    status = vote(team, step, status, payload, bytes);
    if (status == WEFT_PEER_LOST)
        team->heard_of_loss = true;
    return status;
}

void wf_end_collective(weft_team *team, weft_status status)
{
    if (status == WEFT_OK && team->pause)
        team->pause(team);
    pthread_mutex_unlock(&team->calling);
}

static weft_status all_gather(weft_team *team, const char *mine, char *all, size_t bytes)
{
    weft_status status = WEFT_OK;
    if (bytes && (!mine || !all))
        status = wf_fail(WEFT_INVALID, "a buffer is null");
    if (bytes > SIZE_MAX / (size_t)team->size)
        status =
            wf_fail(WEFT_INVALID, "%zu bytes from each of %d ranks overflow", bytes, team->size);
    WF_TRY(wf_vote(team, "team_all_gather", status, &bytes, sizeof bytes));
    WF_TRY(status);
    const size_t *first = wf_payload(team, 0);
    for (int rank = 1; rank < team->size; rank++) {
        const size_t *theirs = wf_payload(team, rank);
        if (*theirs != *first)
            return wf_fail(WEFT_MISMATCH,
                           "rank %d gave %zu bytes, rank 0 gave %zu; all ranks must "
                           "pass the same size",
                           rank, *theirs, *first);
    }
    for (size_t done = 0; done < bytes; done += WF_BALLOT_BYTES) {
        size_t step = bytes - done < WF_BALLOT_BYTES ? bytes - done : WF_BALLOT_BYTES;
        WF_TRY(wf_vote(team, "team_all_gather", WEFT_OK, mine + done, step));
        for (int rank = 0; rank < team->size; rank++)
            memcpy(all + (size_t)rank * bytes + done, wf_payload(team, rank), step);
    }
    return WEFT_OK;
}

weft_status weft_team_all_gather(weft_team *team, const void *mine, void *all, size_t bytes)
{
    weft_status status = wf_need(team, "the team");
    if (status == WEFT_OK) {
        pthread_mutex_lock(&team->calling);
        status = all_gather(team, mine, all, bytes);
        wf_end_collective(team, status);
    }
    return wf_finish("team_all_gather", status);
}

weft_status weft_team_meet(weft_team *team)
{
    weft_status status = wf_need(team, "the team");
    if (status == WEFT_OK) {
        pthread_mutex_lock(&team->calling);
        status = wf_vote(team, "team_meet", WEFT_OK, NULL, 0);
        wf_end_collective(team, status);
    }
    return wf_finish("team_meet", status);
}
