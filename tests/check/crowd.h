/* Many threads of a kernel at the checker's desks. */
#ifndef TESTS_CHECK_CROWD_H
#define TESTS_CHECK_CROWD_H

#include <weft/kernel.h>

#define MARCHERS 12U
#define MARCH_ROUNDS 100U

/* The last to come is the one that all wait for. The first word of the window counts those that
 * have come; the second, those that have passed. */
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

/* Swaps a word in each round with the other rank's thread in the same place, and says whether all
 * were right. In the careless round, if there is one, the source changes before the flush. */
WEFT_FN bool march(weft_group g, weft_channel ch, weft_view view, uint32_t place, uint32_t careless)
{
    const int other = !weft_rank(ch);
    const uint64_t first = (uint64_t)place * 10000;
    volatile uint64_t *words = (uint64_t *)weft_pointer(view, weft_rank(ch)) + first;
    bool right = true;
    for (uint32_t round = 1; round <= MARCH_ROUNDS; round++) {
        const uint64_t box = 1 + round % 2;
        words[0] = first + round;
        weft_put(g, ch, other, weft_at(view, 8 * (first + box)), weft_at(view, 8 * first), 8,
                 weft_signal_add(place, 1));
        if (round == careless)
            words[0] = 0;
        weft_flush(g, ch);
        right &= weft_wait_more(g, ch, other, place, 1) == WEFT_OK && words[box] == first + round;
    }
    return right;
}

#endif
