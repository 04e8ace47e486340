/* A timeout says what every rank was waiting for. */
#include "bed.h"
#include "team/team.h"

#include <string.h>
#include <weft/kernel.h>

#define ROOM 4096

/* Describes the team until that has a part. Returns the description. */
static const char *await_description(const seat *s, const char *part)
{
    static _Thread_local char all[ROOM];
    for (double start = test_now(); test_now() - start < PATIENT / 2; test_sleep(2e-3)) {
        CHECK_OK(weft_team_describe(s->team, all, sizeof all));
        if (strstr(all, part))
            break;
    }
    CHECK_HAS(all, part);
    return all;
}

/* Across hosts, a busy machine may miss the time for an answer. */
static const char *explain_timeout(const seat *s)
{
    for (int tries = 0; tries < 5; tries++) {
        CHECK_EQ(weft_team_status(s->team, NULL), WEFT_TIMEOUT);
        if (!strstr(weft_last_error(), "does not answer"))
            break;
    }
    return weft_last_error();
}

/* Ranks 0, 2 and 3 wait in a ring. Rank 1 is in no wait, and rank 4 is dead. */
static void wait_in_a_ring(seat *s)
{
    const weft_group g = weft_thread();
    weft_report report = {0};
    line_up(s->me);
    if (s->rank == 4)
        vanish();
    if (s->rank >= 2)
        CHECK_EQ(weft_wait(g, s->ch, (s->rank + 1) % 4, (uint32_t)s->rank, WEFT_GE, 7, NULL),
                 WEFT_ABORTED);
    if (s->rank == 0) {
        await_waits(s, 2, 1);
        await_waits(s, 3, 1);
        await_health(s, 4, WEFT_DEAD);
        CHECK_OK(weft_team_waiting(s->team, 3, 0, &report));
        CHECK(report.peer == 0 && report.slot == 3 && report.wanted == 7 && !report.status);
        CHECK_HAS(report.site, "timeouts.c:");
        CHECK_FAILS(weft_team_waiting(s->team, 3, 1, &report), WEFT_AGAIN, "rank 3 shows 1 waits");
        CHECK(!strstr(await_description(s, "rank 0 is in no wait"), "cycle"));
        CHECK_EQ(weft_wait(g, s->ch, 2, 5, WEFT_GE, 9, NULL, weft_within(0.001)), WEFT_TIMEOUT);
        const char *said = explain_timeout(s);
        CHECK_HAS(said, "wait on rank 0, at ");
        CHECK_HAS(said,
                  "timeout while waiting for rank 2 (channel 0, signal 5): wanted 9, saw 0\n");
        CHECK_HAS(said, "\nrank 1 is in no wait\n");
        CHECK_HAS(said,
                  "\nrank 2 waits for rank 3 (channel 0, signal 2): wanted 7, saw 0, in wait");
        CHECK_HAS(said,
                  "\nrank 3 waits for rank 0 (channel 0, signal 3): wanted 7, saw 0, in wait");
        CHECK_HAS(said, "\nrank 4 has died\nthe waits form a cycle: rank 0 -> 2 -> 3 -> 0");
        CHECK_OK(weft_team_abort(s->team, "seen"));
        announce(1);
    }
    await_step(1);
    leave(s);
}

static void a_cycle_is_named_with_every_rank_s_wait(void)
{
    run_on_all_routes((layout){.processes = 5}, wait_in_a_ring);
}

/* Rank 0 goes to a collective call, and rank 1 waits for its signal. */
static void wait_for_one_that_meets(seat *s)
{
    if (s->rank == 0) {
        await_waits(s, 1, 1);
        s->team->timeout = (uint64_t)(BRIEF * 1e9);
        CHECK_FAILS(weft_team_meet(s->team), WEFT_TIMEOUT, "rank 1 did not make a collective call");
        CHECK_HAS(weft_last_error(), "\nrank 0 is in the collective call team_meet\nrank 1 ");
        await_description(s, "rank 1 waits for rank 0 (channel 0, signal 0): wanted 1, saw 0");
        await_description(s, "the waits form a cycle: rank 0 -> 1 -> 0");
        notify(s, 1, 0);
    } else {
        CHECK_OK(wait_for(s, 0, 1, 0));
        await_description(s, "rank 0 is in the collective call team_meet");
    }
    line_up(s->me);
    leave(s);
}

static void a_collective_call_is_part_of_a_cycle(void)
{
    run_on_all_routes((layout){.processes = 2}, wait_for_one_that_meets);
}

/* Rank 1 gives up first, and is gone when rank 0 asks. */
static void time_out_in_turn(seat *s)
{
    CHECK_EQ(wait_for(s, !s->rank, 1, weft_within(0.001)), WEFT_TIMEOUT);
    line_up(s->me);
    if (s->rank == 0) {
        weft_channels_free(s->channels);
        await_step(1);
        await_health(s, 1, WEFT_LEFT);
        const char *said = explain_timeout(s);
        CHECK_HAS(said, "\nrank 1 has timed out waiting for rank 0 (channel 0, signal 0)");
        CHECK_HAS(said, "; and has left\nthe waits form a cycle: rank 0 -> 1 -> 0");
    }
    leave(s);
    announce(1);
}

static void a_rank_that_timed_out_and_left_is_remembered(void)
{
    run_on_all_routes((layout){.processes = 2}, time_out_in_turn);
}

/* Each waits for the next. The last closes the ring only once rank 0 has seen the chain. */
static void wait_in_a_long_chain(seat *s)
{
    if (s->rank == s->size - 1)
        await_step(1);
    if (s->rank > 0) {
        CHECK_EQ(wait_for(s, s->next, 1, 0), WEFT_ABORTED);
        leave(s);
        return;
    }
    CHECK_EQ(wait_for(s, 1, 1, weft_within(0.001)), WEFT_TIMEOUT);
    for (int rank = 1; rank < s->size - 1; rank++)
        await_waits(s, rank, 1);
    /* A call with no deadline of its own has the time to say it all. */
    CHECK_FAILS(wait_for(s, 1, 1, 0), WEFT_TIMEOUT,
                "\nrank 39 is in no wait\nof the other ranks, 24 wait, 0 are in a collective call");
    CHECK(!strstr(weft_last_error(), "cycle"));
    announce(1);
    await_description(s,
                      "cycle: rank 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> 8 -> 9 -> 10 -> 11 -> "
                      "28 more -> 0");
    char little[200];
    for (size_t room = 1; room < sizeof little; room++) {
        memset(little, 'x', sizeof little);
        CHECK_OK(weft_team_describe(s->team, little, room));
        CHECK(strlen(little) < room && little[room] == 'x');
    }
    CHECK_HAS(little, "28 more -> 0");
    CHECK_FAILS(weft_team_describe(s->team, little, 0), WEFT_INVALID, "no room");
    CHECK_FAILS(weft_team_describe(NULL, little, 1), WEFT_INVALID, "the team is null");
    CHECK_OK(weft_team_abort(s->team, "seen"));
    leave(s);
}

static void a_large_team_gets_the_cause_and_a_tally(void)
{
    run((layout){.threads = 40, .offline = true}, wait_in_a_long_chain);
}

static uint64_t ended_waits(const wf_state *state)
{
    uint64_t count = 0;
    for (int i = 0; i < WF_WAIT_RECORDS; i++)
        count += wf_acquire((uint64_t)&state->waits[0][i].version) / WF_RECORD_STEP;
    return count;
}

/* Rank 1 reads the records themselves, since a description is too slow to fall between them. */
static void time_out_under_watch(seat *s)
{
    const wf_state *state = wf_state_of(s->team->home, 0);
    for (int round = 0; round < 20; round++) {
        const uint64_t before = ended_waits(state);
        CHECK_OK(weft_team_meet(s->team));
        if (s->rank == 0)
            CHECK_EQ(wait_for(s, 1, 1, weft_within(0.03)), WEFT_TIMEOUT);
        for (bool failed = false; !failed;) {
            const bool ended = ended_waits(state) > before;
            failed =
                wf_acquire((uint64_t)&state->failure->version) % WF_RECORD_STEP == WF_RECORD_SHOWN;
            CHECK(failed || !ended);
        }
        CHECK_OK(weft_team_meet(s->team));
        CHECK_OK(weft_team_clear(s->team));
        CHECK_OK(weft_team_meet(s->team));
    }
}

static void a_wait_is_shown_until_its_failure_is(void)
{
    run((layout){.threads = 2, .offline = true}, time_out_under_watch);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(a_cycle_is_named_with_every_rank_s_wait), CASE(a_collective_call_is_part_of_a_cycle),
        CASE(a_rank_that_timed_out_and_left_is_remembered),
        CASE(a_large_team_gets_the_cause_and_a_tally), CASE(a_wait_is_shown_until_its_failure_is)};
    return failures_main(argc, argv, cases, COUNT(cases));
}
