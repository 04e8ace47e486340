/* Kernels that reach every table, ring and word that the 1.0 headers inline. Each returns the line
 * of its first wrong result, or 0. */
#include <weft/collectives.h>

#define EXPECT(condition)    \
    do {                     \
        if (!(condition))    \
            return __LINE__; \
    } while (0)
#define DO(call) EXPECT((call) == WEFT_OK)

#define WORDS 2000 /* more than a tray holds */
#define MOST_RANKS 4
#define TOKENS 2
#define HIDDEN 8

/* Each rank's copy of the window. */
typedef struct box {
    uint64_t mine[WORDS], put[WORDS], got[WORDS];
    uint64_t value, total, swapped, packets[4], unpacked[2];
    uint64_t stored[MOST_RANKS], reduced, loaded, sums[WORDS];
    float rows[TOKENS][HIDDEN], arrived[MOST_RANKS * TOKENS][HIDDEN], combined[TOKENS][HIDDEN];
    int32_t choices[TOKENS];
} box;

typedef struct handles {
    weft_channel ch;
    weft_view view;
    weft_strand strand;
    weft_router router;
} handles;

#define AT(field) weft_at(h.view, (uint64_t)((char *)&b->field - (char *)b))
#define PLACE                                                                 \
    const weft_group g = weft_block();                                        \
    const int me = weft_rank(h.ch), n = weft_size(h.ch), next = (me + 1) % n; \
    const int prev = (me + n - 1) % n;                                        \
    const uint64_t ranks = (uint64_t)n, all = 1000 * ranks * (ranks + 1) / 2; \
    box *const b = (box *)weft_local(h.view);                                 \
    (void)g, (void)next, (void)prev, (void)all, (void)b

WEFT_FN uint64_t word_of(int rank, uint64_t i)
{
    return 1000 * ((uint64_t)rank + 1) + i;
}

WEFT_FN int fill(handles h)
{
    PLACE;
    EXPECT(weft_bytes(h.view, next) == sizeof *b && weft_channel_count(h.ch) == 2);
    for (uint32_t i = weft_group_rank(g); i < WORDS; i += weft_group_size(g))
        b->mine[i] = word_of(me, i);
    for (uint32_t i = weft_group_rank(g); i < TOKENS * HIDDEN; i += weft_group_size(g))
        b->rows[i / HIDDEN][i % HIDDEN] = (float)word_of(me, i);
    if (weft_group_rank(g) == 0) {
        b->choices[0] = next;
        b->choices[1] = prev;
    }
    DO(weft_barrier(g, h.ch, 0));
    return 0;
}

WEFT_FN int transfer(handles h)
{
    PLACE;
    const weft_channel second = weft_channel_at(h.ch, 1);
    const weft_ref pad = weft_at(weft_pad(h.view), 16);
    uint64_t value = 0;
    DO(weft_put(g, second, next, AT(put), AT(mine), sizeof b->put, weft_signal_add(3, 2),
                weft_counting(1)));
    DO(weft_wait_counter(g, second, 1, WEFT_EQ, 1, &value));
    uint32_t slot = 0;
    DO(weft_wait_any(g, second, 1, 4, WEFT_MORE, 2, &slot));
    EXPECT(slot == 3);
    DO(weft_get(g, h.ch, next, AT(got), AT(mine), sizeof b->got));
    DO(weft_flush(g, h.ch));
    for (uint64_t i = 0; i < WORDS; i++)
        EXPECT(b->put[i] == word_of(prev, i) && b->got[i] == word_of(next, i));

    /* More than the ring's depth. */
    for (uint64_t i = 1; i <= 40; i++) {
        DO(weft_put_value(g, h.ch, next, AT(value), i, 8, weft_no_signal()));
        DO(weft_fence(g, h.ch, next));
    }
    DO(weft_notify(g, h.ch, next, weft_signal_set_at(pad, 7)));
    DO(weft_wait_word(g, h.ch, prev, pad, WEFT_GE, 1, &value));
    EXPECT(value == 7 && b->value == 40);
    DO(weft_get_value(g, h.ch, prev, AT(mine[5]), 8, &value));
    EXPECT(value == word_of(prev, 5));

    DO(weft_packet_put(g, h.ch, next, AT(packets), b->mine, sizeof b->unpacked, 1));
    DO(weft_packet_wait(g, h.ch, prev, b->unpacked, AT(packets), sizeof b->unpacked, 1));
    EXPECT(b->unpacked[1] == word_of(prev, 1));
    DO(weft_signal_reset(g, second, 3, 9));
    DO(weft_wait(g, second, me, 3, WEFT_EQ, 9, &value));
    DO(weft_quiet(g, h.ch));
    DO(weft_sync(g, h.ch, 1));
    return 0;
}

WEFT_FN int update(handles h)
{
    PLACE;
    uint64_t old = 1;
    DO(weft_atomic64(g, h.ch, 0, AT(total), WEFT_ADD, word_of(me, 0), (uint64_t *)0));
    DO(weft_compare_swap64(g, h.ch, next, AT(swapped), 0, 5, &old));
    EXPECT(old == 0);
    DO(weft_atomic64(g, h.ch, next, AT(swapped), WEFT_XOR, 3, &old));
    EXPECT(old == 5);
    DO(weft_multicast_store(g, h.ch, AT(stored[me]), b->mine, 8, weft_no_signal()));
    DO(weft_multicast_reduce(g, h.ch, AT(reduced), b->mine, 1, WEFT_U64, WEFT_SUM,
                             weft_signal_add(0, 1)));
    DO(weft_wait_more(g, h.ch, WEFT_ANY, 0, ranks));
    EXPECT(b->reduced == all && b->stored[prev] == word_of(prev, 0));
    DO(weft_multicast_load_reduce(g, h.ch, &b->loaded, AT(mine), 1, WEFT_U64, WEFT_MAX));
    DO(weft_barrier(g, h.ch, 0));
    EXPECT(b->loaded == word_of(n - 1, 0) && b->swapped == 6 && (me || b->total == all));
    return 0;
}

WEFT_FN int check_sums(handles h)
{
    PLACE;
    for (uint64_t i = 0; i < WORDS; i++)
        EXPECT(b->sums[i] == all + ranks * i);
    weft_group_sync(g);
    for (uint32_t i = weft_group_rank(g); i < WORDS; i += weft_group_size(g))
        b->sums[i] = 0;
    weft_group_sync(g);
    return 0;
}

WEFT_FN int reduce(handles h)
{
    PLACE;
    const weft_strand strand = weft_strand_with(h.strand, h.view, h.view);
    for (int algorithm = WEFT_AUTOMATIC; algorithm <= WEFT_SWITCH; algorithm++) {
        DO(weft_all_reduce(g, strand, b->sums, b->mine, WORDS, WEFT_U64, WEFT_SUM,
                           weft_using((weft_algorithm)algorithm)));
        EXPECT(check_sums(h) == 0);
    }
    return 0;
}

WEFT_FN int route(handles h)
{
    PLACE;
    const weft_arrivals arrivals = {sizeof arrivals, b->arrived, 0, 0, 0, 0};
    DO(weft_dispatch_send(g, h.router, 0, b->rows, (const float *)0, b->choices, TOKENS));
    DO(weft_dispatch_receive(g, h.router, 0, arrivals));
    DO(weft_combine_send(g, h.router, 0, b->arrived));
    DO(weft_combine_receive(g, h.router, 0, b->combined, (const float *)0));
    for (uint32_t i = 0; i < TOKENS * HIDDEN; i++)
        EXPECT(b->combined[i / HIDDEN][i % HIDDEN] == (float)word_of(me, i));
    return 0;
}

WEFT_FN int time_out(handles h)
{
    PLACE;
    uint64_t seen = 1;
    EXPECT(weft_wait(g, h.ch, prev, 5, WEFT_GE, 77, &seen, weft_within(0.02)) == WEFT_TIMEOUT);
    return 0;
}

WEFT_FN int be_aborted(handles h)
{
    PLACE;
    EXPECT(weft_wait_more(g, h.ch, prev, 6, 1) == WEFT_ABORTED);
    return 0;
}
