/* The cases' kernels: one source, for threads and for GPUs. Each is one block. */
#ifndef TESTS_PROXY_WORK_H
#define TESTS_PROXY_WORK_H

#include "machine.h"

#include <weft/kernel.h>

#define HAMMER_ROUNDS 20U
#define HAMMER_BLOWS 8U
#define MOST_POLLS 20000000U

/* Every thread by itself puts words all over the peer's copy. Word i gets i + 1: by value, or from
 * the second half of this rank's copy. Signal 0 ends at SCATTERED. */
WEFT_FN void scatter(weft_group g, work w)
{
    uint64_t *sources = (uint64_t *)weft_pointer(w.view, weft_rank(w.ch)) + SCATTERED;
    const weft_signal signal = w.signal_each ? weft_signal_add(0, 1) : weft_no_signal();
    for (uint64_t turn = weft_group_rank(g); turn < SCATTERED; turn += weft_group_size(g)) {
        uint64_t i = turn * 6007 % SCATTERED;
        weft_ref to = weft_at(w.view, 8 * i), from = weft_at(w.view, 8 * (SCATTERED + i));
        sources[i] = i + 1;
        if (turn % 4 ? weft_put_value(weft_thread(), w.ch, w.peer, to, i + 1, 8, signal, WEFT_WEAK)
                     : weft_put(weft_thread(), w.ch, w.peer, to, from, 8, signal, WEFT_WEAK))
            break;
    }
    if (!w.signal_each)
        weft_notify(g, w.ch, w.peer, weft_signal_add(0, SCATTERED));
    weft_quiet(g, w.ch);
}

/* Waits for that, and leaves in `word` a wrong word's number, from 1. */
WEFT_FN void gather(weft_group g, work w)
{
    const uint64_t *words = (const uint64_t *)weft_pointer(w.view, weft_rank(w.ch));
    weft_wait(g, w.ch, w.peer, 0, WEFT_GE, SCATTERED, WF_NULL);
    for (uint64_t i = weft_group_rank(g); i < SCATTERED; i += weft_group_size(g))
        if (words[i] != i + 1)
            *w.word = i + 1;
}

/* Each blow adds 3 to rank 0's first word, and 1 to its signal 0. The peer strikes a fixed number,
 * and the others go on until it has finished. Leaves their number in `word`. */
WEFT_FN void hammer(weft_group g, work w)
{
    const weft_ref target = weft_at(w.view, 0);
    const bool leads = weft_rank(w.ch) == w.peer;
    uint64_t rounds = 0, old;
    weft_status status = WEFT_OK;
    do {
        for (uint32_t blow = 0; blow < HAMMER_BLOWS && !status; blow++) {
            weft_atomic64(g, w.ch, 0, target, WEFT_ADD, 1, WF_NULL);
            weft_notify(g, w.ch, 0, weft_signal_add_at(target, 1), WEFT_WEAK);
            weft_notify(g, w.ch, 0, weft_signal_add(0, 1), WEFT_WEAK);
            status = weft_atomic64(g, w.ch, 0, target, WEFT_ADD, 1, blow ? WF_NULL : &old);
        }
        rounds++;
    } while (!status &&
             (leads ? rounds < HAMMER_ROUNDS
                    : rounds < MOST_POLLS && weft_wait(g, w.ch, w.peer, 1, WEFT_NE, 0, WF_NULL,
                                                       WEFT_TRY) == WEFT_AGAIN));
    if (leads)
        weft_multicast_notify(g, w.ch, weft_signal_add(1, 1));
    weft_quiet(g, w.ch);
    if (weft_group_rank(g) == 0)
        *w.word = rounds * HAMMER_BLOWS;
}

/* Sets `word` to 1, and calls no operation until the host has changed it. */
WEFT_FN void doze(weft_group g, work w, void (*nap)(void))
{
    if (weft_group_rank(g) != 0)
        return;
    wf_store((uint64_t)w.word, 1);
    for (uint32_t polls = 0; polls < MOST_POLLS && wf_load((uint64_t)w.word) == 1; polls++)
        nap();
}

WEFT_FN void do_work(work w, void (*nap)(void))
{
    const weft_group g = weft_block();
    if (w.what == SCATTER)
        scatter(g, w);
    else if (w.what == GATHER)
        gather(g, w);
    else if (w.what == HAMMER)
        hammer(g, w);
    else
        doze(g, w, nap);
}

#endif
