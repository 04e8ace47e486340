/* What the benchmarks run, on a CPU thread or in a kernel. */
#ifndef BENCH_LOOPS_H
#define BENCH_LOOPS_H

#include <weft/kernel.h>

/* A sample is the mean of a batch, since reading the clock costs as much as a hand-off. */
#define BATCH 16
#define SAMPLES 256
#define MOST_BLOCKS 1024

typedef struct outcome {
    uint64_t wrong;
    uint64_t stamps[SAMPLES + 1]; /* nanoseconds */
    uint64_t starts[MOST_BLOCKS], ends[MOST_BLOCKS];
} outcome;

typedef struct job {
    weft_channel ch;
    weft_view window;
    uint64_t from, to, bytes;
    uint64_t stamps; /* their offset in the window: writing to the host would slow the fences */
    uint64_t seed;
    int sender;  /* whose pattern is checked for */
    bool halves; /* the terms of a sum are bf16 */
    outcome *out;
} job;

WEFT_FN uint64_t *word_at(job j, int rank, uint64_t offset)
{
    return (uint64_t *)((char *)weft_pointer(j.window, rank) + offset);
}

WEFT_FN void complain(job j, bool wrong)
{
    if (wrong)
        j.out->wrong = 1;
}

/* Runs `turn` for `round` from 1, until it is false. */
#define TIMED(g, turn)                                                                    \
    do {                                                                                  \
        uint64_t *stamps = word_at(j, weft_rank(j.ch), j.stamps);                         \
        bool fine = true;                                                                 \
        for (uint32_t sample = 0, round = 1; sample <= SAMPLES && fine; sample++) {       \
            WF_NO_UNROLL                                                                  \
            for (; round <= (sample + 1) * BATCH && fine; round++)                        \
                fine = (turn);                                                            \
            if (weft_group_rank(g) == 0)                                                  \
                stamps[sample] = wf_now(wf_table(j.ch));                                  \
        }                                                                                 \
        complain(j, !fine);                                                               \
        for (uint32_t sample = 0; sample <= SAMPLES && weft_group_rank(g) == 0; sample++) \
            j.out->stamps[sample] = stamps[sample];                                       \
    } while (0)

/* Rank 0 serves, and rank 1 returns. */
#define RALLY(send, receive)                           \
    do {                                               \
        if (weft_rank(j.ch) == 0)                      \
            TIMED(weft_thread(), (send) && (receive)); \
        else                                           \
            TIMED(weft_thread(), (receive) && (send)); \
    } while (0)

WEFT_FN void signal_add(job j)
{
    weft_group g = weft_thread();
    int peer = !weft_rank(j.ch);
    RALLY(!weft_put(g, j.ch, peer, weft_at(j.window, j.to), weft_at(j.window, j.from), 8,
                    weft_signal_add(0, 1)),
          !weft_wait_more(g, j.ch, peer, 0, 1));
}

WEFT_FN void signal_set(job j)
{
    weft_group g = weft_thread();
    int peer = !weft_rank(j.ch);
    RALLY(!weft_put(g, j.ch, peer, weft_at(j.window, j.to), weft_at(j.window, j.from), 8,
                    weft_signal_set(1, round)),
          !weft_wait(g, j.ch, peer, 1, WEFT_EQ, round, WF_NULL));
}

WEFT_FN void packet(job j)
{
    weft_group g = weft_thread();
    int me = weft_rank(j.ch);
    uint32_t ball = 0;
    RALLY((ball++, !weft_packet_put(g, j.ch, !me, weft_at(j.window, j.to), &ball, 4, round)),
          !weft_packet_wait(g, j.ch, !me, &ball, weft_at(j.window, j.to), 4, round));
    complain(j, ball != 2 * BATCH * (SAMPLES + 1));
}

/* The peers, for the direct route: one word, and no library. The count only bounds the spin. */
WEFT_FN bool bare_wait(uint64_t word, uint64_t value, bool ordered)
{
    WF_NO_UNROLL
    for (uint32_t polls = 0; polls < (WF_SIDE ? 1U << 24 : 1U << 30); polls++) {
        if ((ordered ? wf_acquire(word) : wf_load(word)) == value)
            return true;
        wf_relax();
    }
    return false;
}

WEFT_FN void bare_flag(job j, bool ordered)
{
    uint64_t mine = (uint64_t)word_at(j, weft_rank(j.ch), j.to);
    uint64_t theirs = (uint64_t)word_at(j, !weft_rank(j.ch), j.to);
    RALLY((ordered ? wf_release(theirs, round) : wf_store(theirs, round), true),
          bare_wait(mine, round, ordered));
}

WEFT_FN void bare_ordered(job j)
{
    bare_flag(j, true);
}

WEFT_FN void bare_unordered(job j)
{
    bare_flag(j, false);
}

/* The least that a put with a signal can be: a load, a store, and the ordered flag. */
WEFT_FN void bare_put(job j)
{
    int me = weft_rank(j.ch);
    uint64_t from = (uint64_t)word_at(j, me, j.from), to = (uint64_t)word_at(j, !me, j.to);
    uint64_t mine = (uint64_t)word_at(j, me, j.to + 2048), theirs = to + 2048;
    RALLY((wf_store_own(to, wf_load_own(from)), wf_release(theirs, round), true),
          bare_wait(mine, round, true));
}

WEFT_FN void barrier(job j)
{
    weft_group g = weft_block();
    TIMED(g, !weft_barrier(g, j.ch, 0));
    int me = weft_rank(j.ch), next = (me + 1) % weft_size(j.ch);
    for (uint64_t round = 1; round <= 16; round++) {
        complain(
            j, weft_put_value(g, j.ch, next, weft_at(j.window, j.to), round, 8, weft_no_signal()));
        complain(j, weft_barrier(g, j.ch, 0) || *word_at(j, me, j.to) != round);
        complain(j, weft_barrier(g, j.ch, 0));
    }
}

/* The calling block's part of the job. */
WEFT_FN job slice(job j)
{
    uint64_t unit = 4096, units = j.bytes / unit;
    uint64_t start = units * weft_block_index() / weft_block_count() * unit;
    j.bytes = units * (weft_block_index() + 1) / weft_block_count() * unit - start;
    j.from += start;
    j.to += start;
    return j;
}

WEFT_FN weft_status put_to(weft_group g, job j, int peer)
{
    return weft_put(g, j.ch, peer, weft_at(j.window, j.to), weft_at(j.window, j.from), j.bytes,
                    weft_no_signal());
}

WEFT_FN void put(job j)
{
    complain(j, put_to(weft_block(), slice(j), 1) || weft_quiet(weft_block(), j.ch));
}

/* Two ways to bring the same bytes to every rank. */
WEFT_FN bool by_puts(weft_group g, job j)
{
    for (int peer = 0; peer < weft_size(j.ch); peer++)
        if (put_to(g, j, peer))
            return false;
    return !weft_quiet(g, j.ch);
}

WEFT_FN bool by_store(weft_group g, job j)
{
    return !weft_multicast_store(g, j.ch, weft_at(j.window, j.to),
                                 word_at(j, weft_rank(j.ch), j.from), j.bytes, weft_no_signal()) &&
           !weft_quiet(g, j.ch);
}

#define TO_ALL(way)                                       \
    WEFT_FN void thread_##way(job j)                      \
    {                                                     \
        j.bytes = 16;                                     \
        TIMED(weft_thread(), by_##way(weft_thread(), j)); \
    }                                                     \
    WEFT_FN void block_##way(job j)                       \
    {                                                     \
        TIMED(weft_block(), by_##way(weft_block(), j));   \
    }                                                     \
    WEFT_FN void grid_##way(job j)                        \
    {                                                     \
        complain(j, !by_##way(weft_block(), slice(j)));   \
    }
TO_ALL(puts)
TO_ALL(store)

WEFT_FN void sum(job j, weft_type type, uint64_t size)
{
    complain(j,
             weft_multicast_load_reduce(weft_block(), j.ch, word_at(j, weft_rank(j.ch), j.to),
                                        weft_at(j.window, j.from), j.bytes / size, type, WEFT_SUM));
}

WEFT_FN void sum_f32(job j)
{
    sum(slice(j), WEFT_F32, 4);
}

WEFT_FN void sum_bf16(job j)
{
    sum(slice(j), WEFT_BF16, 2);
}

/* The grid's threads share out the indices below `count`. */
#define EACH_I(count)                                                                \
    for (uint64_t i = (uint64_t)weft_block_index() * weft_group_size(weft_block()) + \
                      weft_group_rank(weft_block());                                 \
         i < (count); i += (uint64_t)weft_block_count() * weft_group_size(weft_block()))

/* As a fused kernel would. The kernel's ends stand in for the fences. */
WEFT_FN void sum_by_threads(job j)
{
    char *sums = (char *)word_at(j, weft_rank(j.ch), j.to);
    EACH_I(j.bytes / 16) {
        wf_wide four = {0, 0};
        complain(j, weft_multicast_load_reduce(weft_thread(), j.ch, &four,
                                               weft_at(j.window, j.from + 16 * i), 4, WEFT_F32,
                                               WEFT_SUM, WEFT_UNFENCED));
        WF_MEMCPY(WF_ALIGNED(sums + 16 * i, 16), &four, 16);
    }
}

/* The sum of some ranks' terms. It is a small integer, so its top half is the same as a bf16. */
WEFT_FN uint32_t terms(job j, uint64_t index, int first, int end)
{
    float total = 0;
    uint32_t bits;
    for (int rank = first; rank < end; rank++)
        total += (float)((index + j.seed) * (uint64_t)(rank + 1) % 31);
    WF_MEMCPY(&bits, &total, 4);
    return bits;
}

/* Writes this rank's terms at `from`, or checks for all ranks' sums at `to`. */
WEFT_FN void paint_terms(job j, bool check)
{
    int me = weft_rank(j.ch), first = check ? 0 : me, end = check ? weft_size(j.ch) : me + 1;
    uint32_t *words = (uint32_t *)word_at(j, me, check ? j.to : j.from);
    EACH_I(j.bytes / 4) {
        uint32_t value =
            terms(j, i, first, end) | (j.halves ? terms(j, i + 7, first, end) >> 16 : 0);
        if (check)
            complain(j, words[i] != value);
        else
            words[i] = value;
    }
}

WEFT_FN void fill_terms(job j)
{
    paint_terms(j, false);
}

WEFT_FN void check_sums(job j)
{
    paint_terms(j, true);
}

/* Writes a pattern at `from` on this rank, or checks for the sender's at `to`. */
WEFT_FN void paint(job j, bool check)
{
    int me = weft_rank(j.ch);
    uint64_t *words = word_at(j, me, check ? j.to : j.from);
    EACH_I(j.bytes / 8) {
        uint64_t value = (i + j.seed + (uint64_t)(check ? j.sender : me)) * 0x9e3779b97f4a7c15U;
        if (check)
            complain(j, words[i] != value);
        else
            words[i] = value;
    }
}

WEFT_FN void fill(job j)
{
    paint(j, false);
}

WEFT_FN void check(job j)
{
    paint(j, true);
}

/* Those from `put` on wait for no other rank, and are timed from outside. */
/* clang-format off */
#define LOOPS(X) \
    X(signal_add) X(signal_set) X(packet) X(barrier) \
    X(thread_puts) X(thread_store) X(block_puts) X(block_store) \
    X(bare_ordered) X(bare_unordered) X(bare_put) X(fill) X(check) X(fill_terms) X(check_sums) \
    X(put) X(grid_puts) X(grid_store) X(sum_f32) X(sum_bf16) X(sum_by_threads)
/* clang-format on */

#define LOOP_NUMBER(name) LOOP_##name,
typedef enum loop {
    LOOPS(LOOP_NUMBER) LOOP_COPY /* the device's own copy, as a peer for put */
} loop;

#endif
