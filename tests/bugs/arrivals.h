/* The target reads data that nothing has shown to have arrived. */
#ifndef TESTS_BUGS_ARRIVALS_H
#define TESTS_BUGS_ARRIVALS_H

#include "stage.h"

WEFT_FN void sync_for_barrier(weft_group g, stage s)
{
    weft_ref mine = chunk(s, INBOX + (uint32_t)s.rank);
    fill(g, s, 0, from(s.rank, 0));
    for (int peer = 0; peer < s.size; peer++)
        weft_put(g, s.ch, peer, mine, chunk(s, 0), CHUNK, weft_no_signal());
    if (s.fixed)
        weft_barrier(g, s.ch, 0);
    else
        weft_sync(g, s.ch, 0);
    for (int peer = 0; peer < s.size; peer++)
        expect(g, s, INBOX + (uint32_t)peer, from(peer, 0));
}

WEFT_FN void flush_for_quiet(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    if (s.fixed)
        weft_quiet(g, s.ch);
    else
        weft_flush(g, s.ch);
    weft_sync(g, s.ch, 0);
    expect(g, s, INBOX, from(s.prev, 0));
}

/* A counter says that the source is free, not that the data is there. */
WEFT_FN void counter_for_quiet(weft_group g, stage s)
{
    weft_signal none = weft_no_signal();
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, none, weft_counting(0));
    if (s.fixed)
        weft_quiet(g, s.ch);
    else
        weft_wait_counter(g, s.ch, 0, WEFT_MORE, 1, NULL);
    weft_sync(g, s.ch, 0);
    expect(g, s, INBOX, from(s.prev, 0));
}

WEFT_FN void barrier_on_another_channel(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.other, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    weft_barrier(g, s.fixed ? s.other : s.ch, 0);
    expect(g, s, INBOX, from(s.prev, 0));
}

/* The last put's signal is meant to stand for both. */
WEFT_FN void weak_signal_for_two(weft_group g, stage s)
{
    weft_flags flags = s.fixed ? 0 : WEFT_WEAK;
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        fill(g, s, 1, from(0, 1));
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
        weft_put(g, s.ch, 1, chunk(s, INBOX + 1), chunk(s, 1), CHUNK, ADD_ONE, flags);
    } else {
        weft_wait_more(g, s.ch, 0, 0, 1);
        expect(g, s, INBOX, from(0, 0));
        expect(g, s, INBOX + 1, from(0, 1));
    }
}

/* Each put has its own signal, but a count of one does not say which has come. */
WEFT_FN void weak_signals_counted(weft_group g, stage s)
{
    weft_flags flags = s.fixed ? 0 : WEFT_WEAK;
    for (uint32_t i = 0; i < 4; i++) {
        if (s.rank == 0) {
            fill(g, s, i, from(0, i));
            weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, i), CHUNK, ADD_ONE, flags);
        } else {
            weft_wait_more(g, s.ch, 0, 0, 1);
            expect(g, s, INBOX + i, from(0, i));
        }
    }
}

/* One channel for data, and one for control. */
WEFT_FN void signal_on_another_channel(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    if (s.fixed)
        weft_quiet(g, s.ch);
    weft_notify(g, s.other, s.next, ADD_ONE);
    weft_wait_more(g, s.other, s.prev, 0, 1);
    expect(g, s, INBOX, from(s.prev, 0));
}

/* Rank 0 tells a coordinator that it has written, which tells the reader. */
WEFT_FN void signal_by_a_third_rank(weft_group g, stage s)
{
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        weft_put(g, s.ch, 2, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
        if (s.fixed)
            weft_quiet(g, s.ch);
    } else {
        weft_wait_more(g, s.ch, s.prev, 0, 1);
    }
    if (s.rank == 2)
        expect(g, s, INBOX, from(0, 0));
    else
        weft_notify(g, s.ch, s.next, ADD_ONE);
}

WEFT_FN void flag_by_put_value(weft_group g, stage s)
{
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
        if (s.fixed)
            weft_fence(g, s.ch, 1);
        weft_put_value(g, s.ch, 1, chunk(s, FLAG), 1, 8, weft_no_signal());
    } else {
        weft_wait_word(g, s.ch, 0, chunk(s, FLAG), WEFT_EQ, 1, NULL);
        expect(g, s, INBOX, from(0, 0));
    }
}

/* Workers count themselves in at rank 0. */
WEFT_FN void flag_by_atomic(weft_group g, stage s)
{
    if (s.rank > 0) {
        weft_ref mine = chunk(s, INBOX + (uint32_t)s.rank);
        fill(g, s, 0, from(s.rank, 0));
        weft_put(g, s.ch, 0, mine, chunk(s, 0), CHUNK, weft_no_signal());
        if (s.fixed)
            weft_fence(g, s.ch, 0);
        weft_atomic64(g, s.ch, 0, chunk(s, FLAG), WEFT_ADD, 1, NULL);
        return;
    }
    weft_wait_word(g, s.ch, WEFT_ANY, chunk(s, FLAG), WEFT_GE, (uint64_t)s.size - 1, NULL);
    for (int peer = 1; peer < s.size; peer++)
        expect(g, s, INBOX + (uint32_t)peer, from(peer, 0));
}

WEFT_FN void fence_to_another_rank(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    weft_fence(g, s.ch, s.fixed ? s.next : s.prev);
    weft_put_value(g, s.ch, s.next, chunk(s, FLAG), 1, 8, weft_no_signal());
    weft_wait_word(g, s.ch, s.prev, chunk(s, FLAG), WEFT_NE, 0, NULL);
    expect(g, s, INBOX, from(s.prev, 0));
}

/* The bytes of a put are taken to arrive in order. */
WEFT_FN void flag_in_the_last_word(weft_group g, stage s)
{
    weft_signal signal = s.fixed ? ADD_ONE : weft_no_signal();
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, signal);
        return;
    }
    if (s.fixed)
        weft_wait_more(g, s.ch, 0, 0, 1);
    else
        weft_wait_word(g, s.ch, 0, weft_at(s.box, (INBOX + 1) * CHUNK - 8), WEFT_NE, 0, NULL);
    expect(g, s, INBOX, from(0, 0));
}

/* A header goes as a packet, behind the body. */
WEFT_FN void packet_as_a_flag(weft_group g, stage s)
{
    weft_signal signal = s.fixed ? ADD_ONE : weft_no_signal();
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, signal);
        weft_packet_put(g, s.ch, 1, chunk(s, FLAG), words_of(s, 0), 4, 1);
        return;
    }
    weft_packet_wait(g, s.ch, 0, words_of(s, 1), chunk(s, FLAG), 4, 1);
    if (s.fixed)
        weft_wait_more(g, s.ch, 0, 0, 1);
    expect_value(g, s, CHUNK, *words_of(s, 1), word_of(from(0, 0), 0));
    expect(g, s, INBOX, from(0, 0));
}

/* A lock at rank 0 guards a count there, and may be released before the count is written. */
WEFT_FN void unlock_without_a_fence(weft_group g, stage s)
{
    uint64_t count = 0;
    for (int turn = 0; turn < 2; turn++) {
        for (uint64_t holder = 1; holder;)
            if (weft_compare_swap64(g, s.ch, 0, chunk(s, FLAG), 0, 1, &holder) != WEFT_OK)
                return;
        weft_get_value(g, s.ch, 0, chunk(s, INBOX), 8, &count);
        weft_put_value(g, s.ch, 0, chunk(s, INBOX), count + 1, 8, weft_no_signal());
        if (s.fixed)
            weft_fence(g, s.ch, 0);
        weft_atomic64(g, s.ch, 0, chunk(s, FLAG), WEFT_SWAP, 0, NULL);
    }
    weft_barrier(g, s.ch, 0);
    weft_get_value(g, s.ch, 0, chunk(s, INBOX), 8, &count);
    expect_value(g, s, INBOX * CHUNK, count, 2 * (uint64_t)s.size);
}

/* The first signal is taken to be rank 1's. */
WEFT_FN void one_slot_for_two_senders(weft_group g, stage s)
{
    if (s.rank > 0) {
        weft_signal signal = weft_signal_add(s.fixed ? (uint32_t)s.rank : 0, 1);
        fill(g, s, 0, from(s.rank, 0));
        weft_put(g, s.ch, 0, chunk(s, INBOX + (uint32_t)s.rank), chunk(s, 0), CHUNK, signal);
    }
    for (int peer = 1; s.rank == 0 && peer < s.size; peer++) {
        weft_wait_more(g, s.ch, peer, s.fixed ? (uint32_t)peer : 0, 1);
        expect(g, s, INBOX + (uint32_t)peer, from(peer, 0));
    }
}

/* From the second round on, the first round's signal satisfies the wait. */
WEFT_FN void stale_threshold(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 2; i++) {
        fill(g, s, i, from(s.rank, i));
        weft_put(g, s.ch, s.next, chunk(s, INBOX + i), chunk(s, i), CHUNK, ADD_ONE);
        weft_wait(g, s.ch, s.prev, 0, WEFT_GE, s.fixed ? i + 1 : 1, NULL);
        expect(g, s, INBOX + i, from(s.prev, i));
    }
}

/* The same for packets. */
WEFT_FN void stale_epoch(weft_group g, stage s)
{
    for (uint32_t i = 0, epoch = 1; i < 2; i++, epoch = s.fixed ? weft_epoch_next(epoch) : epoch) {
        fill(g, s, 0, from(s.rank, i));
        weft_packet_put(g, s.ch, s.next, chunk(s, INBOX), words_of(s, 0), CHUNK, epoch);
        weft_packet_wait(g, s.ch, s.prev, words_of(s, 1), chunk(s, INBOX), CHUNK, epoch);
        expect(g, s, 1, from(s.prev, i));
        weft_barrier(g, s.ch, 0);
    }
}

#endif
