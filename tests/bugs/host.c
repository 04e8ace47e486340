/* The programs that use the host API. Their lines come from debug information. */
#include "../harness/try.h"
#include "stage.h"

#include <sched.h>
#include <time.h>

#define NOW weft_now()
#define ME weft_thread()

static weft_status host_source_reused(host *h)
{
    stage s = h->stage;
    for (uint32_t i = 0; s.rank == 0 && i < 2; i++) {
        fill(ME, s, 1, from(0, i));
        TRY(weft_host_put(NOW, s.ch, 1, chunk(s, INBOX + i), chunk(s, 1), CHUNK, ADD_ONE, 0));
        if (s.fixed)
            TRY(weft_host_flush(NOW, s.ch, 0));
    }
    for (uint32_t i = 0; s.rank == 1 && i < 2; i++) {
        TRY(weft_host_wait(NOW, s.ch, 0, 0, WEFT_MORE, 1, NULL, 0));
        expect(ME, s, INBOX + i, from(0, i));
    }
    return WEFT_OK;
}

/* A state word is written twice. */
static weft_status host_values_unordered(host *h)
{
    stage s = h->stage;
    weft_signal none = weft_no_signal();
    if (s.rank == 0) {
        TRY(weft_host_put_value(NOW, s.ch, 1, chunk(s, INBOX), 1, 4, none, 0));
        if (s.fixed)
            TRY(weft_host_fence(NOW, s.ch, 1, 0));
        TRY(weft_host_put_value(NOW, s.ch, 1, chunk(s, INBOX), 2, 4, none, 0));
    }
    TRY(weft_host_barrier(NOW, s.ch, 0, 0));
    expect_value(ME, s, INBOX * CHUNK, *words_of(s, INBOX), s.rank == 1 ? 2 : 0);
    return WEFT_OK;
}

static weft_status meet_for_barrier(host *h)
{
    stage s = h->stage;
    weft_signal none = weft_no_signal();
    fill(ME, s, 0, from(s.rank, 0));
    TRY(weft_host_put(NOW, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, none, 0));
    TRY(s.fixed ? weft_host_barrier(NOW, s.ch, 0, 0) : weft_team_meet(h->team));
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

/* The flag is polled with plain loads. */
static weft_status flag_polled_by_hand(host *h)
{
    stage s = h->stage;
    if (s.rank == 0) {
        *s.words = 42;
        TRY(weft_host_put(NOW, s.ch, 1, chunk(s, INBOX), chunk(s, 0), 4, weft_no_signal(), 0));
        if (s.fixed)
            TRY(weft_host_fence(NOW, s.ch, 1, 0));
        return weft_host_put_value(NOW, s.ch, 1, chunk(s, FLAG), 1, 4, weft_no_signal(), 0);
    }
    time_t deadline = time(NULL) + 60;
    while (!__atomic_load_n(words_of(s, FLAG), __ATOMIC_ACQUIRE) && time(NULL) < deadline)
        sched_yield();
    expect_value(ME, s, INBOX * CHUNK, *words_of(s, INBOX), 42);
    return WEFT_OK;
}

static void compute(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
}

/* The put is taken to be long gone. */
static weft_status source_reused_much_later(host *h)
{
    stage s = h->stage;
    fill(ME, s, 1, from(s.rank, 0));
    if (s.rank == 0) {
        TRY(weft_host_put(NOW, s.ch, 1, chunk(s, INBOX), chunk(s, 1), CHUNK, ADD_ONE, 0));
        compute();
        if (s.fixed)
            TRY(weft_host_flush(NOW, s.ch, 0));
        fill(ME, s, 1, from(0, 1));
        return weft_host_flush(NOW, s.ch, 0);
    }
    TRY(weft_host_wait(NOW, s.ch, 0, 0, WEFT_MORE, 1, NULL, 0));
    expect(ME, s, INBOX, from(0, 0));
    return WEFT_OK;
}

static weft_status sync_much_later(host *h)
{
    stage s = h->stage;
    fill(ME, s, 0, from(s.rank, 0));
    TRY(weft_host_put(NOW, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal(), 0));
    compute();
    TRY(s.fixed ? weft_host_barrier(NOW, s.ch, 0, 0) : weft_host_sync(NOW, s.ch, 0, 0));
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

/* A broadcast. The data is free when the call returns, and has not arrived. */
static weft_status multicast_then_sync(host *h)
{
    stage s = h->stage;
    fill(ME, s, 0, from(s.rank, 0));
    if (s.rank == 0)
        TRY(weft_host_multicast_store(NOW, s.ch, chunk(s, INBOX), s.words, CHUNK, weft_no_signal(),
                                      0));
    TRY(s.fixed ? weft_host_barrier(NOW, s.ch, 0, 0) : weft_host_sync(NOW, s.ch, 0, 0));
    expect(ME, s, INBOX, from(0, 0));
    return WEFT_OK;
}

/* In an all-reduce, a rank writes its next input while others may be reading the last. */
static weft_status input_replaced_early(host *h)
{
    stage s = h->stage;
    for (uint32_t i = 0; i < 3; i++) {
        fill(ME, s, 0, from(s.rank, i));
        TRY(weft_host_barrier(NOW, s.ch, 0, 0));
        TRY(weft_host_multicast_load_reduce(NOW, s.ch, words_of(s, 1), chunk(s, 0), CHUNK / 4,
                                            WEFT_U32, WEFT_MAX, 0));
        expect(ME, s, 1, from(s.size - 1, i));
        if (s.fixed)
            TRY(weft_host_barrier(NOW, s.ch, 0, 0));
    }
    return WEFT_OK;
}

/* An index of words is scaled twice. */
static weft_status host_get_past_the_end(host *h)
{
    stage s = h->stage;
    weft_ref theirs = weft_at(s.box, INBOX * CHUNK * (s.fixed ? 1 : 4));
    fill(ME, s, INBOX, from(s.rank, 0));
    TRY(weft_host_barrier(NOW, s.ch, 0, 0));
    if (s.rank == 1) {
        TRY(weft_host_get(NOW, s.ch, 0, chunk(s, 1), theirs, CHUNK, 0));
        TRY(weft_host_flush(NOW, s.ch, 0));
        expect(ME, s, 1, from(0, 0));
    }
    return WEFT_OK;
}

/* The window is replaced by a larger one, and the old view is kept. */
static weft_status grow(host *h, stage *s)
{
    weft_window *old = h->window;
    TRY(weft_window_alloc(h->team, CHUNK * 2 * CHUNKS, &h->options, &h->window));
    weft_window_free(old);
    s->words = weft_window_pointer(h->window, s->rank);
    fill(ME, *s, 0, from(s->rank, 0));
    return s->fixed ? weft_window_view(h->window, WEFT_SIDE_DEFAULT, &s->box) : WEFT_OK;
}

static weft_status stale_view_in_a_kernel(host *h)
{
    stage s = h->stage;
    TRY(grow(h, &s));
    launch(PASS_ON, s);
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

static weft_status stale_view_on_the_host(host *h)
{
    stage s = h->stage;
    TRY(grow(h, &s));
    TRY(weft_host_put(NOW, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, ADD_ONE, 0));
    TRY(weft_host_wait(NOW, s.ch, s.prev, 0, WEFT_MORE, 1, NULL, 0));
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

/* A staging window goes while a put may still be reading it. */
static weft_status freed_before_the_flush(host *h)
{
    stage s = h->stage, staging = s;
    weft_window *window;
    TRY(weft_window_alloc(h->team, CHUNK, &h->options, &window));
    TRY(weft_window_view(window, WEFT_SIDE_DEFAULT, &staging.box));
    staging.words = weft_window_pointer(window, s.rank);
    fill(ME, staging, 0, from(s.rank, 0));
    weft_ref source = chunk(staging, 0);
    TRY(weft_host_put(NOW, s.ch, s.next, chunk(s, INBOX), source, CHUNK, ADD_ONE, 0));
    if (s.fixed)
        TRY(weft_host_flush(NOW, s.ch, 0));
    weft_window_free(window);
    TRY(weft_host_wait(NOW, s.ch, s.prev, 0, WEFT_GE, 1, NULL, 0));
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

static weft_status use_window(const host *h, const weft_window *window)
{
    stage s = h->stage;
    TRY(weft_window_view(window, WEFT_SIDE_DEFAULT, &s.box));
    s.words = weft_window_pointer(window, s.rank);
    fill(ME, s, 0, from(s.rank, 0));
    launch(PASS_ON, s);
    expect(ME, s, INBOX, from(s.prev, 0));
    return WEFT_OK;
}

/* Each rank asks for its own share of 21 chunks. */
static weft_status window_sizes_differ(host *h)
{
    size_t share = h->stage.rank == 0 || h->stage.fixed ? 11 : 10;
    weft_window *window;
    TRY(weft_window_alloc(h->team, share * CHUNK, &h->options, &window));
    return use_window(h, window);
}

/* Rank 0 alone makes channels for its log, as if that were no collective call. */
static weft_status call_order_differs(host *h)
{
    weft_channels *log;
    weft_window *window;
    if (h->stage.rank == 0 || h->stage.fixed)
        TRY(weft_channels_create(h->team, NULL, &log));
    TRY(weft_window_alloc(h->team, CHUNKS * CHUNK, &h->options, &window));
    return use_window(h, window);
}

/* A reply is awaited before the request has gone. */
static weft_status host_wait_cycle(host *h)
{
    stage s = h->stage;
    uint64_t seen = 0;
    weft_signal mine = weft_signal_set(1, 10 + (uint64_t)s.rank);
    if (s.fixed)
        TRY(weft_host_notify(NOW, s.ch, s.next, mine, 0));
    TRY(weft_host_wait(NOW, s.ch, s.prev, 1, WEFT_NE, 0, &seen, 0));
    if (!s.fixed)
        TRY(weft_host_notify(NOW, s.ch, s.next, mine, 0));
    expect_value(ME, s, 0, seen, 10 + (uint64_t)s.prev);
    return WEFT_OK;
}

/* clang-format off */
#define ENTRY(name, ranks) {#name, ranks, 0, name}
/* clang-format on */

const program host_programs[] = {
    ENTRY(host_source_reused, 2),     ENTRY(host_values_unordered, 2),
    ENTRY(meet_for_barrier, 2),       ENTRY(multicast_then_sync, 3),
    ENTRY(input_replaced_early, 2),   ENTRY(host_get_past_the_end, 2),
    ENTRY(stale_view_in_a_kernel, 2), ENTRY(stale_view_on_the_host, 2),
    ENTRY(freed_before_the_flush, 2), ENTRY(window_sizes_differ, 2),
    ENTRY(call_order_differs, 2),     ENTRY(host_wait_cycle, 2),
    ENTRY(flag_polled_by_hand, 2),    ENTRY(source_reused_much_later, 2),
    ENTRY(sync_much_later, 2),        {NULL, 0, 0, NULL},
};
