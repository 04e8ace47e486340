/* Traces of jobs that end well. */
#include "cases.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WAITERS 4
#define FLOOD 40000U
#define TEAMS 140

static void pass_and_leave(const test_rank *me)
{
    traced my = trace_equip(test_join(me, WEFT_GPU_NONE, 0));
    CHECK_OK(pass_rounds(weft_thread(), my.ch, my.view));
    weft_team_leave(my.team);
}

void arrows_join_signals_to_their_waits(void)
{
    trace_begin();
    test_ranks(2, 2, pass_and_leave, NULL);
    trace_check("direct");
}

void arrows_hold_on_the_proxy_route(void)
{
    test_need_network();
    trace_begin();
    setenv("WEFT_ROUTE", "proxy", 1);
    test_ranks(2, 1, pass_and_leave, NULL);
    trace_check("proxy");
}

void the_checkers_calls_are_traced(void)
{
    trace_begin();
    setenv("WEFT_CHECK", "1", 1);
    test_ranks(2, 1, pass_and_leave, NULL);
    trace_check("checked");
}

static void *wait_for_host(void *my)
{
    CHECK_OK(wait_in_vain(weft_thread(), ((traced *)my)->ch, 0, 0));
    return NULL;
}

static void start_waiters(traced *my, pthread_t *threads, int count)
{
    weft_report report = {0};
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, wait_for_host, my) == 0);
    while (weft_team_waiting(my->team, weft_team_rank(my->team), count - 1, &report) != WEFT_OK)
        test_sleep(0.002);
}

/* The process ends as Python's workers do, with no exit handlers. */
static void wait_at_once(const test_rank *me)
{
    traced my = trace_equip(test_join(me, WEFT_GPU_NONE, 0));
    pthread_t threads[WAITERS];
    start_waiters(&my, threads, WAITERS);
    CHECK_OK(weft_channels_write_signal(my.channels, 0, NEVER_SLOT, 7));
    for (int i = 0; i < WAITERS; i++)
        pthread_join(threads[i], NULL);
    const weft_ref word = weft_at(weft_pad(my.view), 16);
    CHECK_OK(weft_window_write_signal(my.window, 16, 5));
    CHECK_OK(weft_host_wait_word(weft_now(), my.ch, 0, word, WEFT_EQ, 5, NULL, 0));
    weft_team_leave(my.team);
    _exit(0);
}

void waits_at_once_have_a_lane_each(void)
{
    trace_begin();
    test_ranks(1, 1, wait_at_once, NULL);
    trace_check("lanes");
}

static void split_and_join_again(const test_rank *me)
{
    weft_team *whole = test_join(me, WEFT_GPU_NONE, 0), *part, *alone;
    CHECK_OK(weft_team_split(whole, me->rank % 2, 0, &part));
    traced my = trace_equip(part);
    CHECK_OK(pass_rounds(weft_thread(), my.ch, my.view));
    weft_team_leave(part);
    weft_team_leave(whole);
    CHECK_OK(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &alone));
    my = trace_equip(alone);
    CHECK_OK(pass_rounds(weft_thread(), my.ch, my.view));
    weft_team_leave(alone);
}

void all_teams_share_the_file(void)
{
    trace_begin();
    test_ranks(4, 1, split_and_join_again, NULL);
    trace_check("teams");
}

/* Rank 1 fails once and starts a wait that never ends, before both fill their books twice over. */
static void flood(const test_rank *me)
{
    static traced my;
    const weft_group g = weft_thread();
    pthread_t stuck;
    my = trace_equip(test_join(me, WEFT_GPU_NONE, 60));
    weft_channel other = weft_channel_at(my.ch, 1);
    if (me->rank == 1) {
        CHECK_EQ(wait_in_vain(g, other, 1, weft_within(0.001)), WEFT_TIMEOUT);
        start_waiters(&my, &stuck, 1);
        pthread_detach(stuck);
    }
    for (uint32_t i = 1; i <= FLOOD; i++)
        CHECK_OK(me->rank ? weft_wait_more(g, other, 0, 0, 1)
                          : weft_put(g, other, 1, weft_at(my.view, 0), weft_at(my.view, SOURCE),
                                     i % 1000 + 1, weft_signal_add(0, 1)));
    /* Rank 0's going would end the wait. */
    if (me->rank == 0) {
        CHECK_EQ(weft_wait(g, my.ch, 1, 0, WEFT_GE, 1, NULL), WEFT_PEER_LOST);
        weft_team_leave(my.team);
    }
}

void the_latest_events_and_stuck_waits_are_kept(void)
{
    trace_begin();
    test_ranks(2, 1, flood, NULL);
    trace_check("bound");
}

static void join_often(const test_rank *me)
{
    (void)me;
    weft_team *first, *team;
    CHECK_OK(weft_team_join(&(weft_team_options){.gpu = WEFT_GPU_NONE}, &first));
    for (int i = 1; i < TEAMS; i++) {
        CHECK_OK(weft_team_split(first, 0, 0, &team));
        weft_team_leave(team);
    }
    weft_team_leave(first);
}

void the_oldest_teams_make_room(void)
{
    trace_begin();
    test_ranks(1, 1, join_often, NULL);
    trace_check("many_teams");
}

typedef struct refusal {
    const char *file; /* rank 1's */
    weft_status status;
    const char *why;
} refusal;

static void be_refused(const test_rank *me)
{
    const refusal *wanted = me->argument;
    weft_team *team;
    if (me->rank == 1)
        setenv("WEFT_TRACE", wanted->file, 1);
    CHECK_FAILS(weft_team_join_id(&me->id, me->rank, me->size,
                                  &(weft_team_options){.gpu = WEFT_GPU_NONE}, &team),
                wanted->status, wanted->why);
}

void a_bad_file_is_an_error_at_join(void)
{
    static const refusal refusals[] = {
        {"no/such.json", WEFT_INVALID, "cannot write WEFT_TRACE=no/such.json: No such file"},
        {".", WEFT_INVALID, "cannot write WEFT_TRACE=.: it is not a regular file"},
        {"pipe", WEFT_INVALID, "cannot write WEFT_TRACE=pipe: it is not a regular file"},
        {"pipe/x", WEFT_INVALID, "cannot write WEFT_TRACE=pipe/x: Not a directory"},
        {"", WEFT_MISMATCH, "WEFT_TRACE is set for other ranks, but not for this one"},
        {"other.json", WEFT_MISMATCH, "ranks 0 and 1 share a host, but their WEFT_TRACE"}};
    trace_begin();
    CHECK(mkfifo("pipe", 0600) == 0);
    for (size_t i = 0; i < COUNT(refusals); i++)
        test_ranks(2, 1, be_refused, &refusals[i]);
    CHECK(unlink("pipe") == 0);
    trace_check("nothing");
}

int main(int argc, char **argv)
{
#define LIST_CASE(name) CASE(name),
    static const test_case cases[] = {TRACE_CASES(LIST_CASE)};
    if (argc == 2 && strcmp(argv[1], "--rank") == 0)
        die_under_weft_run();
    return test_main(argc, argv, cases, COUNT(cases));
}
