/* Ranks that are stopped are lost by a deadline, and ranks that are only slow never are. */
#include "bed.h"
#include "team/team.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SILENCE 1.5

static void check_all_alive(const seat *s)
{
    for (int rank = 0; rank < s->size; rank++)
        if (rank != s->rank)
            CHECK_EQ(health_of(s, rank), WEFT_ALIVE);
}

/* Rank 0, the chair, is stopped; rank 2 is away from the library for longer. */
static void lose_the_stopped(seat *s)
{
    pid_t pids[MOST_PIDS];
    box b = make_box(s, room_for(PAIR_BYTES), kind(s, 0), false), spare = make_box(s, 8, 0, false);
    uint64_t id = id_of(spare.window);
    gather_pids(s, pids);
    if (s->rank == 0) {
        await_step(1);
        test_sleep(0.1);
        check_all_alive(s);
        CHECK_FAILS(weft_team_meet(s->team), WEFT_PEER_LOST, "given up on rank 0, this one");
        announce(2);
        leave(s);
        return;
    }
    weft_window_free(spare.window);
    if (s->rank == 1) {
        stop_process(pids[0]);
        double start = test_now();
        CHECK_FAILS(wait_for(s, 0, 1, 0), WEFT_PEER_LOST, "rank 0 has fallen silent");
        CHECK(test_now() - start > SILENCE / 4 && test_now() - start < 5 * SILENCE);
    } else {
        test_sleep(SILENCE * 1.25);
    }
    await_health(s, 0, WEFT_SILENT);
    CHECK_EQ(health_of(s, 3 - s->rank), WEFT_ALIVE);
    CHECK_FAILS(weft_team_meet(s->team), WEFT_PEER_LOST, "rank 0 has fallen silent");
    CHECK_FAILS(weft_team_reclaim(s->team, id, 0), WEFT_PEER_LOST, "rank 0 still holds");
    go_on_as_a_pair(s, b, 1, 2);
    if (s->rank == 1) {
        CHECK(kill(pids[0], SIGCONT) == 0);
        announce(1);
    }
    await_step(2);
    CHECK_EQ(wait_for(s, 0, 1, 0), WEFT_PEER_LOST);
    leave(s);
}

static void a_stopped_rank_is_lost_and_a_slow_one_is_not(void)
{
    setenv("WEFT_SILENCE", text("%g", SILENCE), 1);
    run_on_all_routes((layout){.processes = 3}, lose_the_stopped);
}

/* As Ctrl-Z and `fg` would, for longer than the silence and than the deadlines. */
static void pause_all(const seat *s, const pid_t *pids)
{
    pid_t shell = fork();
    if (shell == 0) {
        for (int rank = 0; rank < s->size; rank++)
            kill(pids[rank], SIGSTOP);
        test_sleep(2.1);
        for (int rank = s->size; rank-- > 0; test_sleep(0.02))
            kill(pids[rank], SIGCONT);
        _exit(0);
    }
    CHECK(shell > 0 && waitpid(shell, NULL, 0) == shell);
}

static void sleep_through(seat *s)
{
    pid_t pids[MOST_PIDS];
    gather_pids(s, pids);
    if (s->rank == 0) {
        await_waits(s, 1, 1);
        pause_all(s, pids);
        notify(s, 1, 0);
    } else if (s->rank == 1) {
        CHECK_OK(wait_for(s, 0, 1, weft_within(2)));
    } else {
        s->team->timeout = 2 * WF_SECOND;
    }
    CHECK_OK(weft_team_meet(s->team));
    s->team->timeout = (uint64_t)PATIENT * WF_SECOND;
    test_sleep(0.2);
    check_all_alive(s);
    CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
}

static void a_job_that_was_stopped_as_a_whole_goes_on(void)
{
    setenv("WEFT_SILENCE", text("%g", SILENCE), 1);
    run_on_all_routes((layout){.processes = 3}, sleep_through);
}

RANKS(a_debugger_has_all_the_time_that_it_needs, 2, 1)
{
    weft_team_options options = on_cpu(BRIEF);
    weft_team *team;
    weft_channels *channels;
    seat s = {.me = me, .rank = me->rank};
    pid_t pids[MOST_PIDS];
    options.silence = 0.5;
    setenv("WEFT_SILENCE", "off", 1);
    CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    CHECK_OK(weft_channels_create(team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &s.ch));
    s.team = team;
    gather_pids(&s, pids);
    if (me->rank == 0) {
        stop_process(pids[1]);
        test_sleep(0.7);
        CHECK(kill(pids[1], SIGCONT) == 0);
        check_all_alive(&(seat){.team = team, .size = 2});
        notify(&s, 1, 0);
    } else {
        CHECK_OK(wait_for(&s, 0, 1, 0));
    }
    CHECK_OK(weft_team_meet(team));
    weft_team_leave(team);
}

RANKS(the_silence_is_checked_agreed_and_inherited, 2, 1)
{
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team, *part;
    setenv("WEFT_SILENCE", "soon", 1);
    CHECK_FAILS(weft_team_join(&options, &team), WEFT_INVALID, "WEFT_SILENCE=soon");
    setenv("WEFT_SILENCE", "0.1", 1);
    CHECK_FAILS(weft_team_join(&options, &team), WEFT_INVALID, "WEFT_SILENCE is under 0.5");
    options.silence = -1;
    CHECK_FAILS(weft_team_join(&options, &team), WEFT_INVALID, "the option `silence` is -1");
    options.silence = 7 + me->rank;
    CHECK_OK(weft_team_join_id(&me->id, me->rank, me->size, &options, &team));
    CHECK_OK(weft_team_split(team, me->rank, 0, &part));
    CHECK(team->home->silence / WF_SECOND == 8 && part->home->silence / WF_SECOND == 8);
    weft_team_leave(part);
    weft_team_leave(team);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(a_stopped_rank_is_lost_and_a_slow_one_is_not),
                                      CASE(a_job_that_was_stopped_as_a_whole_goes_on),
                                      CASE(a_debugger_has_all_the_time_that_it_needs),
                                      CASE(the_silence_is_checked_agreed_and_inherited)};
    return failures_main(argc, argv, cases, COUNT(cases));
}
