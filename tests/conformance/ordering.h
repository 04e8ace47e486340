/* Cases that order: signals, waits, atomics, fences and barriers. */
#include "stage.h"

WF_COLD weft_status probe(const stage *s, weft_compare compare, uint64_t value)
{
    return weft_wait(s->g, s->ch, s->prev, 0, compare, value, WF_NULL, WEFT_TRY);
}

WEFT_FN uint64_t below_wrap(uint32_t which)
{
    const uint8_t bits[] = {16, 32, 63, 64};
    return (~(uint64_t)0 >> (64 - bits[which])) - 1;
}

WEFT_FN void comparisons_hold_across_each_wrap(const stage *s)
{
    for (uint32_t which = 0; which < 4; which++) {
        uint64_t start = below_wrap(which), end = start + 5, seen = 0;
        OK(weft_signal_reset(s->g, s->ch, 0, start));
        EXPECT_EQ(probe(s, WEFT_GE, end), WEFT_AGAIN);
        EXPECT_EQ(probe(s, WEFT_MORE, 1), WEFT_AGAIN);
        OK(probe(s, WEFT_LT, end));
        meet(s);
        OK(weft_notify(s->g, s->ch, s->next, weft_signal_add(0, 5)));
        OK(weft_wait(s->g, s->ch, s->prev, 0, WEFT_GT, start, &seen));
        EXPECT_EQ(seen, end);
        /* For EQ, NE, GE, GT, LE and LT: whether it holds of a value below, at and above. */
        const uint8_t holds[] = {2, 5, 3, 1, 6, 4};
        for (uint32_t compare = WEFT_EQ; compare <= WEFT_LT; compare++)
            for (uint32_t place = 0; place < 3; place++)
                EXPECT_EQ(probe(s, (weft_compare)compare, start + (uint64_t)5 * place),
                          holds[compare] >> place & 1 ? WEFT_OK : WEFT_AGAIN);
        EXPECT_EQ(probe(s, WEFT_MORE, 6), WEFT_AGAIN);
        OK(probe(s, WEFT_MORE, 3));
        OK(probe(s, WEFT_MORE, 2));
        EXPECT_EQ(probe(s, WEFT_MORE, 1), WEFT_AGAIN);
        meet(s);
    }
}

/* From every group of every rank, so from every agent; then a set on top of what they added. */
WEFT_FN void signals_from_all_add_up(const stage *s)
{
    const uint64_t each = 100, total = each * GROUPS * (uint64_t)s->size;
    weft_ref word = weft_at(weft_pad(s->window), 2048 - 16);
    uint64_t seen = 0;
    for (uint64_t i = 0; i < each; i++) {
        OK(weft_notify(s->g, s->common, 0, weft_signal_add(3, 1), i % 2 ? WEFT_WEAK : 0));
        OK(weft_notify(s->g, s->common, 0, weft_signal_add_at(word, 3)));
    }
    if (s->me == 0 && s->group == 0) {
        OK(weft_wait_more(s->g, s->ch, WEFT_ANY, 3, total));
        OK(weft_wait_word(s->g, s->ch, WEFT_ANY, word, WEFT_MORE, 3 * total - 1, WF_NULL));
        OK(weft_wait_word(s->g, s->ch, WEFT_ANY, word, WEFT_MORE, 1, &seen));
        EXPECT_EQ(seen, 3 * total);
        EXPECT_EQ(weft_wait_word(s->g, s->ch, WEFT_ANY, word, WEFT_MORE, 1, WF_NULL, WEFT_TRY),
                  WEFT_AGAIN);
    }
    for (int setter = 0; setter < s->size && s->group == 0; setter++) {
        meet(s);
        if (s->me == setter)
            OK(weft_notify(s->g, s->ch, 0, weft_signal_set(3, 1000000 + (uint64_t)setter)));
        meet(s);
        if (s->me == 0)
            OK(weft_wait(s->g, s->ch, setter, 3, WEFT_EQ, 1000000 + (uint64_t)setter, WF_NULL,
                         WEFT_TRY));
    }
}

WEFT_FN void a_wait_for_any_signal_names_the_one_that_came(const stage *s)
{
    uint32_t slot = 99, came = 0;
    /* Slots 1 and 5 lie just outside the three. */
    OK(weft_notify(s->g, s->ch, s->next, weft_signal_add(1, 1)));
    OK(weft_notify(s->g, s->ch, s->next, weft_signal_add(5, 1)));
    meet(s);
    EXPECT_EQ(try_any(s, s->ch, 2, 3, WEFT_MORE, 1, &slot, WEFT_TRY), WEFT_AGAIN);
    EXPECT_EQ(slot, 99);
    meet(s);
    for (uint64_t round = 1; round <= 6; round++) {
        /* One at a time, and then all three at once. */
        const uint32_t first = round <= 3 ? 1 + (uint32_t)round : 2, last = round <= 3 ? first : 4;
        for (uint32_t each = first; each <= last; each++)
            OK(weft_put_value(s->g, s->ch, s->next, at(s, 8 * (uint64_t)each), round, 8,
                              weft_signal_add(each, 2), WEFT_WEAK));
        came = 0;
        for (uint32_t each = first; each <= last; each++) {
            OK(try_any(s, s->ch, 2, 3, WEFT_MORE, 2, &slot, 0));
            EXPECT_EQ(words_on(s, s->me, 0)[slot % 32], round);
            came |= 1U << slot % 32;
        }
        EXPECT_EQ(came, (2U << last) - (1U << first));
        meet(s);
    }
    OK(try_any(s, s->ch, 0, SIGNALS, WEFT_EQ, 8, WF_NULL, 0));
    OK(try_any(s, s->ch, 5, 3, WEFT_GE, 1, &slot, 0));
    EXPECT_EQ(slot, 5);

    /* Two that stay ready both get their turn. */
    came = 0;
    for (int tries = 0; tries < 200 && came != (1U << 1 | 1U << 5); tries++) {
        OK(try_any(s, s->ch, 0, SIGNALS, WEFT_EQ, 1, &slot, 0));
        came |= 1U << slot % 32;
    }
    EXPECT_EQ(came, 1U << 1 | 1U << 5);
}

/* One way to say that the data of a round is there. */
WEFT_FN void announce(const stage *s, uint32_t way, uint64_t round)
{
    weft_ref flag = at(s, 8192 + 64 * (uint64_t)way);
    if (way == 0) {
        OK(weft_notify(s->g, s->ch, s->next, weft_signal_set(0, round)));
    } else if (way < 3) {
        OK(weft_put_value(s->g, s->ch, s->next, at(s, 4096), round, 8,
                          weft_signal_set_at(flag, round), way == 2 ? WEFT_SINGLE_WRITER : 0));
    } else {
        OK(way == 3 ? weft_fence(s->g, s->ch, s->next) : weft_quiet(s->g, s->ch));
        OK(weft_put_value(s->g, s->ch, s->next, flag, round, 8, weft_no_signal()));
    }
}

WEFT_FN void strong_signals_and_fences_show_all_earlier_writes(const stage *s)
{
    const uint64_t words = s->far ? 24 : 96;
    for (uint64_t round = 1; round <= times(s, 200); round++) {
        uint32_t way = (uint32_t)round % 5;
        store_words(s, s->ch, s->me, 0, words, round * 1000);
        store_words(s, s->ch, s->next, HALF + 1024, words, round * 2000);
        OK(weft_put(s->g, s->ch, s->next, at(s, HALF), at(s, 0), 8 * words, weft_no_signal()));
        OK(weft_atomic64(s->g, s->ch, s->next, at(s, HALF + 2048), WEFT_ADD, 1, WF_NULL));
        announce(s, way, round);
        OK(way ? weft_wait_word(s->g, s->ch, s->prev, at(s, 8192 + 64 * (uint64_t)way), WEFT_EQ,
                                round, WF_NULL)
               : weft_wait(s->g, s->ch, s->prev, 0, WEFT_EQ, round, WF_NULL));
        EACH_I(words) {
            EXPECT_EQ(words_on(s, s->me, HALF)[words - 1 - i], round * 1000 + words - 1 - i);
            EXPECT_EQ(words_on(s, s->me, HALF + 1024)[words - 1 - i], round * 2000 + words - 1 - i);
        }
        EXPECT_EQ(*words_on(s, s->me, HALF + 2048), round);
        meet(s);
    }
}

/* The news reaches the reader by another channel, and from a third rank. */
WEFT_FN void quiet_makes_puts_visible_to_all(const stage *s)
{
    for (uint64_t round = 1; round <= 50; round++) {
        uint64_t value = 0;
        OK(weft_put_value(s->g, s->ch, s->next, at(s, 8 * round), round, 8, weft_no_signal()));
        OK(weft_quiet(s->g, s->ch));
        weft_channel other = weft_channel_at(s->ch, GROUPS + s->group);
        OK(weft_notify(s->g, other, s->prev, weft_signal_add(0, 1), WEFT_WEAK));
        OK(weft_wait_more(s->g, other, s->next, 0, 1));
        OK(weft_get_value(s->g, other, s->next + 1 < s->size ? s->next + 1 : 0, at(s, 8 * round), 8,
                          &value));
        EXPECT_EQ(value, round);
    }
}

/* Ranks 0 and 1 each write a word on rank 0, and then read the other's. One must see the other. */
WEFT_FN void a_fence_orders_a_put_before_a_get(const stage *s)
{
    const uint64_t rounds = times(s, 2000);
    for (uint64_t round = 0; round < rounds && s->me < 2 && s->group == 0; round++) {
        uint64_t mine = 128 * round + 64 * (uint64_t)s->me, value = 0;
        OK(weft_notify(s->g, s->ch, !s->me, weft_signal_add(0, 1)));
        OK(weft_wait_more(s->g, s->ch, !s->me, 0, 1));
        OK(weft_put_value(s->g, s->ch, 0, at(s, mine), 1, 8, weft_no_signal()));
        OK(weft_fence(s->g, s->ch, 0));
        OK(weft_get_value(s->g, s->ch, 0, at(s, mine ^ 64), 8, &value));
        OK(weft_atomic32(s->g, s->ch, 0, at(s, HALF + 4 * round), WEFT_ADD, (uint32_t)value,
                         WF_NULL));
    }
    meet(s);
    EACH_I(s->me == 0 && s->group == 0 ? rounds : 0)
        EXPECT(((uint32_t *)bytes_on(s, 0, HALF))[i]);
}

WEFT_FN uint64_t applied(uint32_t which, uint64_t word, uint64_t value)
{
    const uint64_t results[] = {word + value, word & value, word | value, word ^ value, value};
    return results[which];
}

WEFT_FN void atomics_do_what_they_say(const stage *s)
{
    uint64_t wide = 0, old = 0;
    uint32_t narrow = 0, small = 0;
    for (uint32_t round = 0; round < 30; round++) {
        const weft_atomic ops[] = {WEFT_ADD, WEFT_AND, WEFT_OR, WEFT_XOR, WEFT_SWAP};
        const uint32_t which = (round + 4) % 5;
        const weft_atomic op = ops[which];
        uint64_t value = (round + 1) * 0x9e3779b97f4a7c15U;
        bool fetch = round % 2 == 0;
        OK(weft_atomic64(s->g, s->ch, s->next, at(s, 0), op, value, fetch ? &old : WF_NULL));
        OK(weft_atomic32(s->g, s->ch, s->next, at(s, 12), op, (uint32_t)value,
                         fetch ? &small : WF_NULL));
        OK(weft_fence(s->g, s->ch, s->next));
        EXPECT(!fetch || (old == wide && small == narrow));
        wide = applied(which, wide, value);
        narrow = (uint32_t)applied(which, narrow, value);
    }
    for (uint32_t right = 0; right < 2; right++) {
        OK(weft_compare_swap64(s->g, s->ch, s->next, at(s, 0), wide ^ (uint64_t)!right << 40, 77,
                               &old));
        OK(weft_compare_swap32(s->g, s->ch, s->next, at(s, 12), narrow ^ !right, 88, &small));
        EXPECT(old == wide && small == narrow);
    }
    meet(s);
    EXPECT_EQ(words_on(s, s->me, 0)[0], 77);
    EXPECT_EQ(words_on(s, s->me, 0)[1], (uint64_t)88 << 32);
    EXPECT_EQ(words_on(s, s->me, 0)[2], 0);
}

/* Every group of every rank draws tickets from one word, and no ticket comes twice. */
WEFT_FN void atomics_are_atomic_among_all_agents(const stage *s)
{
    const uint64_t each = times(s, 500), total = each * GROUPS * (uint64_t)s->size;
    uint64_t ticket = 0;
    for (uint64_t i = 0; i < each; i++) {
        OK(weft_atomic64(s->g, s->ch, 0, weft_at(s->window, 0), WEFT_ADD, 1, &ticket));
        OK(weft_atomic32(s->g, s->ch, 0, weft_at(s->window, 64 + 4 * ticket), WEFT_ADD, 1,
                         WF_NULL));
        OK(weft_notify(s->g, s->ch, 0, weft_signal_add_at(weft_at(s->window, 8), 1)));
        OK(weft_atomic64(s->g, s->ch, 0, weft_at(s->window, 8), WEFT_ADD, 1, WF_NULL));
    }
    OK(weft_quiet(s->g, s->ch));
    OK(weft_notify(s->g, s->common, 0, weft_signal_add(0, 1)));
    if (s->me != 0 || s->group != 0)
        return;
    OK(weft_wait_more(s->g, s->ch, WEFT_ANY, 0, GROUPS * (uint64_t)s->size));
    EXPECT_EQ(words_on(s, 0, 0)[0], total);
    EXPECT_EQ(words_on(s, 0, 0)[1], 2 * total);
    EACH_I(total)
        EXPECT_EQ(((uint32_t *)bytes_on(s, 0, 64))[i], 1);
}

/* Adds one to words of the last rank: by plain loads and stores where there is a pointer. */
WEFT_FN void count_turn(const stage *s, uint64_t ticket)
{
    const uint64_t words = 40, place = 512, spare = 8192;
    const int last = s->size - 1;
    uint8_t *mapped = (uint8_t *)weft_pointer(s->window, last);
    uint64_t *guarded = mapped ? (uint64_t *)(mapped + place) : words_on(s, s->me, spare);
    if (!mapped) {
        OK(weft_get(s->g, s->ch, last, at(s, spare), weft_at(s->window, place), 8 * words));
        OK(weft_flush(s->g, s->ch));
    }
    EACH_I(words)
        EXPECT_EQ(guarded[i]++, ticket);
    if (!mapped)
        OK(weft_put(s->g, s->ch, last, weft_at(s->window, place), at(s, spare), 8 * words,
                    weft_no_signal()));
}

/* A ticket lock on rank 0 guards words of the last rank. */
WEFT_FN void a_fetch_and_a_fence_make_a_lock(const stage *s)
{
    for (int turn = 0; turn < (s->far ? 3 : 10); turn++) {
        uint64_t ticket = 0, serving = 0;
        OK(weft_atomic64(s->g, s->ch, 0, weft_at(s->window, 0), WEFT_ADD, 1, &ticket));
        for (uint32_t tries = 0; tries < 1U << 22; tries++) {
            weft_status status =
                weft_atomic64(s->g, s->ch, 0, weft_at(s->window, 8), WEFT_OR, 0, &serving);
            OK(status);
            /* A try lets other ranks have the core. */
            if (status || serving == ticket || probe(s, WEFT_NE, 0) != WEFT_AGAIN)
                break;
        }
        count_turn(s, ticket);
        OK(weft_quiet(s->g, s->ch));
        OK(weft_atomic64(s->g, s->ch, 0, weft_at(s->window, 8), WEFT_ADD, 1, WF_NULL));
    }
}

/* Sets a barrier's epochs, and the channel's queue, as if they had long been in use. */
WEFT_FN void age(const stage *s, uint32_t index, uint64_t count)
{
    const wf_channel_table *table = wf_table(s->ch);
    OK(weft_quiet(s->g, s->ch));
    EACH_I((uint64_t)s->size) {
        wf_store(table->epochs + index * wf_row_bytes((uint64_t)s->size) + 8 * i, count);
        wf_store(table->arrivals + index * wf_row_bytes((uint64_t)s->size) + 8 * i, count);
    }
    if (weft_group_rank(s->g) == 0) {
        for (uint64_t slot = 0; slot < table->depth; slot++)
            wf_store(wf_descriptor_at(table->ring, table->depth, slot), count << 32);
        for (uint64_t slot = 0; slot < WF_REPLIES; slot++)
            wf_store(table->ring + WF_FIELD(wf_ring, replies) + slot * sizeof(wf_reply) + 8,
                     count * WF_STAMP_STEP);
        wf_store(table->local + WF_FIELD(wf_local, claimed), count);
        wf_store(table->local + WF_FIELD(wf_local, room), count);
        wf_store(table->ring + WF_FIELD(wf_ring, flushed), count);
        wf_store(table->ring + WF_FIELD(wf_ring, done), count);
        wf_store(table->local + WF_FIELD(wf_local, head), count);
        wf_release(table->ring + WF_FIELD(wf_ring, taken), count);
    }
    meet(s);
}

WEFT_FN void barrier_rounds(const stage *s, weft_channel ch, uint32_t index, uint64_t first)
{
    const uint64_t words = s->far ? 8 : 64;
    for (uint64_t round = first; round < first + (s->far ? 7 : 24); round++) {
        for (int peer = 0; peer < s->size; peer++)
            OK(weft_put_value(s->g, ch, peer, at(s, 8 * (uint64_t)s->me), round, 8,
                              weft_no_signal()));
        store_words(s, ch, s->next, HALF, words, round);
        OK(weft_barrier(s->g, ch, index));
        EACH_I((uint64_t)s->size)
            EXPECT_EQ(words_on(s, s->me, 0)[i], round);
        EACH_I(words)
            EXPECT_EQ(words_on(s, s->me, HALF)[words - 1 - i], round + words - 1 - i);
        OK(weft_sync(s->g, ch, index));
    }
}

WEFT_FN void barriers_and_queues_pass_each_wrap(const stage *s)
{
    for (uint32_t which = 0; which < 4; which++) {
        age(s, 1, below_wrap(which) - 8);
        barrier_rounds(s, s->ch, 1, 100 * (uint64_t)which + 1);
        meet(s);
    }
}

/* The second group meets far more often than the first, on the same channel. */
WEFT_FN void barrier_indices_are_independent(const stage *s)
{
    for (uint32_t lap = 0; lap < 1 + 3 * s->group; lap++)
        barrier_rounds(s, s->common, 2 + s->group, 100 * (uint64_t)lap + 1);
}
