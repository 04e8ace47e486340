/* Two writes, or a write and a read, that nothing orders. */
#ifndef TESTS_BUGS_RACES_H
#define TESTS_BUGS_RACES_H

#include "stage.h"

/* A default value, and then the real one. */
WEFT_FN void two_puts_without_a_fence(weft_group g, stage s)
{
    if (s.rank == 0) {
        fill(g, s, 0, from(0, 0));
        fill(g, s, 1, from(0, 1));
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
        if (s.fixed)
            weft_fence(g, s.ch, 1);
        weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 1), CHUNK, ADD_ONE);
    } else {
        weft_wait_more(g, s.ch, 0, 0, 1);
        expect(g, s, INBOX, from(0, 1));
    }
}

/* In a gather, each part is one word too long. */
WEFT_FN void parts_overlap(weft_group g, stage s)
{
    weft_ref mine = chunk(s, INBOX + (uint32_t)s.rank);
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank > 0)
        weft_put(g, s.ch, 0, mine, chunk(s, 0), s.fixed ? CHUNK : CHUNK + 4, ADD_ONE);
    else
        weft_wait_more(g, s.ch, WEFT_ANY, 0, (uint64_t)s.size - 1);
    for (int peer = 1; s.rank == 0 && peer < s.size; peer++)
        expect(g, s, INBOX + (uint32_t)peer, from(peer, 0));
}

/* Rank 0 hands the right to write rank 2's buffer to rank 1, with its own put on the way. */
WEFT_FN void handed_over_early(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank == 0) {
        weft_put(g, s.ch, 2, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
        if (s.fixed)
            weft_quiet(g, s.ch);
        weft_notify(g, s.ch, 1, ADD_ONE);
    } else if (s.rank == 1) {
        weft_wait_more(g, s.ch, 0, 0, 1);
        weft_put(g, s.ch, 2, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    }
    weft_barrier(g, s.ch, 0);
    if (s.rank == 2)
        expect(g, s, INBOX, from(1, 0));
}

/* Two ranks post their results in one place. The second has had more to do. */
WEFT_FN void both_write_and_quiet(weft_group g, stage s)
{
    uint32_t place = INBOX + (s.fixed ? (uint32_t)s.rank : 0);
    fill(g, s, 0, from(s.rank, 0));
    for (uint32_t i = 0; s.rank == 2 && i < 4; i++) {
        weft_get(g, s.ch, 0, chunk(s, 2), chunk(s, 1), CHUNK);
        weft_flush(g, s.ch);
    }
    if (s.rank > 0) {
        weft_put(g, s.ch, 0, chunk(s, place), chunk(s, 0), CHUNK, weft_no_signal());
        weft_quiet(g, s.ch);
    }
    weft_sync(g, s.ch, 0);
    if (s.rank == 0)
        expect(g, s, s.fixed ? INBOX + 2 : INBOX, from(2, 0));
}

/* A total is given its first value, and then added to. */
WEFT_FN void atomic_after_put(weft_group g, stage s)
{
    weft_put_value(g, s.ch, s.next, chunk(s, INBOX), 100, 8, weft_no_signal());
    if (s.fixed)
        weft_fence(g, s.ch, s.next);
    weft_atomic64(g, s.ch, s.next, chunk(s, INBOX), WEFT_ADD, 5, NULL);
    weft_barrier(g, s.ch, 0);
    expect_value(g, s, INBOX * CHUNK, *words_of(s, INBOX), 105);
}

/* The message has arrived, which does not mean that it has been read. */
WEFT_FN void no_back_pressure(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 4; i++) {
        if (s.rank == 0) {
            fill(g, s, 0, from(0, i));
            weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, 0), CHUNK, ADD_ONE);
            weft_quiet(g, s.ch);
        } else {
            weft_wait_more(g, s.ch, 0, 0, 1);
            expect(g, s, INBOX, from(0, i));
        }
        if (s.fixed && s.rank == 0)
            weft_wait_more(g, s.ch, 1, 0, 1);
        else if (s.fixed)
            weft_notify(g, s.ch, 0, ADD_ONE);
    }
}

/* Two buffers by turns do for a pair. In a ring of three, a rank can be two steps ahead. */
WEFT_FN void too_few_buffers(weft_group g, stage s)
{
    uint32_t buffers = s.fixed ? (uint32_t)s.size : 2;
    for (uint32_t i = 0; i < 8; i++) {
        fill(g, s, 0, from(s.rank, i));
        weft_put(g, s.ch, s.next, chunk(s, INBOX + i % buffers), chunk(s, 0), CHUNK, ADD_ONE);
        weft_quiet(g, s.ch);
        weft_wait_more(g, s.ch, s.prev, 0, 1);
        expect(g, s, INBOX + i % buffers, from(s.prev, i));
    }
}

/* The next epoch replaces packets that the peer has not read. */
WEFT_FN void one_buffer_of_packets(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 4; i++) {
        weft_ref inbox = chunk(s, INBOX + (s.fixed ? i % 2 * 2 : 0));
        fill(g, s, 0, from(s.rank, i));
        weft_packet_put(g, s.ch, s.next, inbox, words_of(s, 0), CHUNK, i + 1);
        if (weft_packet_wait(g, s.ch, s.prev, words_of(s, 1), inbox, CHUNK, i + 1) != WEFT_OK)
            return;
        expect(g, s, 1, from(s.prev, i));
    }
}

/* A slow rank wipes what a fast one has sent. */
WEFT_FN void zeroed_without_a_barrier(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 2; i++) {
        fill(g, s, INBOX, 0);
        if (s.fixed)
            weft_barrier(g, s.ch, 0);
        fill(g, s, 0, from(s.rank, i));
        weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, ADD_ONE);
        weft_wait_more(g, s.ch, s.prev, 0, 1);
        expect(g, s, INBOX, from(s.prev, i));
        weft_barrier(g, s.ch, 0);
    }
}

/* The first sender starts the count at one, and the second adds to it. */
WEFT_FN void set_races_add(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank == 1) {
        weft_signal signal = s.fixed ? weft_signal_add(3, 1) : weft_signal_set(3, 1);
        weft_put(g, s.ch, 0, chunk(s, INBOX), chunk(s, 0), CHUNK, signal);
    } else if (s.rank == 2) {
        weft_put(g, s.ch, 0, chunk(s, INBOX + 1), chunk(s, 0), CHUNK, weft_signal_add(3, 1));
    } else if (weft_wait(g, s.ch, WEFT_ANY, 3, WEFT_GE, 2, NULL) == WEFT_OK) {
        expect(g, s, INBOX, from(1, 0));
        expect(g, s, INBOX + 1, from(2, 0));
    }
}

/* Sequence numbers in a word of the window, which can go backwards. */
WEFT_FN void weak_sets_race(weft_group g, stage s)
{
    weft_flags flags = s.fixed ? 0 : WEFT_WEAK;
    for (uint32_t i = 0; i < 3; i++) {
        weft_signal number = weft_signal_set_at(chunk(s, FLAG), i + 1);
        if (s.rank == 0) {
            fill(g, s, i, from(0, i));
            weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, i), CHUNK, number, flags);
        } else if (weft_wait_word(g, s.ch, 0, chunk(s, FLAG), WEFT_GE, i + 1, NULL) == WEFT_OK) {
            expect(g, s, INBOX + i, from(0, i));
        }
    }
}

/* The receiver asks for the next message, and only then clears its signal. */
WEFT_FN void reset_races_a_signal(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 3; i++) {
        if (s.rank == 0) {
            fill(g, s, i, from(0, i));
            weft_put(g, s.ch, 1, chunk(s, INBOX), chunk(s, i), CHUNK, weft_signal_add(2, 1));
            weft_wait_more(g, s.ch, 1, 0, 1);
            continue;
        }
        if (weft_wait(g, s.ch, 0, 2, WEFT_GE, 1, NULL) != WEFT_OK)
            return;
        expect(g, s, INBOX, from(0, i));
        if (s.fixed)
            weft_signal_reset(g, s.ch, 2, 0);
        weft_notify(g, s.ch, 0, ADD_ONE);
        if (!s.fixed)
            weft_signal_reset(g, s.ch, 2, 0);
    }
}

#endif
