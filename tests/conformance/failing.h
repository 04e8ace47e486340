/* Cases about handles, mistakes and deadlines. */
#include "stage.h"

WEFT_FN void handles_answer_questions(const stage *s)
{
    weft_view pad = weft_pad(s->window);
    for (int rank = 0; rank < s->size; rank++) {
        const bool mapped = s->mapped >> rank & 1;
        uint64_t last = 1;
        EXPECT_EQ(weft_route_to(s->ch, s->window, rank),
                  s->direct >> rank & 1 ? WEFT_ROUTE_DIRECT : s->route);
        EXPECT(!weft_pointer(s->window, rank) == !mapped && !weft_pointer(pad, rank) == !mapped);
        EXPECT_EQ(weft_bytes(s->window, rank), GROUPS * SLICE);
        EXPECT(weft_bytes(pad, rank) >= 2048);
        EACH_I(weft_pointer(pad, rank) ? 2048 / 8 : 0)
            EXPECT_EQ(((uint64_t *)weft_pointer(pad, rank))[i], 0);
        OK(weft_get_value(s->g, s->ch, rank, weft_at(pad, 2048 - 8), 8, &last));
        EXPECT_EQ(last, 0);
    }
    EXPECT(weft_local(s->window) == weft_pointer(s->window, s->me));
    EXPECT_EQ(weft_route_to(s->ch, s->window, s->size), WEFT_ROUTE_NONE);
    EXPECT(!weft_pointer(s->window, -1) && !weft_pointer(weft_pad(pad), 0));
    EXPECT_EQ(weft_channel_count(s->ch), 2 * GROUPS);
    EXPECT(weft_channel_at(s->ch, 0).table == s->common.table);
    EXPECT_EQ(weft_size(weft_channel_at(s->ch, 2 * GROUPS)), 0);

    /* The group's ranks are 0 to size - 1, once each. */
    words_on(s, s->me, 0)[weft_group_rank(s->g)]++;
    weft_group_sync(s->g);
    for (uint32_t i = 0; i <= weft_group_size(s->g); i++)
        EXPECT_EQ(words_on(s, s->me, 0)[i], i < weft_group_size(s->g));
}

/* Through one call site each, which keeps the test quick to compile. */
WF_COLD weft_status try_put(const stage *s, weft_channel ch, int peer, weft_ref to, weft_ref from,
                            uint64_t bytes, weft_signal signal, weft_flags flags)
{
    return weft_put(s->g, ch, peer, to, from, bytes, signal, flags);
}

WEFT_FN void bad_puts(const stage *s, weft_ref to, weft_ref from, weft_ref last)
{
    const weft_signal none = weft_no_signal(), add = weft_signal_add(0, 1);
    const weft_channel null = {WF_NULL, 0};
    const weft_ref nowhere = wf_nowhere(0), huge = weft_at(s->window, ~(uint64_t)0 - 3);
    EXPECT_EQ(try_put(s, s->ch, s->next, last, from, 9, add, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, last, 9, add, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, huge, from, 8, add, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, ~(uint64_t)0, add, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->size, to, from, 8, add, 0), WEFT_BAD_RANK);
    EXPECT_EQ(try_put(s, s->ch, WEFT_ANY, to, from, 0, none, 0), WEFT_BAD_RANK);
    EXPECT_EQ(try_put(s, null, 0, to, from, 8, add, 0), WEFT_INVALID);
    EXPECT_EQ(try_put(s, s->ch, s->next, nowhere, from, 8, add, 0), WEFT_INVALID);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, nowhere, 8, add, 0), WEFT_INVALID);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, add, 16), WEFT_INVALID);
    /* A bad signal or counter stops the data too. */
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, weft_signal_add(SIGNALS, 1), 0),
              WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, weft_signal_set_at(huge, 1), 0),
              WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, weft_signal_add_at(at(s, 4), 1), 0),
              WEFT_MISALIGNED);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, weft_signal_add_at(nowhere, 1), 0),
              WEFT_INVALID);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, none, weft_counting(COUNTERS)),
              WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_put(s, s->ch, s->next, to, from, 8, none, weft_counting(~0U)),
              WEFT_OUT_OF_BOUNDS);
    /* Another side's handle is not followed. */
    weft_ref foreign = to;
    foreign.view.id ^= (uint64_t)1 << WF_ID_SIDE_SHIFT;
    foreign.view.table = (const void *)8;
    EXPECT_EQ(try_put(s, s->ch, s->next, foreign, from, 8, add, 0), WEFT_INVALID);
}

WEFT_FN void mistakes_get_a_status_and_write_nothing(const stage *s)
{
    const weft_ref to = at(s, 64), from = at(s, HALF),
                   last = weft_at(s->window, GROUPS * SLICE - 8);
    const weft_channel null = {WF_NULL, 0};
    uint64_t value = 5;
    uint8_t *data = bytes_on(s, s->me, HALF);
    EACH_I(64)
        data[i] = 0xee;
    bad_puts(s, to, from, last);
    EXPECT_EQ(weft_get(s->g, s->ch, s->next, last, from, 16), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_put_value(s->g, s->ch, s->next, to, 1, 9, weft_no_signal()), WEFT_INVALID);
    EXPECT_EQ(weft_get_value(s->g, s->ch, s->next, to, 0, &value), WEFT_INVALID);
    EXPECT_EQ(weft_notify(s->g, s->ch, -2, weft_signal_add(0, 1)), WEFT_BAD_RANK);
    EXPECT_EQ(weft_atomic64(s->g, s->ch, s->next, at(s, 68), WEFT_ADD, 1, &value), WEFT_MISALIGNED);
    EXPECT_EQ(weft_atomic64(s->g, s->ch, s->next, to, (weft_atomic)WEFT_MAX, 1, &value),
              WEFT_INVALID);
    EXPECT_EQ(try_any(s, s->ch, 0, 0, WEFT_EQ, 0, WF_NULL, 0), WEFT_INVALID);
    EXPECT_EQ(try_any(s, null, 0, 1, WEFT_EQ, 0, WF_NULL, 0), WEFT_INVALID);
    EXPECT_EQ(try_any(s, s->ch, 1, SIGNALS, WEFT_EQ, 0, WF_NULL, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(try_any(s, s->ch, 2, ~0U, WEFT_EQ, 0, WF_NULL, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_packet_put(s->g, s->ch, s->next, last, data, 5, 1), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_packet_put(s->g, s->ch, s->next, to, data, 4, 0), WEFT_INVALID);
    EXPECT_EQ(weft_packet_put(s->g, s->ch, s->next, to, WF_NULL, 4, 1), WEFT_INVALID);
    EXPECT_EQ(weft_packet_wait(s->g, s->ch, s->prev, data, to, 4, 0), WEFT_INVALID);
    EXPECT_EQ(weft_packet_wait(s->g, s->ch, s->prev, data, at(s, 4), 4, 1), WEFT_MISALIGNED);
    EXPECT_EQ(weft_wait_more(s->g, s->ch, s->prev, SIGNALS, 1), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_wait_more(s->g, s->ch, s->size, 0, 1), WEFT_BAD_RANK);
    EXPECT_EQ(weft_wait_more(s->g, null, WEFT_ANY, 0, 1), WEFT_INVALID);
    EXPECT_EQ(weft_wait(s->g, s->ch, s->prev, 0, (weft_compare)7, 1, WF_NULL), WEFT_INVALID);
    EXPECT_EQ(weft_wait_word(s->g, s->ch, s->prev, last, WEFT_MORE, 1, WF_NULL),
              WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_wait_counter(s->g, s->ch, COUNTERS, WEFT_EQ, 1, WF_NULL), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_signal_reset(s->g, s->ch, SIGNALS, 1), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_barrier(s->g, s->ch, BARRIERS), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(weft_sync(s->g, null, 0), WEFT_INVALID);
    EXPECT_EQ(weft_quiet(s->g, null), WEFT_INVALID);
    EXPECT_EQ(weft_fence(s->g, s->ch, s->size), WEFT_BAD_RANK);
    EXPECT_EQ(value, 5);

    /* They hold up no wait, either. */
    meet(s);
    EACH_I(32)
        EXPECT_EQ(words_on(s, s->me, 0)[i], 0);
    EXPECT_EQ(*(uint64_t *)((char *)weft_pointer(s->window, s->me) + last.offset), 0);
    OK(weft_wait(s->g, s->ch, s->prev, 0, WEFT_EQ, 0, WF_NULL, WEFT_TRY));
}

WEFT_FN void a_deadline_ends_a_wait_and_is_latched(const stage *s)
{
    const weft_flags soon = weft_within(0.002);
    uint64_t seen = 0;
    if (s->group != 0)
        return;
    OK(weft_signal_reset(s->g, s->ch, 5, 41));
    EXPECT_EQ(weft_wait(s->g, s->ch, s->next, 5, WEFT_GE, 42, &seen, soon), WEFT_TIMEOUT);
    EXPECT_EQ(seen, 41);
    /* Only waits on that rank are affected, and only if what they want has not come. */
    EXPECT_EQ(weft_wait_more(s->g, s->ch, s->next, 0, 1, WEFT_TRY), WEFT_TIMEOUT);
    EXPECT_EQ(weft_wait_more(s->g, s->ch, s->next, 0, 1, weft_within(1e6)), WEFT_TIMEOUT);
    EXPECT_EQ(weft_wait_more(s->g, s->ch, s->me, 0, 1, WEFT_TRY), WEFT_AGAIN);
    EXPECT_EQ(weft_wait_more(s->g, s->ch, WEFT_ANY, 0, 1, WEFT_TRY), WEFT_AGAIN);
    OK(weft_wait(s->g, s->ch, s->next, 5, WEFT_EQ, 41, WF_NULL));

    /* Either of these latches WEFT_ANY. */
    EXPECT_EQ(s->me % 2
                  ? try_any(s, s->ch, 0, SIGNALS, WEFT_MORE, 1, WF_NULL, soon)
                  : weft_wait_word(s->g, s->ch, WEFT_ANY, at(s, 0), WEFT_NE, 0, WF_NULL, soon),
              WEFT_TIMEOUT);
    /* Only one word is missing, and the whole group hears of it. */
    EACH_I(100)
        words_on(s, s->me, 0)[i] = (uint64_t)(i != 70) << 32;
    EXPECT_EQ(weft_packet_wait(s->g, s->ch, WEFT_ANY, bytes_on(s, s->me, HALF), at(s, 0), 400, 1),
              WEFT_TIMEOUT);
    if (s->me == 0)
        EXPECT_EQ(weft_barrier(s->g, s->ch, 0, weft_within(1)), WEFT_TIMEOUT);
}

/* Rank 0 finds the others missing; then all meet, twice, and nobody is let through early. */
WEFT_FN void a_barrier_can_be_tried_again(const stage *s)
{
    if (s->me == 0) {
        for (int tries = 0; tries < 3; tries++)
            EXPECT_EQ(weft_barrier(s->g, s->ch, 1, WEFT_TRY), WEFT_AGAIN);
    }
    meet(s);
    OK(weft_barrier(s->g, s->ch, 1));
    if (s->me == 1)
        EXPECT_EQ(weft_sync(s->g, s->ch, 1, WEFT_TRY), WEFT_AGAIN);
    meet(s);
    OK(weft_sync(s->g, s->ch, 1));
}

WEFT_FN void statistics_count_calls_and_bytes(const stage *s)
{
    for (uint64_t bytes = 100; bytes <= 300; bytes += 100)
        OK(try_put(s, s->ch, s->next, at(s, HALF), at(s, 0), bytes, weft_signal_add(0, 1), 0));
    OK(weft_wait_more(s->g, s->ch, s->prev, 0, 3));
}

/* The host aborts the team once it sees the first wait. */
WEFT_FN void abort_ends_every_wait(const stage *s)
{
    const weft_flags never = weft_within(100);
    EXPECT_EQ(weft_wait(s->g, s->ch, s->prev, 6, WEFT_GE, 99, WF_NULL, never), WEFT_ABORTED);
    EXPECT_EQ(weft_wait_word(s->g, s->ch, WEFT_ANY, at(s, 0), WEFT_NE, 0, WF_NULL, never),
              WEFT_ABORTED);
    EXPECT_EQ(try_any(s, s->ch, 0, SIGNALS, WEFT_GE, 99, WF_NULL, never), WEFT_ABORTED);
    EXPECT_EQ(weft_wait_counter(s->g, s->ch, 0, WEFT_NE, 0, WF_NULL, never), WEFT_ABORTED);
    EXPECT_EQ(
        weft_packet_wait(s->g, s->ch, s->next, bytes_on(s, s->me, HALF), at(s, 0), 400, 1, never),
        WEFT_ABORTED);
    if (s->me == 0)
        EXPECT_EQ(weft_barrier(s->g, s->ch, 0, never), WEFT_ABORTED);
}
