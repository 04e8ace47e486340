/* An abort ends every kind of wait, with its reason. */
#include "bed.h"
#include "team/team.h"

#include <pthread.h>
#include <signal.h>
#include <weft/kernel.h>

#define REASON "rank 1 aborted the team: enough"

enum {
    SIGNAL,
    ANYBODY,
    COUNTER,
    WORD,
    PACKET,
    SYNC,
    BARRIER,
    COLLECTIVE,
    RECLAIM,
    /* These wait only by proxy. */
    FETCH,
    QUIET,
    ROOM,
    KINDS
};

typedef struct waiter {
    pthread_t thread;
    const seat *s;
    weft_ref word;
    uint64_t freed;
    int kind;
} waiter;

/* Each depends on rank 0, which is stopped. */
static weft_status wait_in_its_way(const waiter *w)
{
    const weft_when now = weft_now();
    const weft_channel ch = w->s->ch;
    weft_status status = WEFT_OK;
    uint64_t value;
    switch (w->kind) {
    case SIGNAL:
    case ANYBODY:
        return wait_for(w->s, w->kind == SIGNAL ? 0 : WEFT_ANY, 1, 0);
    case COUNTER:
        return weft_host_wait_counter(now, ch, 0, WEFT_EQ, 1, NULL, 0);
    case WORD:
        return weft_host_wait_word(now, ch, 0, w->word, WEFT_EQ, 1, NULL, 0);
    case PACKET:
        return weft_host_packet_wait(now, ch, 0, &value, w->word, 4, 1, 0);
    case SYNC:
        return weft_host_sync(now, ch, 0, 0);
    case BARRIER:
        return weft_host_barrier(now, ch, 1, 0);
    case COLLECTIVE:
        return weft_team_meet(w->s->team);
    case RECLAIM:
        return weft_team_reclaim(w->s->team, w->freed, 0);
    case FETCH:
        return weft_host_get_value(now, ch, 0, w->word, 8, &value, 0);
    default:
        while (status == WEFT_OK &&
               (status = weft_host_get(now, ch, 0, w->word, w->word, 8, 0)) == WEFT_OK)
            status = w->kind == QUIET ? weft_host_quiet(now, ch, 0) : WEFT_OK;
        return status;
    }
}

static void *be_aborted(void *w)
{
    CHECK_FAILS(wait_in_its_way(w), WEFT_ABORTED, REASON);
    return NULL;
}

static void *abort_team(void *team)
{
    CHECK_OK(weft_team_abort(team, "enough"));
    CHECK_OK(weft_team_abort(team, "the first reason stays"));
    return NULL;
}

/* Rank 0 is the chair, and cannot pass anything on. */
static void abort_everything(seat *s)
{
    pid_t pids[MOST_PIDS];
    waiter waiters[KINDS];
    box b = make_box(s, 64, 0, false), spare = make_box(s, 8, 0, false);
    uint64_t freed = id_of(spare.window);
    int kinds = weft_window_pointer(b.window, 0) ? FETCH : KINDS;
    gather_pids(s, pids);
    if (s->rank == 1) {
        stop_process(pids[0]);
        announce(1);
        await_waits(s, 2, 4);
        test_sleep(0.1);
        CHECK(pthread_create(&waiters->thread, NULL, abort_team, s->team) == 0);
        pthread_join(waiters->thread, NULL);
    }
    await_step(s->rank ? 1 : 2);
    double start = test_now();
    weft_window_free(spare.window);
    for (int i = 0; s->rank == 2 && i < kinds; i++) {
        waiters[i] = (waiter){.s = s, .word = weft_at(b.view, 0), .freed = freed, .kind = i};
        CHECK(pthread_create(&waiters[i].thread, NULL, be_aborted, &waiters[i]) == 0);
    }
    for (int i = 0; s->rank == 2 && i < kinds; i++)
        pthread_join(waiters[i].thread, NULL);
    CHECK_FAILS(wait_for(s, WEFT_ANY, 1, 0), WEFT_ABORTED, REASON);
    CHECK_FAILS(weft_team_clear(s->team), WEFT_ABORTED, REASON);
    leave(s);
    CHECK(test_now() - start < PATIENT / 2);
    if (s->rank == 2) {
        CHECK(kill(pids[0], SIGCONT) == 0);
        announce(2);
    }
}

static void an_abort_ends_every_wait_though_rank_0_is_stopped(void)
{
    run_on_all_routes((layout){.processes = 3, .queue_depth = 4}, abort_everything);
}

/* By proxy, rank 0 stays in weft_team_leave for as long as rank 1 has its channels. */
static void abort_a_leaver(seat *s)
{
    if (s->rank == 0) {
        double start = test_now();
        leave(s);
        CHECK(test_now() - start < PATIENT / 2);
        announce(1);
        return;
    }
    await_health(s, 0, WEFT_LEFT);
    abort_team(s->team);
    await_step(1);
    leave(s);
}

static void an_abort_ends_the_wait_of_a_rank_that_leaves(void)
{
    run_on_all_routes((layout){.processes = 2}, abort_a_leaver);
}

/* The reason must not be overtaken by the exits that follow from it. */
static void abort_and_exit(seat *s)
{
    if (s->rank == 1) {
        await_waits(s, 0, 1);
        await_waits(s, 2, 1);
        abort_team(s->team);
        vanish();
    }
    CHECK_FAILS(wait_for(s, s->rank ? 1 : 2, 1, 0), WEFT_ABORTED, REASON);
    leave(s);
}

static void the_reason_comes_before_the_loss(void)
{
    run_on_all_routes((layout){.processes = 3}, abort_and_exit);
}

static void be_held_up(int number)
{
    (void)number;
    announce(1);
    test_sleep(0.2);
}

static void *abort_once(void *team)
{
    weft_team_abort(team, "enough");
    return NULL;
}

/* A watchdog loses its core within the call, just as the rank learns of the abort. It stays there
 * until then, since another abort seems to be under way. */
static void leave_under_a_watchdog(seat *s)
{
    pthread_t watchdog;
    wf_board *board = s->team->home->board;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = be_held_up}, NULL) == 0);
    board->aborter = 1;
    CHECK(pthread_create(&watchdog, NULL, abort_once, s->team) == 0);
    for (double start = test_now(); !s->team->aborters; test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT / 2);
    pthread_kill(watchdog, SIGUSR1);
    await_step(1);
    board->aborted = 1;
    leave(s);
    pthread_join(watchdog, NULL);
}

static void a_rank_may_leave_before_the_abort_has_returned(void)
{
    run((layout){.offline = true}, leave_under_a_watchdog);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(an_abort_ends_every_wait_though_rank_0_is_stopped),
                                      CASE(an_abort_ends_the_wait_of_a_rank_that_leaves),
                                      CASE(the_reason_comes_before_the_loss),
                                      CASE(a_rank_may_leave_before_the_abort_has_returned)};
    return failures_main(argc, argv, cases, COUNT(cases));
}
