/* More threads wait than the checker has desks, and the last to come is the one they wait for. */
#ifndef TESTS_CHECK_CROWD_H
#define TESTS_CHECK_CROWD_H

#include <weft/kernel.h>

/* The first word of the window counts those that have come; the second, those that have passed. */
WEFT_FN void join_crowd(weft_channel ch, weft_view view, uint64_t crowd)
{
    weft_group g = weft_thread();
    uint64_t place = 0, seen = 0;
    weft_atomic64(g, ch, 0, weft_at(view, 0), WEFT_ADD, 1, &place);
    if (place == crowd - 1)
        weft_notify(g, ch, 0, weft_signal_add(0, 3));
    if (weft_wait(g, ch, 0, 0, WEFT_GE, 3, &seen) == WEFT_OK && seen == 3)
        weft_atomic64(g, ch, 0, weft_at(view, 8), WEFT_ADD, 1, WF_NULL);
}

#endif
