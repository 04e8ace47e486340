/* Cases that move data: put, get, values, counters and packets. */
#ifndef CONFORMANCE_MOVING_H
#define CONFORMANCE_MOVING_H

#include "stage.h"

#define GUARD 32U
#define SIZES 16U
#define SKEWS 7U

WEFT_FN uint64_t size_number(const stage *s, uint32_t index)
{
    const uint32_t sizes[SIZES] = {0,  1,  3,   7,   8,   9,    16,    17,
                                   31, 64, 128, 257, 512, 4096, 33003, 70001};
    return sizes[index] < s->largest ? sizes[index] : s->largest;
}

/* Pairs whose differences call for each unit of the copy, with and without a head. */
WEFT_FN uint64_t skew_number(uint32_t index, bool source)
{
    const uint8_t skews[SKEWS][2] = {{0, 0}, {5, 5}, {8, 0}, {3, 11}, {4, 0}, {1, 3}, {0, 7}};
    return skews[index][source];
}

/* The bytes have come, and nothing beside them. Leaves them zero again. */
WEFT_FN void check_landing(const stage *s, uint64_t to, uint64_t bytes, int sender, uint32_t round)
{
    uint8_t *start = bytes_on(s, s->me, to - GUARD);
    EACH_I(bytes + GUARD + GUARD) {
        bool inside = i >= GUARD && i < bytes + GUARD;
        EXPECT_EQ(start[i], inside ? pattern(sender, round, i - GUARD) : 0);
        start[i] = 0;
    }
}

/* From the end, so that a thread does not copy what it wrote itself. */
WEFT_FN void fill(const stage *s, uint64_t from, uint64_t bytes, uint32_t round)
{
    EACH_I(bytes)
        bytes_on(s, s->me, from)[bytes - 1 - i] = pattern(s->me, round, bytes - 1 - i);
}

WEFT_FN void puts_of_any_size_and_alignment(const stage *s)
{
    for (uint32_t round = 0; round < SIZES * SKEWS; round += s->far ? 3 : 1) {
        uint64_t bytes = size_number(s, round / SKEWS), from = skew_number(round % SKEWS, true);
        uint64_t to = HALF + skew_number(round % SKEWS, false);
        fill(s, from, bytes, round);
        OK(weft_put(s->g, s->ch, s->next, at(s, to), at(s, from), bytes, weft_signal_add(0, 1),
                    round % 2 ? WEFT_WEAK : 0));
        OK(weft_wait_more(s->g, s->ch, s->prev, 0, 1));
        check_landing(s, to, bytes, s->prev, round);
        OK(weft_flush(s->g, s->ch));
        OK(weft_notify(s->g, s->ch, s->prev, weft_signal_add(1, 1)));
        OK(weft_wait_more(s->g, s->ch, s->next, 1, 1));
    }
}

WEFT_FN void gets_of_any_size_and_alignment(const stage *s)
{
    for (uint32_t round = 0; round < SIZES * SKEWS; round += s->far ? 3 : 1) {
        uint64_t bytes = size_number(s, round / SKEWS), from = skew_number(round % SKEWS, true);
        uint64_t to = HALF + skew_number(round % SKEWS, false);
        fill(s, from, bytes, round);
        meet(s);
        OK(weft_get(s->g, s->ch, s->next, at(s, to), at(s, from), bytes));
        OK(weft_flush(s->g, s->ch));
        check_landing(s, to, bytes, s->next, round);
        meet(s);
    }
}

WEFT_FN void single_values(const stage *s)
{
    const uint64_t bits = 0x8877665544332211U;
    for (uint32_t round = 0; round < 8 * 9; round++) {
        uint32_t bytes = round / 9 + 1;
        uint64_t place = 32 * (uint64_t)round, skew = round % 9,
                 mask = ~(uint64_t)0 >> (64 - 8 * bytes);
        OK(weft_put_value(s->g, s->ch, s->next, at(s, place + skew), bits + (uint64_t)s->me, bytes,
                          weft_signal_set(0, round + 1)));
        OK(weft_wait(s->g, s->ch, s->prev, 0, WEFT_GE, round + 1, WF_NULL));
        uint64_t sent = (bits + (uint64_t)s->prev) & mask, value = 0;
        EACH_I(32)
            EXPECT_EQ(bytes_on(s, s->me, place)[i],
                      i - skew < bytes ? sent >> 8 * (i - skew) & 0xff : 0);
        OK(weft_quiet(s->g, s->ch));
        OK(weft_get_value(s->g, s->ch, s->next, at(s, place + skew), bytes, &value));
        EXPECT_EQ(value, (bits + (uint64_t)s->me) & mask);
    }
}

WEFT_FN void counters_free_the_source(const stage *s)
{
    const uint64_t start = ~(uint64_t)0 - 20, rounds = 40;
    uint64_t seen = 0;
    OK(weft_counter_reset(s->g, s->ch, 1, start));
    for (uint32_t round = 0; round < rounds; round++) {
        fill(s, 0, 200, round);
        OK(weft_put(s->g, s->ch, s->next, at(s, HALF + 512 * (uint64_t)round), at(s, 0), 200,
                    weft_no_signal(), weft_counting(1)));
        OK(weft_wait_counter(s->g, s->ch, 1, WEFT_MORE, 1, &seen));
        EXPECT_EQ(seen, start + round + 1);
    }
    meet(s);
    for (uint32_t round = 0; round < rounds; round++)
        check_landing(s, HALF + 512 * (uint64_t)round, 200, s->prev, round);

    /* A get counts once it has landed; and every other operation counts too. */
    OK(weft_get(s->g, s->ch, s->next, at(s, 4096), at(s, 0), 200, weft_counting(0)));
    OK(weft_wait_counter(s->g, s->ch, 0, WEFT_EQ, 1, WF_NULL));
    check_landing(s, 4096, 200, s->next, (uint32_t)rounds - 1);
    OK(weft_put_value(s->g, s->ch, s->next, at(s, 8192), 1, 8, weft_no_signal(), weft_counting(0)));
    OK(weft_get_value(s->g, s->ch, s->next, at(s, 8200), 8, &seen, weft_counting(0)));
    OK(weft_notify(s->g, s->ch, s->next, weft_signal_add_at(at(s, 8208), 1), weft_counting(0)));
    OK(weft_atomic64(s->g, s->ch, s->next, at(s, 8208), WEFT_ADD, 1, WF_NULL, weft_counting(0)));
    OK(weft_packet_put(s->g, s->ch, s->next, at(s, 8216), bytes_on(s, s->me, 0), 9, 1,
                       weft_counting(0)));
    OK(weft_quiet(s->g, s->ch));
    OK(weft_wait_counter(s->g, s->ch, 0, WEFT_GE, 6, &seen));
    EXPECT_EQ(seen, 6);
}

/* Both groups post to one queue at once. Over the network, ../proxy sends more. */
WEFT_FN void ten_thousand_puts_arrive_once_each(const stage *s)
{
    const uint64_t count = times(s, 10000) / GROUPS;
    uint64_t seen = 0;
    EACH_I(count)
        words_on(s, s->me, 0)[i] = i * 64 + (uint64_t)s->me + 1;
    for (uint64_t i = 0; i < count; i++)
        OK(weft_put(s->g, s->common, s->next, at(s, HALF + 8 * i), at(s, 8 * i), 8,
                    weft_signal_add(2 + s->group, i + 1), WEFT_WEAK));
    meet(s);
    OK(weft_barrier(s->g, s->common, 1 + s->group));
    OK(weft_wait(s->g, s->common, s->prev, 2 + s->group, WEFT_NE, 0, &seen));
    EXPECT_EQ(seen, count * (count + 1) / 2);
    EACH_I(count)
        EXPECT_EQ(words_on(s, s->me, HALF)[i], i * 64 + (uint64_t)s->prev + 1);
}

WEFT_FN void packets_of_any_size_and_alignment(const stage *s)
{
    const uint64_t packets = HALF, out = 64, in = HALF / 2;
    for (uint32_t round = 0; round < 14 * 3; round += s->far ? 2 : 1) {
        uint64_t bytes = size_number(s, round / 3), skew = round % 3;
        fill(s, out + skew, bytes, round);
        OK(weft_packet_put(s->g, s->ch, s->next, at(s, packets), bytes_on(s, s->me, out + skew),
                           bytes, round + 1));
        OK(weft_packet_wait(s->g, s->ch, s->prev, bytes_on(s, s->me, in + 2 - skew), at(s, packets),
                            bytes, round + 1));
        check_landing(s, in + 2 - skew, bytes, s->prev, round);
        EXPECT_EQ(*words_on(s, s->me, packets + weft_packet_bytes(bytes)), 0);
        OK(weft_sync(s->g, s->ch, 1));
    }
    /* An old epoch is not a new one. */
    EXPECT_EQ(weft_packet_wait(s->g, s->ch, s->prev, bytes_on(s, s->me, in), at(s, packets), 8,
                               1000, WEFT_TRY),
              WEFT_AGAIN);
}

/* Every 16-bit pattern, and the floats that fast-math or a sentinel would trip on. */
WEFT_FN void packets_reserve_no_value(const stage *s)
{
    const uint32_t floats[] = {0,           0x80000000U, 0x7fc00000U, 0xffffffffU,
                               0x7f800001U, 1,           0x807fffffU, 7};
    uint16_t *halves = (uint16_t *)bytes_on(s, s->me, 0), *landed = halves + 0x8000;
    /* Over the network, a sample that has both ends. */
    const uint64_t step = s->far ? 2 * 151 : 2, count = 0xfffe / step + 1;
    for (uint32_t part = 0; part < 2; part++) {
        EACH_I(count)
            halves[i] = (uint16_t)(i * step + part);
        OK(weft_packet_put(s->g, s->ch, s->next, at(s, HALF + part * (HALF / 2)), halves, 2 * count,
                           7));
        OK(weft_packet_wait(s->g, s->ch, s->prev, landed, at(s, HALF + part * (HALF / 2)),
                            2 * count, 7));
        EACH_I(count)
            EXPECT_EQ(landed[i], i * step + part);
    }
    /* One at a time, through each thread's registers. */
    EACH_I(sizeof floats / sizeof *floats) {
        float sent, got = 1;
        uint32_t bits;
        WF_MEMCPY(&sent, &floats[i], 4);
        OK(weft_packet_put(weft_thread(), s->ch, s->next, at(s, HALF / 2 + 8 * i), &sent, 4, 7));
        OK(weft_packet_wait(weft_thread(), s->ch, s->prev, &got, at(s, HALF / 2 + 8 * i), 4, 7));
        WF_MEMCPY(&bits, &got, 4);
        EXPECT_EQ(bits, floats[i]);
    }
}

/* All to all, with two buffers and no barrier. One rank stalls before it reads, and the epochs
 * pass 2^16 and 2^32. */
WEFT_FN void a_stalled_rank_loses_no_round(const stage *s)
{
    uint64_t *sent = words_on(s, s->me, 0), *got = sent + 1;
    for (uint32_t round = 0, epoch = 0xfff0; round < 64; round++) {
        epoch = round == 32 ? 0xfffffff1U : weft_epoch_next(epoch);
        uint64_t buffer = HALF + epoch % 2 * (uint64_t)4096;
        if (weft_group_rank(s->g) == 0)
            *sent = (uint64_t)round << 40 | (uint64_t)s->me;
        for (int peer = 0; peer < s->size; peer++)
            OK(weft_packet_put(s->g, s->ch, peer, at(s, buffer + 16 * (uint64_t)s->me), sent, 8,
                               epoch));
        if (round % 8 == 0 && s->me == (int)(round / 8 % 2))
            for (int poll = 0; poll < 50; poll++)
                EXPECT_EQ(weft_wait(s->g, s->ch, WEFT_ANY, 7, WEFT_NE, 0, WF_NULL, WEFT_TRY),
                          WEFT_AGAIN);
        for (int peer = 0; peer < s->size; peer++) {
            OK(weft_packet_wait(s->g, s->ch, peer, got, at(s, buffer + 16 * (uint64_t)peer), 8,
                                epoch));
            EXPECT_EQ(*got, (uint64_t)round << 40 | (uint64_t)peer);
        }
    }
}

#endif
