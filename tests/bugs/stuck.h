/* Waits that never end, and calls that are refused. */
#ifndef TESTS_BUGS_STUCK_H
#define TESTS_BUGS_STUCK_H

#include "stage.h"

/* Every rank receives before it sends. */
WEFT_FN void wait_cycle(weft_group g, stage s)
{
    bool starts = s.fixed && s.rank == 0;
    fill(g, s, 0, from(s.rank, 0));
    if (!starts && weft_wait_more(g, s.ch, s.prev, 0, 1) != WEFT_OK)
        return;
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, ADD_ONE);
    if (starts)
        weft_wait_more(g, s.ch, s.prev, 0, 1);
    expect(g, s, INBOX, from(s.prev, 0));
}

/* The root counts itself among the senders. They have gone on to weft_team_meet. */
WEFT_FN void waits_for_one_too_many(weft_group g, stage s)
{
    uint64_t senders = (uint64_t)s.size - s.fixed;
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank > 0)
        weft_put(g, s.ch, 0, chunk(s, INBOX + (uint32_t)s.rank), chunk(s, 0), CHUNK, ADD_ONE);
    else if (weft_wait_more(g, s.ch, WEFT_ANY, 0, senders) == WEFT_OK)
        for (int peer = 1; peer < s.size; peer++)
            expect(g, s, INBOX + (uint32_t)peer, from(peer, 0));
}

/* The count can pass the value between two looks. */
WEFT_FN void equal_is_skipped(weft_group g, stage s)
{
    weft_compare compare = s.fixed ? WEFT_GE : WEFT_EQ;
    for (uint32_t i = 0; i < 3; i++) {
        if (s.rank == 0) {
            fill(g, s, i, from(0, i));
            weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, i), CHUNK, ADD_ONE);
        } else if (weft_wait(g, s.ch, 0, 0, compare, i + 1, NULL) == WEFT_OK) {
            expect(g, s, INBOX + i, from(0, i));
        }
    }
}

WEFT_FN void barrier_indices_differ(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    if (weft_barrier(g, s.ch, s.fixed ? 0 : (uint32_t)s.rank) == WEFT_OK)
        expect(g, s, INBOX, from(s.prev, 0));
}

/* A rank with no work returns early. */
WEFT_FN void barrier_skipped(weft_group g, stage s)
{
    if (s.rank == 2 && !s.fixed)
        return;
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank < 2)
        weft_put(g, s.ch, 1 - s.rank, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    if (weft_barrier(g, s.ch, 0) == WEFT_OK && s.rank < 2)
        expect(g, s, INBOX, from(1 - s.rank, 0));
}

/* Places are counted from the window's end, one off. */
WEFT_FN void put_past_the_end(weft_group g, stage s)
{
    uint32_t last = CHUNKS - s.fixed;
    weft_ref mine = chunk(s, last - (uint32_t)s.rank);
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, mine, chunk(s, 0), CHUNK, weft_no_signal());
    weft_barrier(g, s.ch, 0);
    expect(g, s, CHUNKS - 1 - (uint32_t)s.prev, from(s.prev, 0));
}

/* Packets take twice the room of their data. */
WEFT_FN void packets_past_the_end(weft_group g, stage s)
{
    weft_ref inbox = weft_at(s.box, CHUNKS * CHUNK - (s.fixed ? weft_packet_bytes(CHUNK) : CHUNK));
    fill(g, s, 0, from(s.rank, 0));
    if (s.rank == 0)
        weft_packet_put(g, s.ch, 1, inbox, words_of(s, 0), CHUNK, 1);
    weft_barrier(g, s.ch, 0);
    if (s.rank == 1 && weft_packet_wait(g, s.ch, 0, words_of(s, 1), inbox, CHUNK, 1) == WEFT_OK)
        expect(g, s, 1, from(0, 0));
}

/* The last rank has no next. */
WEFT_FN void no_such_rank(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    if (!s.fixed || s.rank + 1 < s.size)
        weft_put(g, s.ch, s.rank + 1, chunk(s, INBOX), chunk(s, 0), CHUNK, ADD_ONE);
    if (s.rank > 0 && weft_wait_more(g, s.ch, s.prev, 0, 1) == WEFT_OK)
        expect(g, s, INBOX, from(s.prev, 0));
}

/* A 64-bit total follows a 32-bit field, with no padding. */
WEFT_FN void misaligned_total(weft_group g, stage s)
{
    uint32_t word = s.fixed ? 2 : 1;
    weft_ref total = weft_at(s.box, INBOX * CHUNK + 4 * (uint64_t)word);
    if (s.rank == 1)
        weft_atomic64(g, s.ch, 0, total, WEFT_ADD, 7, NULL);
    weft_barrier(g, s.ch, 0);
    if (s.rank == 0)
        expect_value(g, s, total.offset, words_of(s, INBOX)[word], 7);
}

#endif
