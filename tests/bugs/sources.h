/* Memory is used again while an operation may still be reading or writing it. */
#ifndef TESTS_BUGS_SOURCES_H
#define TESTS_BUGS_SOURCES_H

#include "stage.h"

WEFT_FN void receive_two(weft_group g, stage s)
{
    weft_wait_more(g, s.ch, 0, 0, 2);
    expect(g, s, INBOX, from(0, 0));
    expect(g, s, INBOX + 1, from(0, 1));
}

/* One staging buffer serves two messages. */
WEFT_FN void source_reused(weft_group g, stage s)
{
    for (uint32_t i = 0; s.rank == 0 && i < 2; i++) {
        fill(g, s, 1, from(0, i));
        weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, 1), CHUNK, ADD_ONE);
        if (s.fixed)
            weft_flush(g, s.ch);
    }
    if (s.rank == 1)
        receive_two(g, s);
}

/* A fence orders operations, and completes none. */
WEFT_FN void fence_for_flush(weft_group g, stage s)
{
    for (uint32_t i = 0; s.rank == 0 && i < 2; i++) {
        fill(g, s, 2, from(0, i));
        weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, 2), CHUNK, ADD_ONE);
        if (s.fixed)
            weft_flush(g, s.ch);
        else
            weft_fence(g, s.ch, 1);
    }
    if (s.rank == 1)
        receive_two(g, s);
}

WEFT_FN void flush_on_another_channel(weft_group g, stage s)
{
    for (uint32_t i = 0; s.rank == 0 && i < 2; i++) {
        fill(g, s, 3, from(0, i));
        weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, 3), CHUNK, ADD_ONE);
        weft_flush(g, s.fixed ? s.ch : s.other);
    }
    if (s.rank == 1)
        receive_two(g, s);
}

/* Two staging buffers have a counter each, and the sender waits for the other one's. */
WEFT_FN void wrong_counter(weft_group g, stage s)
{
    for (uint32_t i = 0; s.rank == 0 && i < 4; i++) {
        uint32_t buffer = i % 2;
        weft_flags count = weft_counting(buffer);
        if (i >= 2)
            weft_wait_counter(g, s.ch, s.fixed ? buffer : 0, WEFT_GE, 1, NULL);
        fill(g, s, buffer, from(0, i));
        weft_put(g, s.ch, 1, chunk(s, INBOX + i), chunk(s, buffer), CHUNK, ADD_ONE, count);
    }
    if (s.rank == 1 && weft_wait_more(g, s.ch, 0, 0, 4) == WEFT_OK)
        for (uint32_t i = 0; i < 4; i++)
            expect(g, s, INBOX + i, from(0, i));
}

/* A ring works in place: what goes to the next rank is replaced by what comes from the last. */
WEFT_FN void source_is_the_inbox(weft_group g, stage s)
{
    uint32_t inbox = s.fixed ? INBOX : 1;
    fill(g, s, 1, from(s.rank, 0));
    weft_barrier(g, s.ch, 0);
    weft_put(g, s.ch, s.next, chunk(s, inbox), chunk(s, 1), CHUNK, ADD_ONE);
    weft_wait_more(g, s.ch, s.prev, 0, 1);
    weft_flush(g, s.ch);
    expect(g, s, inbox, from(s.prev, 0));
}

WEFT_FN void get_read_early(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_barrier(g, s.ch, 0);
    weft_get(g, s.ch, s.next, chunk(s, 1), chunk(s, 0), CHUNK);
    if (s.fixed)
        weft_flush(g, s.ch);
    expect(g, s, 1, from(s.next, 0));
    weft_barrier(g, s.ch, 0);
}

/* Rank 1 relays from rank 0 to rank 2. */
WEFT_FN void get_forwarded_early(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_barrier(g, s.ch, 0);
    if (s.rank == 1) {
        weft_get(g, s.ch, 0, chunk(s, 1), chunk(s, 0), CHUNK);
        if (s.fixed)
            weft_flush(g, s.ch);
        weft_put(g, s.ch, 2, chunk(s, INBOX), chunk(s, 1), CHUNK, ADD_ONE);
    } else if (s.rank == 2) {
        weft_wait_more(g, s.ch, 1, 0, 1);
        expect(g, s, INBOX, from(0, 0));
    }
    weft_barrier(g, s.ch, 0);
}

/* The reader says that it is done, and a signal does not cover a get. */
WEFT_FN void done_before_the_get(weft_group g, stage s)
{
    for (uint32_t i = 0; i < 2; i++) {
        if (s.rank == 0) {
            fill(g, s, 2, from(0, i));
            weft_notify(g, s.ch, 1, ADD_ONE);
            weft_wait_more(g, s.ch, 1, 0, 1);
            continue;
        }
        weft_wait_more(g, s.ch, 0, 0, 1);
        weft_get(g, s.ch, 0, chunk(s, 1), chunk(s, 2), CHUNK);
        if (s.fixed)
            weft_flush(g, s.ch);
        weft_notify(g, s.ch, 0, ADD_ONE);
        weft_flush(g, s.ch);
        expect(g, s, 1, from(0, i));
    }
}

/* A rank reads back what it has just written. */
WEFT_FN void get_after_put(weft_group g, stage s)
{
    fill(g, s, 0, from(s.rank, 0));
    weft_put(g, s.ch, s.next, chunk(s, INBOX), chunk(s, 0), CHUNK, weft_no_signal());
    if (s.fixed)
        weft_fence(g, s.ch, s.next);
    weft_get(g, s.ch, s.next, chunk(s, 1), chunk(s, INBOX), CHUNK);
    weft_flush(g, s.ch);
    expect(g, s, 1, from(s.rank, 0));
}

#endif
