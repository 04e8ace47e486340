/* Ranks that die or leave. Whatever names them fails, and nothing else. */
#include "bed.h"
#include "engine/inside.h"
#include "team/mesh.h"

#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/kernel.h>

static void check_lost(const seat *s, weft_status status, int rank, const char *how)
{
    weft_report report = {0};
    CHECK_FAILS(status, WEFT_PEER_LOST, text("rank %d %s", rank, how));
    CHECK_EQ(weft_team_status(s->team, &report), WEFT_PEER_LOST);
    CHECK_EQ(report.peer, rank);
    CHECK_OK(weft_team_clear(s->team));
}

/* Makes no call that could find out. */
static void idle_until_latched(const seat *s, int rank)
{
    for (double start = test_now(); !wf_loss_is_latched(s->team, rank); test_sleep(1e-3))
        CHECK(test_now() - start < PATIENT / 2);
}

/* Rank 0 hosted the meeting, and is the chair. */
static void lose_rank_0(seat *s)
{
    const weft_when now = weft_now();
    box b = make_box(s, room_for(PAIR_BYTES), kind(s, 0), false);
    const weft_ref word = weft_at(weft_pad(b.view), 0);
    uint32_t data;
    line_up(s->me);
    if (s->rank == 0) {
        notify(s, 1, 0);
        notify(s, 2, 0);
        CHECK_OK(weft_host_quiet(now, s->ch, 0));
        kill(getpid(), SIGKILL);
    }
    idle_until_latched(s, 0);
    CHECK_EQ(health_of(s, 0), WEFT_DEAD);
    CHECK_EQ(health_of(s, 3 - s->rank), WEFT_ALIVE);
    CHECK_OK(weft_team_status(s->team, NULL));
    CHECK_OK(wait_for(s, 0, 1, 0));
    check_lost(s, wait_for(s, 0, 2, 0), 0, "has died");
    check_lost(s, wait_for(s, 0, 2, WEFT_TRY), 0, "has died");
    check_lost(s, weft_host_wait_word(now, s->ch, 0, word, WEFT_EQ, 9, NULL, 0), 0, "has died");
    check_lost(s, weft_host_packet_wait(now, s->ch, 0, &data, word, 4, 1, 0), 0, "has died");
    check_lost(s, weft_host_sync(now, s->ch, 0, 0), 0, "has died");
    CHECK_FAILS(weft_team_meet(s->team), WEFT_PEER_LOST, "rank 0");
    CHECK_FAILS(weft_team_waiting(s->team, 0, 0, &(weft_report){0}), WEFT_PEER_LOST, "has died");
    CHECK_EQ(wait_for(s, WEFT_ANY, 9, weft_within(0.02)), WEFT_TIMEOUT);
    if (weft_window_pointer(b.window, 0))
        memset(weft_window_pointer(b.window, 0), 1, PAIR_BYTES);
    go_on_as_a_pair(s, b, 1, 2);
    leave(s);
}

static void a_killed_rank_is_noticed_by_the_idle(void)
{
    run_on_all_routes((layout){.processes = 3, .doomed = 1}, lose_rank_0);
}

/* Ranks 2 and 3 share a process, which exits. Rank 1 waits for anybody meanwhile. */
static void lose_two_threads(seat *s)
{
    if (s->rank == 3) {
        await_waits(s, 0, 1);
        await_waits(s, 1, 1);
        vanish();
    } else if (s->rank == 2) {
        await_step(1);
    } else if (s->rank == 1) {
        CHECK_OK(wait_for(s, WEFT_ANY, 1, 0));
    } else {
        check_lost(s, wait_for(s, 2, 1, 0), 2, "has died");
        check_lost(s, wait_for(s, 3, 1, 0), 3, "has died");
        notify(s, 1, 0);
    }
    leave(s);
}

static void an_exit_ends_only_the_waits_that_name_its_ranks(void)
{
    run_on_all_routes((layout){.processes = 2, .threads = 2}, lose_two_threads);
}

/* Each survivor comes only once the one before it has given up. */
static void lose_the_last_of_a_meeting(seat *s)
{
    line_up(s->me);
    if (s->rank == 3) {
        await_waits(s, 0, 1);
        vanish();
    }
    await_step(s->rank);
    check_lost(s, weft_host_sync(weft_now(), s->ch, 0, 0), 3, "has died");
    announce(s->rank + 1);
    await_step(3);
    leave(s);
}

static void a_meeting_names_the_dead_before_the_slow_have_come(void)
{
    run_on_all_routes((layout){.processes = 4}, lose_the_last_of_a_meeting);
}

/* It does not wait for its put, and its peer is waiting already. */
static void send_and_leave(seat *s)
{
    const size_t bytes = (size_t)8 << 20;
    box b = make_box(s, room_for(bytes), kind(s, 0), false);
    if (s->rank == 0) {
        fill(b.base, bytes, 7);
        await_waits(s, 1, 1);
        CHECK_OK(weft_host_put(weft_now(), s->ch, 1, weft_at(b.view, bytes + MARGIN),
                               weft_at(b.view, 0), bytes, weft_signal_add(0, 1), 0));
        leave(s);
        vanish();
    }
    CHECK_OK(wait_for(s, 0, 1, 0));
    check_landed(b.base + bytes + MARGIN, bytes, 7);
    /* By proxy, rank 0 is still in weft_team_leave, for the sake of this rank's window. */
    check_lost(s, wait_for(s, 0, 2, 0), 0, "has left");
    CHECK_EQ(health_of(s, 0), WEFT_LEFT);
    uint64_t value;
    CHECK_OK(weft_host_get_value(weft_now(), s->ch, 0, weft_at(b.view, 0), 8, &value, 0));
    fill(b.base, 8, 7);
    CHECK_EQ(value, peek(b.base));
    leave(s);
}

static void what_a_leaving_rank_has_sent_comes_first(void)
{
    run_on_all_routes((layout){.processes = 2}, send_and_leave);
}

/* Rank 1 hears of the death before its engine has looked at the signal. */
static void send_and_die(seat *s)
{
    CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
    CHECK_OK(weft_host_quiet(weft_now(), s->ch, 0));
    line_up(s->me);
    if (s->rank == 0) {
        await_step(1);
        notify(s, 1, 0);
        /* Not quiet, which needs the peer's engine. */
        CHECK_OK(weft_host_flush(weft_now(), s->ch, 0));
        test_sleep(0.1);
        vanish();
    }
    wf_engine_lock(s->team->engine);
    announce(1);
    await_health(s, 0, WEFT_DEAD);
    test_sleep(0.05);
    /* Not the host's call, whose lock comes before the engine's. */
    CHECK(weft_wait(weft_thread(), s->ch, 0, 0, WEFT_GE, 1, NULL, WEFT_TRY) != WEFT_PEER_LOST);
    wf_engine_unlock(s->team->engine);
    CHECK_OK(wait_for(s, 0, 1, 0));
    check_lost(s, wait_for(s, 0, 2, 0), 0, "has died");
    leave(s);
}

static void what_a_dead_rank_had_sent_comes_first(void)
{
    run_on_all_routes((layout){.processes = 2}, send_and_die);
}

/* Each process watches the next. Rank 1 is stopped, and ranks 2 and 3 die together. */
static void lose_the_watchers(seat *s)
{
    pid_t pids[MOST_PIDS];
    gather_pids(s, pids);
    if (s->rank == 0) {
        stop_process(pids[1]);
        CHECK(kill(pids[2], SIGKILL) == 0 && kill(pids[3], SIGKILL) == 0);
    }
    if (s->rank == 0 || s->rank == 4) {
        idle_until_latched(s, 2);
        idle_until_latched(s, 3);
    }
    if (s->rank == 0) {
        CHECK_EQ(health_of(s, 1), WEFT_ALIVE);
        CHECK(kill(pids[1], SIGCONT) == 0);
        announce(1);
    }
    await_step(1);
    leave(s);
}

static void deaths_are_seen_past_stopped_and_dead_watchers(void)
{
    setenv("WEFT_SILENCE", "4", 1);
    run((layout){.processes = 5, .offline = true, .doomed = 1 << 2 | 1 << 3}, lose_the_watchers);
}

static void leave_one_by_one(seat *s)
{
    if (s->rank > 0 && s->rank < 4)
        check_lost(s, wait_for(s, s->rank - 1, 1, 0), s->rank - 1, "has left");
    leave(s);
}

/* There the waiters fetch the news. */
static void a_large_team_hears_who_has_left(void)
{
    run((layout){.threads = 130, .offline = true}, leave_one_by_one);
}

static void fork_and_go_on(seat *s)
{
    int status;
    pid_t child = fork();
    /* As the program's handlers at exit would. */
    if (child == 0) {
        alarm((unsigned)PATIENT / 2);
        weft_channels_free(s->channels);
        weft_team_leave(s->team);
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    test_sleep(0.1);
    CHECK_EQ(health_of(s, s->next), WEFT_ALIVE);
    CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
}

static void the_exit_of_a_forked_child_is_no_death(void)
{
    run_on_all_routes((layout){.processes = 2}, fork_and_go_on);
}

/* Linux breaks no lifeline if a crash has overwritten the thread's list, or an older one has freed
 * that for lack of memory. Nor one that another thread seems to hold. */
static void die_unmarked(seat *s)
{
    if (s->rank == 1) {
        CHECK_OK(wait_for(s, 0, 1, 0));
        _Atomic uint32_t *lifeline = &wf_seat_of(s->team->home, 1)->lifeline;
        *lifeline += (*lifeline & FUTEX_TID_MASK) != 0;
        vanish();
    }
    notify(s, 1, 0);
    check_lost(s, wait_for(s, 1, 1, 0), 1, "has died");
    leave(s);
}

static void a_death_that_leaves_the_lifeline_whole_is_noticed(void)
{
    setenv("WEFT_SILENCE", "3", 1);
    run((layout){.processes = 2, .offline = true}, die_unmarked);
}

static void await_tripwires(const seat *s, int process)
{
    wf_mesh *mesh = (wf_mesh *)s->team->home->mirror;
    int taut = 0;
    for (double start = test_now(); taut < WF_CANARIES; test_sleep(1e-3)) {
        CHECK(test_now() - start < PATIENT / 2);
        pthread_mutex_lock(&mesh->lock);
        taut = 0;
        for (int i = 0; i < WF_CANARIES; i++)
            taut += mesh->tripwires[process * WF_CANARIES + i].taut;
        pthread_mutex_unlock(&mesh->lock);
    }
}

/* A child that no handler knows of keeps the sockets open, as a long teardown would. */
static void die_slowly(_Atomic pid_t *holder)
{
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_nanosleep, &(struct timespec){.tv_sec = (time_t)PATIENT}, NULL);
    else
        *holder = child;
    vanish();
}

/* Rank 2 keeps the tripwires for rank 0; and rank 0 those for rank 2, until rank 1 takes over. */
static void lose_two_slowly(seat *s)
{
    _Atomic pid_t *holders = scratch();
    for (int victim = 0; victim <= 2; victim += 2) {
        if (s->rank == (victim ? 1 : 2)) {
            await_tripwires(s, victim);
            announce(victim + 1);
        }
        await_step(victim + 1);
        if (s->rank == victim)
            die_slowly(&holders[victim]);
        check_lost(s, wait_for(s, victim, 1, 0), victim, "has died");
        CHECK_FAILS(weft_team_meet(s->team), WEFT_PEER_LOST, "rank 0");
    }
    if (s->rank == 3)
        announce(4);
    await_step(4);
    if (s->rank == 1)
        CHECK(holders[0] > 0 && holders[2] > 0 && kill(holders[0], SIGKILL) == 0 &&
              kill(holders[2], SIGKILL) == 0);
    leave(s);
}

static void other_hosts_notice_a_death_before_its_sockets_close(void)
{
    need_canaries();
    run((layout){.processes = 4, .hosts = 2}, lose_two_slowly);
}

static bool hear_tripwire(wf_tripwire *wire, int poller)
{
    struct epoll_event event;
    CHECK_EQ(epoll_wait(poller, &event, 1, 1000 * (int)PATIENT), 1);
    return wf_tripwire_hear(wire, poller, event.events);
}

/* The news that its process has left may still be on its way. */
static void a_canary_that_is_stopped_tells_of_no_death(void)
{
    need_canaries();
    wf_address address = {.family = AF_INET, .ip = {127, 0, 0, 1}};
    wf_canary canary = {0};
    wf_tripwire wire;
    int poller = epoll_create1(0);
    wf_canary_start(&canary, address);
    address.port = canary.port;
    wf_tripwire_lay(&wire, &address, poller);
    CHECK(!hear_tripwire(&wire, poller) && wire.taut);
    /* The listener's end of the handshake may lag. */
    test_sleep(0.05);
    wf_canary_stop(&canary);
    CHECK(!hear_tripwire(&wire, poller) && wire.fd < 0);
    close(poller);
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {CASE(a_killed_rank_is_noticed_by_the_idle),
                                      CASE(an_exit_ends_only_the_waits_that_name_its_ranks),
                                      CASE(a_meeting_names_the_dead_before_the_slow_have_come),
                                      CASE(what_a_leaving_rank_has_sent_comes_first),
                                      CASE(what_a_dead_rank_had_sent_comes_first),
                                      CASE(deaths_are_seen_past_stopped_and_dead_watchers),
                                      CASE(a_death_that_leaves_the_lifeline_whole_is_noticed),
                                      CASE(other_hosts_notice_a_death_before_its_sockets_close),
                                      CASE(a_canary_that_is_stopped_tells_of_no_death),
                                      CASE(a_large_team_hears_who_has_left),
                                      CASE(the_exit_of_a_forked_child_is_no_death)};
    return failures_main(argc, argv, cases, COUNT(cases));
}
