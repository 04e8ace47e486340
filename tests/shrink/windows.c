/* What a shrink or a move does to each kind of window, and to old handles. */
#include "bed.h"

#include "base/process.h"
#include "team/health.h"
#include "team/verdict.h"
#include "window/window.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/kernel.h>

#define SPARSE_BYTES ((size_t)2 << 30)

static weft_team *team_of(const weft_window *window)
{
    weft_window_info info = {0};
    CHECK_OK(weft_window_query(window, &info));
    return info.team;
}

static void check_refused(weft_channel ch, weft_view view)
{
    weft_group g = weft_thread();
    for (int peer = 0; peer < weft_size(ch); peer++) {
        CHECK(!weft_pointer(view, peer));
        CHECK(weft_put_value(g, ch, peer, weft_at(view, 0), 1, 8, weft_no_signal(), 0) != WEFT_OK);
        CHECK(weft_notify(g, ch, peer, weft_signal_add(0, 1), 0) != WEFT_OK);
    }
    CHECK(weft_barrier(g, ch, 0, 0) != WEFT_OK);
    CHECK_FAILS(weft_host_quiet(weft_now(), ch, 0), WEFT_ABORTED, "the team has shrunk");
}

static void use_old_handles(const test_rank *me)
{
    member m = enlist(me, NULL);
    weft_channels *channels;
    weft_channel ch;
    weft_view view;
    weft_team *next;
    uint64_t signal;
    CHECK_OK(weft_channels_create(m.team, NULL, &channels));
    CHECK_OK(weft_channels_get(channels, 0, WEFT_SIDE_CPU, &ch));
    CHECK_OK(weft_window_view(m.window, WEFT_SIDE_CPU, &view));
    CHECK_OK(weft_channels_write_signal(channels, 0, 0, 7));
    line_up(me);
    if (me->rank != 0) {
        CHECK_OK(weft_team_shrink(m.team, NULL, &next, &m.report));
        CHECK(team_of(m.window) == next);
        check_refused(ch, view);
        CHECK_OK(weft_channels_read_signal(channels, 0, 0, &signal));
        CHECK_EQ(signal, 7);
        weft_channels_free(channels);
        go_on(&m, next);
        check_survivors(&m, "123");
    }
    weft_team_leave(m.team);
}

static void old_handles_are_refused(void)
{
    run_everywhere(use_old_handles);
    run_spread(2, 2, 2, use_old_handles);
}

static void count_call(void *calls)
{
    ++*(_Atomic int *)calls;
}

/* One that all have freed is gone, and one that only some have is still there for the rest. */
EVERYWHERE(freed_windows_and_destructors)
{
    _Atomic int *calls = (_Atomic int *)scratch() + 2 * (size_t)me->rank;
    member m = enlist(me, &(weft_window_options){.payload = calls, .destroy = count_call});
    weft_window *freed;
    weft_team *next;
    CHECK_OK(weft_window_alloc(
        m.team, 8, &(weft_window_options){.payload = calls + 1, .destroy = count_call}, &freed));
    weft_window_free(freed);
    if (me->rank == 1)
        weft_window_free(m.window);
    line_up(me);
    CHECK_OK(weft_team_shrink(m.team, NULL, &next, &m.report));
    weft_team_leave(m.team);
    line_up(me);
    CHECK(calls[0] == 0 && calls[1] == 1 && m.report.windows_left == 0);
    line_up(me);
    if (me->rank != 1) {
        uint64_t id = id_of(m.window);
        CHECK(peer_of(m.window, me->rank).payload == calls);
        CHECK(((uint64_t *)weft_window_pointer(m.window, 1))[5] == word_of(1, 5));
        weft_window_free(m.window);
        CHECK_OK(weft_team_reclaim(next, id, 0));
        CHECK_EQ(calls[0], 1);
    }
    weft_team_leave(next);
    line_up(me);
    CHECK(calls[0] == 1 && calls[1] == 1);
}

/* As when the chair dies while it tells of a window's last vote. */
RANKS(a_window_that_one_rank_failed_to_make_stays_behind, 3, 1)
{
    member m = enlist(me, NULL);
    weft_window *half = window_of(m.team, 8);
    weft_team *next;
    half->hold.ready = me->rank != 1;
    line_up(me);
    CHECK_OK(weft_team_shrink(m.team, NULL, &next, &m.report));
    CHECK_EQ(m.report.windows_left, me->rank != 1);
    CHECK(team_of(half) == m.team && team_of(m.window) == next);
    go_on(&m, next);
    check_survivors(&m, "012");
    weft_team_leave(m.team);
}

RANKS(a_sparse_window_stays_sparse, 2, 1)
{
    weft_team *team = join(me), *next;
    weft_window *window;
    size_t bytes = SPARSE_BYTES - 8 * (size_t)me->rank;
    CHECK_OK(
        weft_window_alloc(team, bytes, &(weft_window_options){.sparse = 1, .uneven = 1}, &window));
    char *theirs = weft_window_pointer(window, !me->rank);
    char *mine = weft_window_pointer(window, me->rank);
    theirs[1 << 30] = theirs[SPARSE_BYTES - 9] = 5;
    for (int round = 0; round < 2; round++) {
        line_up(me);
        CHECK_OK(weft_team_shrink(team, NULL, &next, NULL));
        weft_team_leave(team);
        team = next;
    }
    unsigned char resident;
    CHECK(mincore(mine + (2 << 20), 1, &resident) == 0 && !(resident & 1));
    CHECK(mine[1 << 30] == 5 && mine[SPARSE_BYTES - 9] == 5 && mine[0] == 0);
    CHECK_EQ(peer_of(window, me->rank).bytes, bytes);
    weft_team_leave(team);
}

/* Rank 1 never comes, and lives. Private memory goes by proxy, and so is cut off with the network.
 */
static void lend(const test_rank *me, bool shareable, int freers, const char *unfenced)
{
    static _Alignas(8) char private[64];
    weft_team *team = join(me), *next;
    weft_window *window;
    weft_shrink_report report = {0};
    void *base = private;
    if (shareable)
        CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 64, &base));
    CHECK_OK(weft_window_register(team, base, 64, NULL, &window));
    memset(base, 3, 64);
    if (me->rank < freers)
        weft_window_free(window);
    line_up(me);
    if (me->rank == 0) {
        CHECK_OK(weft_team_shrink(team, &(weft_shrink_options){.patience = BRIEF}, &next, &report));
        CHECK(*unfenced ? strstr(report.unfenced, unfenced) != NULL : !*report.unfenced);
        CHECK((freers || weft_window_pointer(window, 0) == base) && ((char *)base)[63] == 3);
        weft_team_leave(next);
    }
    line_up(me);
    weft_team_leave(team);
    CHECK_OK(weft_memory_free(shareable ? base : NULL));
}

RANKS(registered_memory_is_reported_if_it_was_direct, 2, 1)
{
    lend(me, true, 0, "rank 1 may still run");
    /* The survivor is about to use the memory for something else. */
    lend(me, true, 1, "rank 1 may still run");
    lend(me, true, 2, "");
}

static void lend_private(const test_rank *me)
{
    lend(me, false, 0, "");
}

static void and_not_if_it_went_by_proxy(void)
{
    test_need_network();
    run_ranks(2, 1, lend_private);
}

#define AWAIT_OR(condition, ...)                                    \
    for (double start = test_now(); !(condition); test_sleep(1e-3)) \
    (test_now() - start < PATIENT / 2 ? (void)0 : test_fail(__FILE__, __LINE__, __VA_ARGS__))
#define AWAIT(condition) AWAIT_OR(condition, "%s", #condition)

static enum {
    WHOLLY,
    BUT_FOR_A_THREAD,
    BUT_FOR_ITS_CANARIES,
    AND_LOSES_ITS_PORT
} dies;

/* A process's sockets may close while one of its threads still holds its memory, and its GPU. */
static void die_by_halves(void)
{
    for (int fd = 3; dies != WHOLLY && fd < 256; fd++)
        syscall(SYS_close, fd);
    if (dies == BUT_FOR_A_THREAD)
        syscall(SYS_exit, 0);
    for (;;)
        kill(getpid(), dies == WHOLLY ? SIGKILL : SIGSTOP);
}

/* As a listener of the new team may. Its process then ends. */
static void take_its_port(const weft_team *team, pid_t pid, int *listener)
{
    wf_address address = wf_seat_of(team->home, 1)->member.address;
    AWAIT_OR(wf_health_on(team->home, 1) == WEFT_DEAD, "rank 1 %s",
             wf_health_text(team->home, 1, wf_health_on(team->home, 1)));
    CHECK_OK(wf_tcp_listen(&address, listener));
    CHECK(kill(pid, SIGKILL) == 0);
    AWAIT(wf_has_died(team->home, 1));
}

static void lend_to_the_dying(const test_rank *me)
{
    if (me->rank == 1)
        test_doom();
    weft_team *team = join(me), *next;
    weft_window *window;
    weft_shrink_report report = {0};
    void *base;
    pid_t pids[3];
    CHECK_OK(weft_team_all_gather(team, &(pid_t){getpid()}, pids, sizeof *pids));
    CHECK_OK(weft_memory_alloc(WEFT_MEMORY_HOST, WEFT_GPU_NONE, 64, &base));
    CHECK_OK(weft_window_register(team, base, 64, NULL, &window));
    line_up(me);
    if (me->rank == 1)
        die_by_halves();
    wf_process victim;
    if (dies == BUT_FOR_A_THREAD)
        AWAIT(wf_process_read(pids[1], &victim) && victim.ending);
    CHECK(weft_team_meet(team) != WEFT_OK);
    int listener = -1;
    if (dies == AND_LOSES_ITS_PORT && me->rank == 0)
        take_its_port(team, pids[1], &listener);
    bool lingers = dies == BUT_FOR_A_THREAD || dies == BUT_FOR_ITS_CANARIES;
    const weft_shrink_options options = {.patience = lingers ? PATIENCE : PATIENT / 2};
    CHECK_OK(weft_team_shrink(team, &options, &next, &report));
    if (me->rank == 0) {
        CHECK(!lingers || kill(pids[1], SIGKILL) == 0);
        CHECK_EQ(report.voted_out, 0);
        CHECK_EQ(strstr(report.unfenced, "rank 1 may still run") != NULL, lingers);
    }
    wf_close(&listener);
    weft_team_leave(team);
    weft_team_leave(next);
    CHECK_OK(weft_memory_free(base));
}

static void a_dead_rank_is_reported_until_its_process_is_gone(void)
{
    for (dies = WHOLLY; dies <= BUT_FOR_A_THREAD; dies++)
        run_ranks(3, 1, lend_to_the_dying);
}

static void so_it_is_across_hosts(void)
{
    need_canaries();
    for (dies = BUT_FOR_ITS_CANARIES; dies <= AND_LOSES_ITS_PORT; dies++)
        run_spread(2, 3, 1, lend_to_the_dying);
}

RANKS(memory_that_another_team_has_stays_on_its_pages, 2, 1)
{
    member m = enlist(me, &(weft_window_options){.sparse = 1});
    weft_team *other = join(me);
    weft_window *alias;
    CHECK_OK(weft_window_register(other, m.words, 8, NULL, &alias));
    if (me->rank == 0) {
        shrink(&m, BRIEF);
        CHECK(strstr(m.report.unfenced, "another team has registered it"));
        m.words[0] = 77;
    }
    CHECK_OK(weft_team_meet(other));
    CHECK_EQ(*(uint64_t *)weft_window_pointer(alias, 0), 77);
    weft_team_leave(other);
    weft_team_leave(m.team);
}

/* The harness counts the descriptors. */
RANKS(and_moves_once_that_team_has_gone, 1, 1)
{
    member m = enlist(me, NULL);
    weft_team *other = join(me);
    weft_window *alias;
    CHECK_OK(weft_window_register(other, m.words, 8, NULL, &alias));
    shrink(&m, 0);
    weft_team_leave(other);
    shrink(&m, 0);
    weft_team_leave(m.team);
}

/* Rank 0 is in the call, and has voted, before rank 1 has finished with the window. */
RANKS(a_move_keeps_what_a_slower_rank_has_put, 2, 1)
{
    member m = enlist(me, NULL);
    weft_team *to = join(me);
    if (me->rank == 1) {
        while (wf_ballot_of(to->home, 0, to->round + 1)->round != to->round + 1)
            test_sleep(1e-3);
        *(uint64_t *)weft_window_pointer(m.window, 0) = 77;
    }
    CHECK_OK(weft_window_move(m.window, to));
    CHECK_EQ(*(uint64_t *)weft_window_pointer(m.window, 0), 77);
    weft_team_leave(m.team);
    weft_team_leave(to);
}

/* Rank 3 stands by, and takes the place of rank 1. */
static void replace(const test_rank *me)
{
    weft_team *all = join(me), *whole;
    member m = {.me = me, .origins = {0, 1, 2}};
    weft_team_options options = on_cpu(PATIENT);
    CHECK_OK(weft_team_split(all, me->rank < 3 ? 0 : -1, 0, &m.team));
    weft_team_leave(all);
    if (m.team) {
        m.window = window_of(m.team, WORDS * sizeof *m.words);
        fill(&m);
    }
    line_up(me);
    if (me->rank == 1) {
        weft_team_leave(m.team);
        return;
    }
    if (m.team)
        shrink(&m, 0);
    CHECK_OK(weft_team_join_id(&me->id, me->rank == 3 ? 1 : me->rank, 3, &options, &whole));
    for (size_t bytes = 8; bytes <= WORDS * sizeof *m.words; bytes *= WORDS) {
        weft_status status = m.team ? weft_window_move(m.window, whole)
                                    : weft_window_alloc(whole, bytes, NULL, &m.window);
        CHECK_FAILS(status, bytes == 8 ? WEFT_MISMATCH : WEFT_OK, "");
        if (m.team && bytes == 8) {
            check_contents(&m);
            CHECK_OK(weft_window_view(m.window, 0, &(weft_view){0}));
        }
    }
    weft_team_leave(m.team);
    m.team = whole;
    m.origins[1] = 3;
    m.origins[2] = 2;
    if (me->rank == 3)
        fill(&m);
    CHECK_OK(weft_team_meet(whole));
    check_survivors(&m, "032");
    CHECK_FAILS(weft_window_move(m.window, whole), WEFT_INVALID, "in that team already");
    CHECK_FAILS(weft_window_move(NULL, whole), WEFT_INVALID, "the window is null");
    CHECK_FAILS(weft_window_move(m.window, NULL), WEFT_INVALID, "the team is null");
    check_survivors(&m, "032");
    weft_team_leave(whole);
}

static void a_replacement_joins_the_survivors(void)
{
    run_everywhere(replace);
    run_spread(2, 2, 2, replace);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(old_handles_are_refused),
                                      CASE(freed_windows_and_destructors),
                                      CASE(a_window_that_one_rank_failed_to_make_stays_behind),
                                      CASE(a_sparse_window_stays_sparse),
                                      CASE(registered_memory_is_reported_if_it_was_direct),
                                      CASE(and_not_if_it_went_by_proxy),
                                      CASE(a_dead_rank_is_reported_until_its_process_is_gone),
                                      CASE(so_it_is_across_hosts),
                                      CASE(memory_that_another_team_has_stays_on_its_pages),
                                      CASE(and_moves_once_that_team_has_gone),
                                      CASE(a_move_keeps_what_a_slower_rank_has_put),
                                      CASE(a_replacement_joins_the_survivors)};
    return test_main(argc, argv, cases, COUNT(cases));
}
