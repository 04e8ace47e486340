/* What becomes of a set when its team changes, or loses a rank. */
#include "mixture.h"
#include "properties.h"
#include "trial.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

void a_late_rank_times_out(seat *s)
{
    open_random_set(s);
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 100);
    t.by = random_caller(s);
    if (s->rank > 0) {
        uint64_t dice = s->dice;
        stage(s, &t);
        t.call.requests->flags |= weft_within(0.05);
        expect_failure(s, &t, WEFT_TIMEOUT);
        expect_broken(s, WEFT_TIMEOUT);
        s->dice = dice;
    }
    open_random_set(s);
    run_random_trials(s, 4);
}

static void suspend_and_resume(seat *s, const mixture *m, weft_contents contents)
{
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 100);
    crew dispatch = crew_for(s, m, DISPATCH_SEND);
    stage(s, &t);
    CHECK_OK(weft_team_meet(s->team));
    CHECK_OK(weft_team_suspend(s->team, contents));
    /* Only GPU memory is given back. */
    if (s->how->gpu) {
        expect_failure(s, &t, WEFT_INVALID);
        CHECK_FAILS(call(s, &dispatch), WEFT_INVALID, "suspended");
    }
    take_back(&s->memory);
    CHECK_OK(weft_team_resume(s->team));
}

void sets_outlast_a_suspension(seat *s)
{
    mixture m = plain_mixture(s);
    open_random_set(s);
    CHECK_OK(weft_experts_create(s->team, &m.options, &s->experts));
    for (int round = 0; round < 3; round++, m.seed++) {
        if (round > 0)
            suspend_and_resume(s, &m, round == 1 ? WEFT_KEEP : WEFT_DISCARD);
        run_random_trials(s, 7);
        run_mixture(s, &m);
    }
}

/* Leaving the team frees its set. */
void two_teams_are_independent(seat *s)
{
    open_random_set(s);
    for (int members = s->size; members >= s->size - 1; members--) {
        seat other = *s;
        weft_team *team;
        CHECK_OK(weft_team_meet(s->team));
        CHECK_OK(weft_team_split(s->team, s->rank < members ? 0 : -1, -s->rank, &team));
        if (team) {
            move_to(&other, team);
            open_random_set(&other);
        }
        for (int round = 0; round < 8; round++) {
            run_random_trials(s, 2);
            if (team)
                run_random_trials(&other, 2);
        }
        if (team)
            check_digests(&other);
        CHECK_OK(weft_team_meet(s->team));
        weft_team_leave(team);
        CHECK_OK(weft_team_meet(s->team));
    }
    run_random_trials(s, 4);
}

static int survivors(const seat *s)
{
    return s->size - s->how->threads;
}

static void *die_soon(void *microseconds)
{
    test_sleep(1e-6 * (double)(uintptr_t)microseconds);
    /* The thread sanitizer would put off an _exit, and report the threads that it cuts short. */
    syscall(SYS_exit_group, 0);
    return NULL;
}

static void doom_the_last_process(seat *s, uintptr_t microseconds)
{
    pthread_t thread;
    line_up(s->size);
    if (s->rank == s->size - 1)
        CHECK(pthread_create(&thread, NULL, die_soon, (void *)microseconds) == 0);
}

static void go_on_without_it(seat *s)
{
    weft_report report = {0};
    weft_team *next;
    CHECK_EQ(weft_team_status(s->team, &report), WEFT_PEER_LOST);
    if (report.peer < survivors(s))
        test_fail(__FILE__, __LINE__, "it blames rank %d: %s", report.peer, weft_last_error());
    trial t = plain_trial(s, WEFT_ALL_REDUCE, WEFT_U32, 100);
    if (s->set) {
        expect_broken(s, WEFT_PEER_LOST);
        stage(s, &t);
    }
    /* A shrink aborts the team, which would hide the loss from a slower rank. */
    line_up(survivors(s));
    CHECK_OK(weft_team_shrink(s->team, &(weft_shrink_options){.without_quorum = 1}, &next, NULL));
    if (s->set)
        expect_failure(s, &t, WEFT_INVALID);
    weft_team_leave(move_to(s, next));
    s->dice = s->digest = 0;
    open_random_set(s);
    run_random_trials(s, 12);
}

void a_rank_dies_between_calls(seat *s)
{
    open_random_set(s);
    run_random_trials(s, 4);
    doom_the_last_process(s, 20000);
    while (s->rank >= survivors(s))
        pause();
    trial t = random_trial(s);
    stage(s, &t);
    upload(&s->memory);
    check_status(s, t.text, call(s, &t.call), WEFT_PEER_LOST);
    take_back(&s->memory);
    go_on_without_it(s);
}

/* The ranks do little else than this one call, in many rounds. */
void a_rank_dies_in_a_call(seat *s)
{
    weft_status status = WEFT_OK;
    open_set(s, (weft_collectives_options){.strands = 2, .chunk_bytes = 512});
    trial t = random_trial(s);
    t.hidden = 500;
    t.count = t.kind == WEFT_ALL_REDUCE_NORM ? 20 : 5000;
    t.layout = 0;
    stage(s, &t);
    upload(&s->memory);
    doom_the_last_process(s, 1000 + roll(&s->dice, 10000));
    for (double start = test_now(); (status = call(s, &t.call)) == WEFT_OK;)
        CHECK(test_now() - start < 2 * PROMPTLY);
    check_status(s, t.text, status, WEFT_PEER_LOST);
    take_back(&s->memory);
    go_on_without_it(s);
}

void a_rank_dies_among_experts(seat *s)
{
    weft_status status = WEFT_OK;
    mixture m = plain_mixture(s);
    m.by = random_caller(s);
    open_experts(s, m.options);
    stage_mixture(s, &m);
    upload(&s->memory);
    doom_the_last_process(s, 1000 + roll(&s->dice, 10000));
    double start = test_now();
    for (uint32_t i = 0; status == WEFT_OK; i++) {
        status = take_step(s, &m, DISPATCH_SEND + i % 4);
        CHECK(test_now() - start < 2 * PROMPTLY);
    }
    check_status(s, m.text, status, WEFT_PEER_LOST);
    take_back(&s->memory);
    go_on_without_it(s);
}
