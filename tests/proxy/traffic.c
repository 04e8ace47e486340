/* Large transfers, floods of small ones, and who has to be awake for them. */
#include "bed.h"

#define MIB ((size_t)1 << 20)

/* `near` is this rank's end of each transfer, and `far` the peer's. */
static void put_and_get(const seat *s, box near, box far)
{
    const weft_when now = weft_now();
    const size_t sizes[] = {4097, 65535, 65536, 65537, 200003, MIB, 3 * MIB + 4099};
    const size_t skews[][2] = {{0, 0}, {5, 3}, {8, 16}, {1, 1}};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const size_t bytes = sizes[i], here = MARGIN + skews[i % 4][0],
                     there = MARGIN + skews[i % 4][1];
        const uint64_t seed = 16 * i + (uint64_t)s->rank;
        fill(near.base + here, bytes, seed);
        CHECK_OK(weft_host_put(now, s->ch, s->next, weft_at(far.view, there),
                               weft_at(near.view, here), bytes, weft_signal_add(0, 1),
                               weft_counting(0) | (i % 2 ? WEFT_WEAK : 0)));
        /* This wipes the source as soon as that is allowed. */
        CHECK_OK(weft_host_wait_counter(now, s->ch, 0, WEFT_MORE, 1, NULL, 0));
        check_landed(near.base + here, bytes, seed);
        CHECK_OK(weft_host_wait(now, s->ch, s->prev, 0, WEFT_MORE, 1, NULL, 0));
        check_landed(far.base + there, bytes, 16 * i + (uint64_t)s->prev);

        fill(far.base + there, bytes, seed + 8);
        CHECK_OK(weft_host_barrier(now, s->ch, 0, 0));
        CHECK_OK(weft_host_get(now, s->ch, s->next, weft_at(near.view, here),
                               weft_at(far.view, there), bytes, 0));
        CHECK_OK(weft_host_flush(now, s->ch, 0));
        check_landed(near.base + here, bytes, 16 * i + (uint64_t)s->next + 8);
        CHECK_OK(weft_host_barrier(now, s->ch, 0, 0));
        check_landed(far.base + there, bytes, seed + 8);
        CHECK_OK(weft_host_barrier(now, s->ch, 0, 0));
    }
}

static void between_all_kinds(seat *s)
{
    for (int turn = 0; turn < kinds(s) * kinds(s); turn++) {
        box near = make_box(s, 4 * MIB, kind(s, turn), false);
        box far = make_box(s, 4 * MIB, kind(s, turn / 2), true);
        put_and_get(s, near, far);
        drop_box(s, near);
        drop_box(s, far);
    }
}

void large_puts_and_gets_between_all_kinds(void)
{
    run((layout){.processes = 2}, between_all_kinds);
}

/* The channels and this rank's end are not networked at all. */
void large_puts_and_gets_with_a_direct_window(void)
{
    run((layout){.threads = 2, .direct = true}, between_all_kinds);
}

/* More pieces are under way than any staging holds, and small ones lie between the large. */
static void signal_after_pieces(seat *s)
{
    const size_t bytes = 12 * MIB + 5, pieces[] = {300001, 7, 70000, 3000, 2 * MIB + 1};
    box b = make_box(s, room_for(bytes), kind(s, 0), false);
    fill(b.base, bytes, (uint64_t)s->rank);
    for (size_t done = 0, turn = 0, piece; done < bytes; done += piece) {
        piece = pieces[turn++ % COUNT(pieces)];
        piece = piece < bytes - done ? piece : bytes - done;
        CHECK_OK(weft_host_put(weft_now(), s->ch, s->next, weft_at(b.view, bytes + MARGIN + done),
                               weft_at(b.view, done), piece, weft_no_signal(), 0));
    }
    CHECK_OK(weft_host_notify(weft_now(), s->ch, s->next, weft_signal_add(0, 1), 0));
    CHECK_OK(weft_host_wait(weft_now(), s->ch, s->prev, 0, WEFT_MORE, 1, NULL, 0));
    check_landed(b.base + bytes + MARGIN, bytes, (uint64_t)s->prev);
    drop_box(s, b);
}

void a_strong_signal_follows_large_puts(void)
{
    run((layout){.processes = 2}, signal_after_pieces);
}

static work work_for(const seat *s, task what, box b, int peer)
{
    work w = {.what = what, .ch = s->ch, .view = b.view, .peer = peer, .word = machine_word()};
    *w.word = 0;
    return w;
}

/* From rank 0 to rank 1. */
static void scatter_to(const seat *s, bool kernel_waits, bool signal_each)
{
    static _Thread_local uint64_t words[SCATTERED];
    box b = make_box(s, 2 * sizeof words, kind(s, 0), false);
    work w = work_for(s, s->rank ? GATHER : SCATTER, b, !s->rank);
    w.signal_each = signal_each;
    if (s->rank == 0 || kernel_waits) {
        machine_launch(w);
        machine_finish();
        CHECK_OK(weft_team_status(s->team, NULL));
        CHECK_EQ(*w.word, 0);
    }
    if (s->rank == 0) {
        announce(1);
        return;
    }
    await_step(1);
    machine_copy(words, b.base, sizeof words);
    for (uint64_t i = 0; i < SCATTERED; i++)
        CHECK_EQ(words[i], i + 1);
    uint64_t seen;
    CHECK_OK(weft_host_wait(weft_now(), s->ch, 0, 0, WEFT_NE, 0, &seen, WEFT_TRY));
    CHECK_EQ(seen, SCATTERED);
}

static void to_a_kernel(seat *s)
{
    scatter_to(s, true, false);
}

static void to_no_kernel(seat *s)
{
    scatter_to(s, false, false);
}

static void with_a_signal_each(seat *s)
{
    scatter_to(s, true, true);
}

void scattered_puts_reach_a_waiting_kernel(void)
{
    run((layout){.threads = 2}, to_a_kernel);
}

void scattered_puts_need_no_kernel(void)
{
    run((layout){.processes = 2}, to_no_kernel);
}

void scattered_puts_pass_a_short_queue_once_each(void)
{
    run((layout){.threads = 2, .queue_depth = 4}, with_a_signal_each);
}

static void use_busy_rank(const seat *s, box b, size_t bytes, uint64_t round)
{
    const weft_when now = weft_now();
    const weft_ref word = weft_at(b.view, room_for(bytes));
    uint64_t value;
    CHECK_OK(weft_host_get(now, s->ch, 1, weft_at(b.view, bytes + MARGIN), weft_at(b.view, 0),
                           bytes, 0));
    CHECK_OK(weft_host_flush(now, s->ch, 0));
    check_landed(b.base + bytes + MARGIN, bytes, 1);
    CHECK_OK(weft_host_atomic(now, s->ch, 1, word, 8, WEFT_ADD, 5, &value, 0));
    CHECK_EQ(value, round * 100);
    CHECK_OK(weft_host_compare_swap(now, s->ch, 1, word, 8, value + 5, value + 99, &value, 0));
    CHECK_EQ(value, round * 100 + 5);
    CHECK_OK(weft_host_notify(now, s->ch, 1, weft_signal_add_at(word, 1), 0));
    CHECK_OK(weft_host_quiet(now, s->ch, 0));
    CHECK_OK(weft_host_get_value(now, s->ch, 1, word, 8, &value, 0));
    CHECK_EQ(value, round * 100 + 100);
}

/* Rank 1 sleeps; and then it also runs a kernel that makes no call. */
static void serve_while_busy(seat *s)
{
    const size_t bytes = 300000;
    for (int step = 0; step < 4 * kinds(s);) {
        box b = make_box(s, room_for(bytes) + 8, kind(s, step / 4), false);
        fill(b.base, bytes, (uint64_t)s->rank);
        CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
        for (uint64_t dozes = 0; dozes < 2; dozes++, step += 2) {
            if (s->rank == 0) {
                await_step(step + 1);
                test_sleep(0.02);
                use_busy_rank(s, b, bytes, dozes);
                announce(step + 2);
                continue;
            }
            work w = work_for(s, DOZE, b, 0);
            if (dozes)
                machine_launch(w);
            for (int naps = 0; dozes && !__atomic_load_n(w.word, __ATOMIC_RELAXED);
                 test_sleep(0.001))
                CHECK(naps++ < 20000);
            announce(step + 1);
            await_step(step + 2);
            __atomic_store_n(w.word, 2, __ATOMIC_RELAXED);
            if (dozes)
                machine_finish();
        }
        drop_box(s, b);
    }
}

void a_busy_target_serves_gets_and_atomics(void)
{
    run((layout){.processes = 2}, serve_while_busy);
}

/* Ranks 0 and 1 share a host, and keep adding for as long as rank 2 does from another. */
static void add_by_all_routes(seat *s)
{
    for (int turn = 0; turn < kinds(s); turn++) {
        box b = make_box(s, 8, kind(s, turn), false);
        uint64_t blows[3], seen;
        CHECK_EQ(weft_window_pointer(b.window, 0) != NULL, s->rank < 2);
        for (uint32_t slot = 0; slot < 2; slot++)
            CHECK_OK(weft_host_signal_reset(weft_now(), s->ch, slot, 0, 0));
        CHECK_OK(weft_host_barrier(weft_now(), s->ch, 0, 0));
        machine_launch(work_for(s, HAMMER, b, 2));
        machine_finish();
        CHECK_OK(weft_team_status(s->team, NULL));
        CHECK_OK(weft_team_all_gather(s->team, machine_word(), blows, sizeof *blows));
        CHECK_OK(weft_host_wait(weft_now(), s->ch, WEFT_ANY, 0, WEFT_GE, 0, &seen, 0));
        uint64_t total = s->rank == 0 ? blows[0] + blows[1] + blows[2] : 0;
        CHECK_EQ(seen, total);
        CHECK_EQ(peek(b.base), 3 * total);
        drop_box(s, b);
    }
}

void atomics_stay_atomic_across_routes(void)
{
    run((layout){.processes = 3, .hosts = 2}, add_by_all_routes);
}

#define LONE_WAYS 6

/* Each way makes word `way` of rank 1 nonzero. */
static weft_status send_alone(const seat *s, box b, int way)
{
    const weft_when now = weft_now();
    const weft_ref word = weft_at(b.view, 8 * (uint64_t)way), data = weft_at(b.view, MARGIN);
    switch (way) {
    case 0:
        return weft_host_put_value(now, s->ch, 1, word, 1, 8, weft_no_signal(), 0);
    case 1:
        return weft_host_notify(now, s->ch, 1, weft_signal_add_at(word, 1), 0);
    case 2:
        return weft_host_atomic(now, s->ch, 1, word, 8, WEFT_OR, 1, NULL, 0);
    case 3:
        return weft_host_packet_put(now, s->ch, 1, word, b.base, 4, 1, 0);
    default:
        return weft_host_put(now, s->ch, 1, data, data, way == 4 ? 100 : MIB,
                             weft_signal_set_at(word, 1), 0);
    }
}

static void send_and_sleep(seat *s)
{
    box b = make_box(s, MARGIN + MIB, kind(s, 0), false);
    for (int way = 0; way < LONE_WAYS; way++) {
        if (s->rank == 0) {
            /* Long enough for its engine to nap. */
            test_sleep(0.02);
            CHECK_OK(send_alone(s, b, way));
            await_step(way + 1);
        } else {
            CHECK_OK(weft_host_wait_word(weft_now(), s->ch, 0, weft_at(b.view, 8 * (uint64_t)way),
                                         WEFT_NE, 0, NULL, 0));
            announce(way + 1);
        }
    }
    drop_box(s, b);
}

void a_lone_operation_needs_no_further_call(void)
{
    run((layout){.processes = 2}, send_and_sleep);
}
