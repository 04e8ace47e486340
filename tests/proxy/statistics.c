/* Statistics, on both routes. */
#include "bed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTES ((size_t)200000)

/* The seat with the second of two channels. */
static seat counting(const seat *s, bool statistics, uint32_t depth)
{
    seat there = *s;
    weft_channels_options needs = {.channels = 2, .queue_depth = depth, .statistics = statistics};
    CHECK_OK(weft_channels_create(s->team, &needs, &there.channels));
    CHECK_OK(weft_channels_get(there.channels, 1, WEFT_SIDE_DEFAULT, &there.ch));
    return there;
}

static weft_statistics counts(const seat *s, int op, int route)
{
    return test_statistics(s->channels, 1, op, route);
}

/* The bytes of the calls below, by weft_op. */
static const uint64_t sizes[] = {BYTES + 4, 300, 3, 5, 0, 4, 21};

static void call_each(const seat *s, box b, int peer)
{
    const weft_when now = weft_now();
    const weft_ref start = weft_at(b.view, 0),
                   far = weft_at(b.view, BYTES * (1 + (uint64_t)s->rank));
    const weft_signal add = weft_signal_add(0, 1);
    uint64_t value;
    CHECK_OK(weft_host_put(now, s->ch, peer, far, start, BYTES, add, 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
    CHECK_OK(weft_host_put(now, s->ch, peer, far, start, 4, add, 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
    CHECK_OK(weft_host_get(now, s->ch, peer, far, start, 300, 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
    CHECK_OK(weft_host_put_value(now, s->ch, peer, far, 1, 3, add, 0));
    CHECK_OK(weft_host_get_value(now, s->ch, peer, start, 5, &value, 0));
    CHECK_OK(weft_host_notify(now, s->ch, peer, add, 0));
    CHECK_OK(weft_host_atomic(now, s->ch, peer, far, 4, WEFT_ADD, 1, NULL, 0));
    CHECK_OK(weft_host_packet_put(now, s->ch, peer, far, b.base, 21, 1, 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
}

static void check_each(const seat *s, uint64_t direct, uint64_t proxy)
{
    for (int op = WEFT_OP_PUT; op <= WEFT_OP_PACKET_PUT; op++) {
        /* Atomics in networked GPU memory are all done by its owner's engine. */
        uint64_t moved = op == WEFT_OP_ATOMIC && s->has_gpu ? direct : 0;
        const uint64_t times[] = {direct + proxy, 0, direct - moved, proxy + moved};
        for (int route = WEFT_ANY; route <= WEFT_ROUTE_PROXY; route++) {
            CHECK_EQ(counts(s, op, route).calls, times[route + 1] * (op == WEFT_OP_PUT ? 2 : 1));
            CHECK_EQ(counts(s, op, route).bytes, times[route + 1] * sizes[op]);
        }
    }
}

/* Rank 0 reaches rank 1 directly, and rank 2 by proxy. */
static void count_kinds(seat *outer)
{
    seat s = counting(outer, true, 0);
    box b = make_box(&s, 4 * BYTES, kind(&s, 0), false);
    for (uint64_t round = 1; round <= 3; round++) {
        for (uint64_t turn = 0; s.rank == 0 && turn <= round; turn++)
            call_each(&s, b, turn ? 2 : 1);
        CHECK_OK(weft_host_barrier(weft_now(), s.ch, 0, 0));
        check_each(&s, s.rank == 0, s.rank == 0 ? round : 0);
        CHECK_EQ(counts(&s, WEFT_OP_BARRIER, WEFT_ROUTE_PROXY).calls, 1);
        CHECK_EQ(counts(&s, WEFT_ANY, WEFT_ROUTE_NONE).calls, s.rank == 0 ? 4 * (round + 1) : 0);
        CHECK_EQ(test_statistics(s.channels, WEFT_ANY, WEFT_ANY, WEFT_ANY).calls,
                 s.rank == 0 ? 12 * (round + 1) + 1 : 1);
        CHECK_EQ(test_statistics(s.channels, 0, WEFT_ANY, WEFT_ANY).calls, 0);
        CHECK_OK(weft_channels_reset_statistics(s.channels));
        weft_statistics left = counts(&s, WEFT_ANY, WEFT_ANY);
        CHECK(!left.calls && !left.bytes && !left.waits && !left.wait_nanoseconds);
    }
    weft_statistics out = {0};
    CHECK_FAILS(weft_channels_statistics(s.channels, 2, 0, 0, &out), WEFT_OUT_OF_BOUNDS,
                "no channel 2");
    CHECK_FAILS(weft_channels_statistics(s.channels, 0, 99, 0, &out), WEFT_INVALID, "operation 99");
    CHECK_FAILS(weft_channels_statistics(s.channels, 0, 0, -2, &out), WEFT_INVALID, "route -2");
    CHECK_FAILS(weft_channels_statistics(s.channels, 0, 0, 0, NULL), WEFT_INVALID, "null");
    CHECK_FAILS(weft_channels_reset_statistics(outer->channels), WEFT_INVALID, "`statistics`");
}

void statistics_tell_kinds_and_routes_apart(void)
{
    run((layout){.processes = 3, .hosts = 2}, count_kinds);
}

static void time_a_wait(const seat *s)
{
    const weft_when now = weft_now();
    CHECK_OK(weft_host_wait(now, s->ch, s->prev, 1, WEFT_EQ, 0, NULL, 0));
    CHECK_EQ(weft_host_wait(now, s->ch, s->prev, 1, WEFT_NE, 0, NULL, WEFT_TRY), WEFT_AGAIN);
    CHECK_EQ(counts(s, WEFT_ANY, WEFT_ANY).waits, 0);
    double start = test_now();
    CHECK_EQ(weft_host_wait(now, s->ch, s->prev, 1, WEFT_NE, 0, NULL, weft_within(0.02)),
             WEFT_TIMEOUT);
    double most = test_now() - start;
    CHECK_OK(weft_team_clear(s->team));
    weft_statistics waits = counts(s, WEFT_OP_WAIT, WEFT_ANY);
    CHECK(waits.calls == 3 && waits.waits == 1 && waits.stalls == 0);
    /* A GPU's clock is not quite the host's. */
    CHECK(waits.wait_nanoseconds >= 20000000 && (double)waits.wait_nanoseconds <= most * 1.01e9);
}

/* One call posts far more packets than the queue holds. */
static void wait_and_stall(seat *outer)
{
    seat s = counting(outer, true, 2);
    box b = make_box(&s, 3 * BYTES, kind(&s, 0), false);
    bool direct = weft_window_pointer(b.window, s.next);
    time_a_wait(&s);
    CHECK_OK(
        weft_host_packet_put(weft_now(), s.ch, s.next, weft_at(b.view, BYTES), b.base, 8000, 1, 0));
    weft_statistics queue = counts(&s, WEFT_OP_QUEUE, WEFT_ANY);
    CHECK(direct ? !queue.stalls : queue.stalls > 0 && queue.stall_nanoseconds > 0);
    CHECK(!queue.waits && !counts(&s, WEFT_OP_PACKET_PUT, WEFT_ANY).stalls);
    CHECK_OK(weft_host_quiet(weft_now(), s.ch, 0));
    /* No answer is that quick each time. */
    uint64_t value;
    for (int i = 0; i < 20; i++)
        CHECK_OK(weft_host_get_value(weft_now(), s.ch, s.next, weft_at(b.view, 0), 8, &value, 0));
    CHECK_EQ(counts(&s, WEFT_OP_QUEUE, WEFT_ANY).waits > 0, !direct);
}

void statistics_count_waits_and_stalls(void)
{
    run((layout){.threads = 2, .direct = true}, wait_and_stall);
    run((layout){.threads = 2}, wait_and_stall);
}

/* Rank 1 keeps no statistics. */
static void print_for_all(seat *outer)
{
    seat s = counting(outer, outer->rank != 1, 0);
    box b = make_box(&s, 64, kind(&s, 0), false);
    for (int peer = 0; peer < s.size; peer++)
        CHECK_OK(weft_host_put_value(weft_now(), s.ch, peer, weft_at(b.view, 8 * (uint64_t)s.rank),
                                     1, 1 + (uint32_t)s.rank, weft_no_signal(), 0));
    char table[1024] = "";
    FILE *file = s.rank ? fmemopen(table, sizeof table, "w") : NULL;
    CHECK_OK(weft_channels_print_statistics(s.channels, file));
    CHECK(!file || fclose(file) == 0);
    /* Runs of spaces become one. */
    size_t kept = 0;
    for (size_t i = 0; i < sizeof table; i++)
        if (table[i] != ' ' || (kept && table[kept - 1] > ' '))
            table[kept++] = table[i];
    if (s.rank && strcmp(table, "channel rank operation route calls bytes waits seconds\n"
                                "1 0 put_value direct 2 2 0 0.000000\n"
                                "1 0 put_value proxy 1 1 0 0.000000\n"
                                "1 2 put_value direct 1 3 0 0.000000\n"
                                "1 2 put_value proxy 2 6 0 0.000000\n"
                                "all all put_value direct 3 5 0 0.000000\n"
                                "all all put_value proxy 3 7 0 0.000000\n") != 0)
        test_fail(__FILE__, __LINE__, "the table is\n%s", table);

    file = s.rank == 2 ? fmemopen(table, sizeof table, "r") : NULL;
    CHECK_FAILS(weft_channels_print_statistics(s.channels, file), WEFT_SYSTEM_ERROR,
                "rank 2: the table could not be written");
    CHECK(!file || fclose(file) == 0);
    CHECK_FAILS(weft_channels_print_statistics(s.rank == 2 ? outer->channels : s.channels, NULL),
                WEFT_MISMATCH, "rank 2 passed another set");
    CHECK_FAILS(weft_channels_print_statistics(outer->channels, NULL), WEFT_INVALID,
                "`statistics`");
    CHECK_OK(weft_host_quiet(weft_now(), s.ch, 0));
}

void statistics_print_for_the_whole_team(void)
{
    run((layout){.processes = 3, .hosts = 2}, print_for_all);
}
