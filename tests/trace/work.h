/* The traffic whose trace check.py knows: one source, for threads and for GPUs. An operation's
 * bytes tell its round, so that an arrow shows whether it joins the right two. */
#ifndef TESTS_TRACE_WORK_H
#define TESTS_TRACE_WORK_H

#include "../harness/try.h"
#include "bed.h"

#include <weft/kernel.h>

#define ROUNDS 12U
#define BURST 4U
#define STAMPS 8U
#define SOURCE 4096U
#define WORD 2048U
#define PACKETS 3072U
#define NEVER_SLOT 9U

/* Round the ring on the group's channel. Signals come in bursts, so a wait is often ended by
 * another than the latest. */
WEFT_FN weft_status pass_round(weft_group g, weft_channel ch, weft_view view, uint32_t round)
{
    int size = weft_size(ch), next = (weft_rank(ch) + 1) % size;
    int prev = (weft_rank(ch) + size - 1) % size;
    const weft_ref to = weft_at(view, 0), from = weft_at(view, SOURCE), word = weft_at(view, WORD);
    const weft_ref packets = weft_at(view, PACKETS);
    char *data = (char *)weft_pointer(view, weft_rank(ch)) + SOURCE + 1024;
    for (uint32_t i = 1; i <= BURST; i++)
        TRY(weft_put(g, ch, next, to, from, (round - 1) * BURST + i, weft_signal_add(3, 1)));
    for (uint32_t i = 1; i <= BURST; i++)
        TRY(weft_wait_more(g, ch, prev, 3, 1));
    TRY(weft_put(g, ch, next, weft_at(view, 1024), from, round, weft_signal_set_at(word, round),
                 weft_counting(1)));
    TRY(weft_wait_word(g, ch, prev, word, WEFT_EQ, round, WF_NULL));
    TRY(weft_wait_counter(g, ch, 1, WEFT_GE, round, WF_NULL));
    TRY(weft_packet_put(g, ch, next, packets, data, 40, round));
    TRY(weft_packet_wait(g, ch, prev, data, packets, 40, round));
    TRY(weft_multicast_notify(g, ch, weft_signal_add(4, 1)));
    TRY(weft_wait_more(g, ch, WEFT_ANY, 4, (uint64_t)size));
    return weft_barrier(g, ch, 2);
}

WEFT_FN weft_status pass_rounds(weft_group g, weft_channel ch, weft_view view)
{
    for (uint32_t round = 1; round <= ROUNDS; round++)
        TRY(pass_round(g, ch, view, round));
    return WEFT_OK;
}

/* Puts the true time into an event, as the host gave it a little earlier. */
WEFT_FN weft_status stamp(weft_group g, weft_channel ch, uint64_t nanoseconds)
{
    return weft_signal_reset(g, weft_channel_at(ch, 1), 0, nanoseconds);
}

WEFT_FN weft_status wait_in_vain(weft_group g, weft_channel ch, int from, weft_flags flags)
{
    return weft_wait(g, ch, from, NEVER_SLOT, WEFT_GE, 7, WF_NULL, flags);
}

#endif
