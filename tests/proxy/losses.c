/* A rank dies. Only what depends on it fails, with its name. */
#include "../host/support.h"
#include "bed.h"

#include <pthread.h>

#define BYTES ((size_t)2 << 20)

static void *vanish_soon(void *unused)
{
    (void)unused;
    await_step(1);
    vanish();
}

/* The queue is never empty, so the end comes in the middle of some put. */
static void put_until_the_end(const seat *s, box b)
{
    pthread_t fate;
    fill(b.base, BYTES, 1);
    CHECK(pthread_create(&fate, NULL, vanish_soon, NULL) == 0);
    for (;;)
        CHECK_OK(weft_host_put(weft_now(), s->ch, 0, weft_at(b.view, BYTES + MARGIN),
                               weft_at(b.view, 0), BYTES, weft_signal_add(0, 1), 0));
}

static void check_lost(const seat *s, weft_status status, int rank)
{
    weft_report report = {0};
    CHECK_FAILS(status, WEFT_PEER_LOST, "");
    if (!names_rank(weft_last_error(), rank))
        test_fail(__FILE__, __LINE__, "\"%s\" does not name rank %d", weft_last_error(), rank);
    CHECK_EQ(weft_team_status(s->team, &report), WEFT_PEER_LOST);
    CHECK_EQ(report.peer, rank);
    CHECK_OK(weft_team_clear(s->team));
}

/* Ranks 0 and 1 go on as a pair, and then leave without the team's help. */
static void go_on(seat *s, box b)
{
    s->next = s->prev = s->rank ^ 1;
    for (int round = 0; round < 3 && s->rank < 2; round++)
        pass_on(s, b, BYTES);
    CHECK_OK(weft_team_status(s->team, NULL));
    double start = test_now();
    weft_team_leave(s->team);
    CHECK(test_now() - start < PATIENT / 2);
    s->team = NULL;
}

static void lose_a_sender(seat *s)
{
    box theirs = make_box(s, room_for(BYTES), kind(s, 0), false);
    box ours = make_box(s, room_for(BYTES), kind(s, 0), false);
    if (s->rank == 2)
        put_until_the_end(s, theirs);
    if (s->rank == 0) {
        CHECK_OK(weft_host_wait(weft_now(), s->ch, 2, 0, WEFT_GE, 3, NULL, 0));
        announce(1);
        check_lost(s, weft_host_wait(weft_now(), s->ch, 2, 0, WEFT_EQ, 0, NULL, 0), 2);
    }
    go_on(s, ours);
}

void a_sender_dies_and_the_others_go_on(void)
{
    run((layout){.processes = 3, .queue_depth = 4}, lose_a_sender);
    run((layout){.processes = 3, .hosts = 2, .queue_depth = 4}, lose_a_sender);
}

#define WAYS 6

/* The first call may see the loss already. */
static weft_status depend_on(const seat *s, box b, int peer, int way)
{
    const weft_when now = weft_now();
    const weft_ref start = weft_at(b.view, 0);
    weft_status status;
    uint64_t value;
    switch (way) {
    case 0:
        return weft_host_atomic(now, s->ch, peer, start, 8, WEFT_ADD, 1, &value, 0);
    case 1:
        status = weft_host_put_value(now, s->ch, peer, start, 1, 8, weft_no_signal(), 0);
        return status ? status : weft_host_quiet(now, s->ch, 0);
    case 2:
        status = weft_host_get(now, s->ch, peer, start, start, BYTES, 0);
        return status ? status : weft_host_flush(now, s->ch, 0);
    case 3:
        status = weft_host_put(now, s->ch, peer, start, start, BYTES, weft_signal_add(0, 1), 0);
        return status ? status : weft_host_quiet(now, s->ch, 0);
    case 4:
        return weft_host_get_value(now, s->ch, peer, start, 8, &value, 0);
    default:
        return weft_host_sync(now, s->ch, 1, 0);
    }
}

/* It dies while all is quiet. Each of the others finds that out in a way of its own. */
static void lose_a_target(seat *s)
{
    const int victim = 3;
    /* On its own host too, the rank is reached by the network. */
    box b = make_box(s, room_for(BYTES), kind(s, 0), true);
    pass_on(s, b, BYTES);
    CHECK_OK(weft_team_meet(s->team));
    line_up(s->me);
    if (s->rank == victim)
        vanish();
    CHECK_EQ(weft_team_meet(s->team), WEFT_PEER_LOST);
    for (int turn = 0; turn < WAYS; turn++)
        check_lost(s, depend_on(s, b, victim, (turn + s->rank) % WAYS), victim);
    go_on(s, b);
}

void operations_towards_a_dead_rank_name_it(void)
{
    run((layout){.processes = 4}, lose_a_target);
    run((layout){.processes = 4, .hosts = 2}, lose_a_target);
}
