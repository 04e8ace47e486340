/* Telling a deadlock from a long wait, and explaining it. */
#include "check/inside.h"

#include "base/text.h"
#include "team/verdict.h"

#include <stdio.h>

#define SECOND_LOOK (100 * WF_MILLISECOND)
#define MOST_LINES 12

static bool all_wait(const wf_checker *checker)
{
    for (int rank = 0; rank < checker->size; rank++) {
        if (!wf_player_of(checker, rank)->waiters && !wf_is_voting(checker, rank) &&
            !wf_is_out(checker, rank) && !wf_player_of(checker, rank)->elsewhere)
            return false;
        WF_EACH_WAITER(waiter, checker, rank)
            if (waiter->own_limit || waiter->tries)
                return false;
    }
    return true;
}

/* Each rank's clerk looks at its own process, twice, with nothing happening in between. */
static bool all_are_stuck(wf_checker *checker)
{
    uint64_t now = wf_clock(), events = checker->ledger->events;
    if (checker->stuck_in != events || now - checker->stuck_since >= SECOND_LOOK) {
        bool stuck = wf_process_is_stuck(checker);
        if (stuck && checker->was_stuck && checker->stuck_in == events)
            wf_player_of(checker, checker->rank)->stuck_in = events;
        checker->was_stuck = stuck;
        checker->stuck_in = events;
        checker->stuck_since = now;
    }
    for (int rank = 0; rank < checker->size; rank++)
        if (wf_player_of(checker, rank)->stuck_in != events && !wf_is_out(checker, rank))
            return false;
    return true;
}

static void describe_waiter(const wf_checker *checker, const wf_waiter *waiter, char *text,
                            size_t room)
{
    char from[24] = "any rank";
    if (waiter->peer != WEFT_ANY)
        snprintf(from, sizeof from, "rank %d", waiter->peer);
    wf_text what = wf_name_bytes(waiter->at, waiter->kind == WF_FOR_CHANGE ? waiter->bytes : 8);
    if (waiter->any.count > 1)
        snprintf(what.bytes, sizeof what.bytes, "signals %u to %u of channel %u", waiter->any.first,
                 waiter->any.first + waiter->any.count - 1, waiter->deed.channel);
    else if (!waiter->at.id)
        snprintf(what.bytes, sizeof what.bytes, "%s %u of channel %u",
                 waiter->kind == WF_FOR_MEETING            ? "index"
                 : waiter->deed.op == WEFT_OP_WAIT_COUNTER ? "counter"
                                                           : "signal",
                 waiter->slot, waiter->deed.channel);
    wf_append(
        text, room, "\n  %s waits for %s, on %s: wanted %llu, saw %llu",
        wf_name_deed(checker, &waiter->deed).bytes, from, what.bytes,
        (unsigned long long)waiter->wanted,
        (unsigned long long)(waiter->kind == WF_FOR_PACKETS ? waiter->seen >> 32 : waiter->seen));
}

/* The rank that this one's latest wait names, or WEFT_ANY. */
static int awaited_by(const wf_checker *checker, int rank)
{
    const wf_waiter *waiter =
        rank < 0 ? NULL : wf_at(checker, wf_player_of(checker, rank)->waiters);
    return waiter && !waiter->own_limit && waiter->kind > WF_FOR_OTHERS ? waiter->peer : WEFT_ANY;
}

/* A rank whose wait comes back to it through others', or -1. */
static int find_cycle(const wf_checker *checker)
{
    for (int first = 0; first < checker->size; first++) {
        int rank = awaited_by(checker, first), length = 1;
        for (; rank >= 0 && rank != first && length < checker->size; length++)
            rank = awaited_by(checker, rank);
        if (rank == first && length > 1)
            return first;
    }
    return -1;
}

static void describe_cycle(const wf_checker *checker, char *text, size_t room)
{
    int first = find_cycle(checker), rank = first;
    if (first < 0)
        return;
    wf_append(text, room, "\n  the waits form a cycle: rank %d", rank);
    do {
        rank = awaited_by(checker, rank);
        wf_append(text, room, " -> %d", rank);
    } while (rank != first);
}

static const char *fix_for(wf_finding kind)
{
    return kind == WF_DEADLOCK
               ? "send before waiting, and match each wait with what its sender sends"
               : "every rank must make each sync, barrier and collective call, in the same order, "
                 "and with the same channel and index";
}

void wf_suspect_leaver(wf_checker *checker, const wf_waiter *waiter)
{
    if (wf_has_failed(checker) || waiter->peer < 0 ||
        !wf_seat_of(checker->home, waiter->peer)->left)
        return;
    wf_finding kind = waiter->kind == WF_FOR_MEETING ? WF_RANKS_DISAGREE : WF_DEADLOCK;
    char own[sizeof checker->desertion], *text = kind == WF_DEADLOCK ? own : checker->desertion;
    snprintf(text, sizeof own, "rank %d has left the team, but", waiter->peer);
    describe_waiter(checker, waiter, text, sizeof own);
    wf_suspect(checker, kind, fix_for(kind), text);
}

void wf_report_desertion(wf_checker *checker)
{
    const wf_home *home = checker->home;
    uint64_t verdict = home->board->verdict;
    const wf_ballot *ballot = wf_ballot_of(home, checker->rank, wf_verdict_round(verdict));
    int culprit = (int)(verdict & 0xffffff);
    if (wf_verdict_status(verdict) == WEFT_PEER_LOST &&
        ballot->round == wf_verdict_round(verdict) && wf_seat_of(home, culprit)->left)
        snprintf(checker->desertion, sizeof checker->desertion,
                 "rank %d has left the team, but rank %d called weft_%.32s", culprit, checker->rank,
                 ballot->step);
    if (checker->desertion[0] && !home->board->aborted && !checker->ledger->deserted) {
        checker->ledger->deserted = true;
        wf_report(checker, WF_RANKS_DISAGREE, fix_for(WF_RANKS_DISAGREE), "%s", checker->desertion);
    }
}

static void report(wf_checker *checker)
{
    char text[WF_FINDING_BYTES] = "";
    int lines = 0;
    bool only_meetings = true;
    const wf_deed *deed = NULL;
    for (int rank = 0; rank < checker->size; rank++) {
        const wf_ballot *ballot =
            wf_ballot_of(checker->home, rank, wf_verdict_round(checker->home->board->verdict) + 1);
        WF_EACH_WAITER(waiter, checker, rank) {
            only_meetings &= waiter->kind == WF_FOR_MEETING;
            deed = &waiter->deed;
            if (lines++ < MOST_LINES)
                describe_waiter(checker, waiter, text, sizeof text);
        }
        if (wf_player_of(checker, rank)->waiters || lines++ >= MOST_LINES)
            continue;
        bool votes = wf_is_voting(checker, rank);
        const char *state = votes                                    ? "is in weft_"
                            : wf_is_out(checker, rank)               ? "has left"
                            : wf_player_of(checker, rank)->elsewhere ? "waits in another team"
                                                                     : "is in no wait";
        wf_append(text, sizeof text, "\n  rank %d %s%.32s", rank, state, votes ? ballot->step : "");
    }
    if (lines > MOST_LINES)
        wf_append(text, sizeof text, "\n  and %d more", lines - MOST_LINES);
    describe_cycle(checker, text, sizeof text);
    wf_finding kind = only_meetings ? WF_RANKS_DISAGREE : WF_DEADLOCK;
    if (!deed || !wf_is_new_finding(checker, kind, deed, NULL))
        return;
    wf_report(checker, kind, fix_for(kind), "nothing is in flight that could end these waits:%s",
              text);
    weft_team_abort(checker->team, "the checker found a deadlock");
}

void wf_look_for_deadlock(wf_checker *checker, bool overdue)
{
    if (!wf_has_failed(checker) && (overdue ? all_wait(checker) || find_cycle(checker) >= 0
                                            : all_wait(checker) && all_are_stuck(checker)))
        report(checker);
}
