/* Cases for multicast stores and signals, and for the rules of all multicast operations. */
#ifndef CONFORMANCE_MULTICAST_H
#define CONFORMANCE_MULTICAST_H

#include "moving.h"

/* Through one call site each, which keeps the test quick to compile. */
WF_COLD weft_status store_all(const stage *s, weft_ref to, const void *data, uint64_t bytes,
                              weft_signal signal, weft_flags flags)
{
    return weft_multicast_store(s->g, s->ch, to, data, bytes, signal, flags);
}

WF_COLD weft_status reduce_all(const stage *s, weft_ref to, const void *data, uint64_t count,
                               uint32_t type, uint32_t op, weft_signal signal)
{
    return weft_multicast_reduce(s->g, s->ch, to, data, count, (weft_type)type, (weft_reduction)op,
                                 signal);
}

WF_COLD weft_status load_all(const stage *s, void *data, weft_ref from, uint64_t count,
                             uint32_t type, uint32_t op)
{
    return weft_multicast_load_reduce(s->g, s->ch, data, from, count, (weft_type)type,
                                      (weft_reduction)op);
}

WF_COLD weft_status notify_all(const stage *s, weft_channel ch, weft_signal signal,
                               weft_flags flags)
{
    return weft_multicast_notify(s->g, ch, signal, flags);
}

WF_COLD void await_slot(const stage *s, uint32_t slot, weft_compare compare, uint64_t value)
{
    OK(weft_wait(s->g, s->ch, WEFT_ANY, slot, compare, value, WF_NULL));
}

WF_COLD void await_word(const stage *s, weft_ref word, uint64_t value)
{
    OK(weft_wait_word(s->g, s->ch, WEFT_ANY, word, WEFT_EQ, value, WF_NULL));
}

WEFT_FN void multicast_stores_of_any_size_and_alignment(const stage *s)
{
    for (uint32_t round = 0; round < SIZES * SKEWS; round += s->far ? 5 : 1) {
        uint64_t bytes = size_number(s, round / SKEWS), from = skew_number(round % SKEWS, true);
        uint64_t to = HALF + skew_number(round % SKEWS, false);
        int root = (int)round % s->size;
        if (s->me == root) {
            uint8_t *data = bytes <= 128 ? s->near + from : bytes_on(s, root, from);
            EACH_I(bytes)
                data[bytes - 1 - i] = pattern(root, round, bytes - 1 - i);
            OK(store_all(s, at(s, to), data, bytes, weft_signal_add(0, 1),
                         round % 2 ? WEFT_WEAK : 0));
            /* It is free as soon as the call returns. */
            EACH_I(bytes)
                data[i] = 0;
        }
        await_slot(s, 0, WEFT_MORE, 1);
        check_landing(s, to, bytes, root, round);
        meet(s);
    }
}

/* From every group of every rank, so from every agent; then sets on top of what they added. */
WEFT_FN void multicast_signals_reach_every_rank(const stage *s)
{
    const uint64_t each = 20, total = each * GROUPS * (uint64_t)s->size;
    const weft_ref in_pad = weft_at(weft_pad(s->window), 2048 - 8), word = weft_at(s->window, 64);
    for (uint64_t i = 0; i < each; i++) {
        OK(notify_all(s, s->common, weft_signal_add(3, 1), i % 2 ? WEFT_WEAK : 0));
        OK(notify_all(s, s->ch, weft_signal_add_at(in_pad, 3), weft_counting(1)));
        OK(store_all(s, at(s, 0), WF_NULL, 0, weft_signal_add_at(word, 5), weft_counting(1)));
    }
    OK(notify_all(s, s->ch, weft_no_signal(), weft_counting(1)));
    OK(weft_wait_counter(s->g, s->ch, 1, WEFT_EQ, 2 * each + 1, WF_NULL));
    if (s->group != 0)
        return;
    await_slot(s, 3, WEFT_EQ, total);
    await_word(s, in_pad, 3 * total);
    await_word(s, word, 5 * total);
    for (int setter = 0; setter < s->size; setter++) {
        uint64_t value = 1000000 + (uint64_t)setter;
        meet(s);
        /* The ranks' cells then differ, so one value for all of them would not do. */
        OK(weft_notify(s->g, s->ch, s->next, weft_signal_add(3, (uint64_t)s->me + 1)));
        meet(s);
        if (s->me == setter) {
            OK(notify_all(s, s->ch, weft_signal_set(3, value), 0));
            OK(notify_all(s, s->ch, weft_signal_set_at(word, value),
                          setter % 2 ? WEFT_SINGLE_WRITER : 0));
        }
        await_slot(s, 3, WEFT_EQ, value);
        await_word(s, word, value);
    }
}

/* The root writes in every way, and then says so in one of four. Its put comes first, and must not
 * land on top of the multicast store that follows the fence. */
WEFT_FN void multicast_and_ordinary_operations_show_each_other(const stage *s)
{
    const uint64_t words = 40, stored = HALF, put = HALF + 1024, plain = HALF + 2048, sum = 4096;
    uint64_t *source = words_on(s, s->me, 0);
    for (uint64_t round = 1; round <= (s->far ? 16 : 48); round++) {
        uint64_t way = round % 4;
        bool root = s->me == (int)(round / 4) % s->size;
        EACH_I(2 * words)
            source[i] = round * 1000 + i;
        for (int peer = 0; root && peer < s->size; peer++) {
            OK(weft_put(s->g, s->ch, peer, at(s, stored), at(s, 8 * words), 8, weft_no_signal()));
            OK(weft_fence(s->g, s->ch, peer));
        }
        if (root) {
            OK(store_all(s, at(s, stored), source, 8 * words, weft_no_signal(), 0));
            OK(reduce_all(s, at(s, sum), source, 1, WEFT_U64, WEFT_SUM, weft_no_signal()));
        }
        for (int peer = 0; root && peer < s->size; peer++) {
            store_words(s, s->ch, peer, plain, words, round * 2000);
            OK(weft_put(s->g, s->ch, peer, at(s, put), at(s, 0), 8 * words,
                        way == 0 ? weft_signal_add(0, 1) : weft_no_signal()));
        }
        if (root && way == 1)
            OK(notify_all(s, s->ch, weft_signal_add(0, 1), 0));
        if (root && way == 2)
            OK(store_all(s, at(s, 8192), source, 4, weft_signal_add(0, 1), 0));
        if (way == 3)
            meet(s);
        else
            await_slot(s, 0, WEFT_MORE, 1);
        EACH_I(words) {
            EXPECT_EQ(words_on(s, s->me, stored)[words - 1 - i], round * 1000 + words - 1 - i);
            EXPECT_EQ(words_on(s, s->me, put)[words - 1 - i], round * 1000 + words - 1 - i);
            EXPECT_EQ(words_on(s, s->me, plain)[words - 1 - i], round * 2000 + words - 1 - i);
        }
        EXPECT_EQ(*words_on(s, s->me, sum), 500 * round * (round + 1));
        meet(s);
    }
}

/* Only the last rank's copy ends at GROUPS * SLICE; the others are longer. */
WEFT_FN void multicast_stays_within_the_smallest_copy(const stage *s)
{
    const weft_ref last = weft_at(s->window, GROUPS * SLICE - 8);
    const weft_ref beyond = weft_at(s->window, GROUPS * SLICE);
    const weft_signal none = weft_no_signal();
    uint64_t *data = words_on(s, s->me, 0), *end = words_on(s, s->me, SLICE - 8);
    if (s->group != GROUPS - 1)
        return;
    EACH_I(2)
        data[i] = 7;
    EXPECT_EQ(store_all(s, last, data, 9, none, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(reduce_all(s, last, data, 3, WEFT_U32, WEFT_SUM, none), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(load_all(s, data, last, 2, WEFT_U64, WEFT_SUM), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(notify_all(s, s->ch, weft_signal_add_at(beyond, 1), 0), WEFT_OUT_OF_BOUNDS);
    OK(reduce_all(s, last, data, 1, WEFT_U64, WEFT_SUM, none));
    meet(s);
    EXPECT_EQ(end[0], 7 * s->size);
    EXPECT(s->me == s->size - 1 || end[1] == 0);
}

WEFT_FN void multicast_mistakes_get_a_status_and_write_nothing(const stage *s)
{
    const weft_signal add = weft_signal_add(0, 1);
    const weft_ref to = at(s, 64), huge = weft_at(s->window, ~(uint64_t)0 - 3);
    const weft_channel null = {WF_NULL, 0};
    uint8_t *data = bytes_on(s, s->me, HALF);
    EACH_I(64)
        data[i] = 0xee;
    for (uint32_t op = WEFT_BIT_AND; op <= WEFT_BIT_XOR; op++) {
        EXPECT_EQ(reduce_all(s, to, data, 2, WEFT_F32, op, add), WEFT_INVALID);
        EXPECT_EQ(load_all(s, data, to, 2, WEFT_F8_E5M2, op), WEFT_INVALID);
    }
    EXPECT_EQ(reduce_all(s, to, data, 2, WEFT_F8_E5M2 + 1, WEFT_SUM, add), WEFT_INVALID);
    EXPECT_EQ(load_all(s, data, to, 2, WEFT_U32, WEFT_BIT_XOR + 1), WEFT_INVALID);
    EXPECT_EQ(reduce_all(s, at(s, 68), data, 2, WEFT_F64, WEFT_SUM, add), WEFT_MISALIGNED);
    EXPECT_EQ(reduce_all(s, to, data + 2, 2, WEFT_I32, WEFT_SUM, add), WEFT_MISALIGNED);
    EXPECT_EQ(load_all(s, data, at(s, 65), 2, WEFT_F16, WEFT_SUM), WEFT_MISALIGNED);
    EXPECT_EQ(load_all(s, WF_NULL, to, 2, WEFT_F16, WEFT_SUM), WEFT_INVALID);
    /* As bytes, this count would wrap around to 8. */
    EXPECT_EQ(load_all(s, data, to, ((uint64_t)1 << 61) + 1, WEFT_U64, WEFT_SUM),
              WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(store_all(s, huge, data, 8, add, 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(store_all(s, wf_nowhere(0), data, 8, add, 0), WEFT_INVALID);
    EXPECT_EQ(store_all(s, to, WF_NULL, 8, add, 0), WEFT_INVALID);
    EXPECT_EQ(store_all(s, to, data, 8, add, 16), WEFT_INVALID);
    EXPECT_EQ(store_all(s, to, data, 8, add, weft_counting(COUNTERS)), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(store_all(s, to, data, 8, weft_signal_add(SIGNALS, 1), 0), WEFT_OUT_OF_BOUNDS);
    EXPECT_EQ(store_all(s, to, data, 8, weft_signal_add_at(at(s, 4), 1), 0), WEFT_MISALIGNED);
    EXPECT_EQ(notify_all(s, s->ch, weft_signal_set_at(wf_nowhere(0), 1), 0), WEFT_INVALID);
    EXPECT_EQ(notify_all(s, null, add, 0), WEFT_INVALID);
    EXPECT(!weft_multicast_pointer(wf_nowhere(0).view));

    meet(s);
    EACH_I(64) {
        EXPECT_EQ(words_on(s, s->me, 0)[i], 0);
        EXPECT_EQ(data[i], 0xee);
    }
    OK(weft_wait(s->g, s->ch, s->prev, 0, WEFT_EQ, 0, WF_NULL, WEFT_TRY));
}

/* Each counts once, as itself, whichever way it goes. */
WEFT_FN void multicast_statistics_count_calls_and_bytes(const stage *s)
{
    uint8_t *data = bytes_on(s, s->me, 0);
    const weft_ref mine = at(s, HALF + 128 * (uint64_t)s->me);
    OK(store_all(s, mine, data, 100, weft_no_signal(), 0));
    OK(reduce_all(s, at(s, 2048), data, 3, WEFT_F64, WEFT_MAX, weft_signal_add(0, 1)));
    OK(load_all(s, data, at(s, 4096), 5, WEFT_BF16, WEFT_SUM));
    OK(notify_all(s, s->ch, weft_signal_add_at(at(s, 8192), 1), 0));
    meet(s);
}

#endif
