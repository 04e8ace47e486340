/* What a conformance case works with. Each rank runs it in GROUPS groups at once. */
#ifndef CONFORMANCE_STAGE_H
#define CONFORMANCE_STAGE_H

#include "../harness/inlining.h"

#define MOST_RANKS 64
#define GROUPS 2
#define SLICE ((uint64_t)1 << 19)
#define HALF (SLICE / 2)
#define QUEUE_DEPTH 4
#define SIGNALS 8
#define COUNTERS 2
#define BARRIERS 4
#define NEAR_BYTES 256

typedef struct stage {
    weft_channel common; /* channel 0, for all groups */
    weft_view window;
    uint64_t *failed; /* where the first expectation failed: see EXPECT */
    uint32_t largest; /* copy that is quick enough for this kind of group */
    /* A bit for each rank. */
    uint64_t direct;  /* that is the route to it */
    uint64_t mapped;  /* its copy has a pointer */
    weft_route route; /* to the others */
    bool posts;       /* some rank's reduces go by the ring, and are slow */
    bool far;         /* some rank's round trips cross the network, and are slower still */

    /* Filled in for each group. */
    weft_group g;
    weft_channel ch;
    int me, size, next, prev;
    uint32_t group;
    uint64_t slice;
    uint8_t *near; /* NEAR_BYTES outside the window; in a kernel, shared memory */
} stage;

WEFT_FN stage enter_stage(stage s, weft_group g, uint32_t group, uint8_t near[GROUPS][NEAR_BYTES])
{
    s.near = near[group];
    s.g = g;
    s.group = group;
    s.ch = weft_channel_at(s.common, group);
    s.me = weft_rank(s.ch);
    s.size = weft_size(s.ch);
    s.next = s.me + 1 < s.size ? s.me + 1 : 0;
    s.prev = (s.me ? s.me : s.size) - 1;
    s.slice = group * SLICE;
    return s;
}

/* A failure does not return, so that the group's threads stay together. */
WF_COLD void note_failure(uint64_t *failed, uint64_t line, uint64_t got)
{
    if (!wf_load((uint64_t)failed))
        wf_store((uint64_t)failed, line | got << 32);
}

WEFT_FN void expect_equal(const stage *s, uint64_t got, uint64_t wanted, uint64_t line)
{
    if (got != wanted)
        note_failure(s->failed, line, got);
}

#define EXPECT_EQ(got, wanted) expect_equal(s, (uint64_t)(got), (uint64_t)(wanted), __LINE__)
#define EXPECT(condition) EXPECT_EQ(!!(condition), 1)
#define OK(call) EXPECT_EQ(call, WEFT_OK)

/* The group's threads share out the indices below `count`. */
#define EACH_I(count) \
    for (uint64_t i = weft_group_rank(s->g); i < (count); i += weft_group_size(s->g))

/* An offset in the group's own slice of the window. */
WEFT_FN weft_ref at(const stage *s, uint64_t offset)
{
    return weft_at(s->window, s->slice + offset);
}

/* Only for a rank whose copy is mapped, as the caller's own always is. */
WEFT_FN uint8_t *bytes_on(const stage *s, int rank, uint64_t offset)
{
    return (uint8_t *)weft_pointer(s->window, rank) + s->slice + offset;
}

WEFT_FN uint64_t *words_on(const stage *s, int rank, uint64_t offset)
{
    return (uint64_t *)bytes_on(s, rank, offset);
}

/* Writes `first`, `first` + 1 and so on: by plain stores where there is a pointer. */
WF_COLD void store_words(const stage *s, weft_channel ch, int rank, uint64_t offset, uint64_t count,
                         uint64_t first)
{
    const bool mapped = weft_pointer(s->window, rank);
    EACH_I(count) {
        if (mapped)
            words_on(s, rank, offset)[i] = first + i;
        else
            OK(weft_put_value(weft_thread(), ch, rank, at(s, offset + 8 * i), first + i, 8,
                              weft_no_signal()));
    }
}

/* How often to do something that takes a round trip. */
WEFT_FN uint64_t times(const stage *s, uint64_t count)
{
    return s->far ? count / 10 : count;
}

/* Never 0, which untouched memory holds. */
WEFT_FN uint8_t pattern(int rank, uint64_t round, uint64_t index)
{
    return (uint8_t)((index * 7 + (index >> 8) + round * 31 + (uint64_t)rank * 101) % 255 + 1);
}

/* Through one call site, which keeps the test quick to compile. */
WF_COLD weft_status try_any(const stage *s, weft_channel ch, uint32_t first, uint32_t count,
                            weft_compare compare, uint64_t value, uint32_t *slot, weft_flags flags)
{
    return weft_wait_any(s->g, ch, first, count, compare, value, slot, flags);
}

/* All ranks' groups of this number meet. */
WF_COLD void meet(const stage *s)
{
    OK(weft_barrier(s->g, s->ch, 0));
}

#endif
