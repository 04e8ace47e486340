/* What the ranks of the mlx5 route's own cases do: on a CPU, the fake driver's GPUs or a real one.
 */
#ifndef TESTS_MLX5_WORK_H
#define TESTS_MLX5_WORK_H

#include <weft/kernel.h>

typedef enum chore {
    /* The threads write `count` words to `peer`, or for WEFT_ANY to each other rank in
     * turn. Every fourth adds to the sender's signal. */
    FLOOD,
    FLOOD_FROM_A_CACHE,
    QUIET,
    FETCH, /* adds 1 to the first word of `peer` */
    CACHE_TOO_SMALL,
    USE_ANOTHER_S_CACHE /* needs two blocks at once */
} chore;

typedef struct job {
    chore what;
    weft_channel ch;
    weft_view box;
    int peer;
    uint64_t count, round;
    weft_flags flags;
} job;

/* Runs it in this many threads, and returns the highest status. */
typedef weft_status job_runner(job work, uint32_t threads);

#define CACHE_WORDS 64U

WEFT_FN uint64_t flood_value(int from, uint64_t word, uint64_t round)
{
    return ((uint64_t)from + 1) << 48 | round << 32 | word;
}

WEFT_FN weft_status flood(job work, uint32_t thread, uint32_t threads)
{
    const int me = weft_rank(work.ch), size = weft_size(work.ch);
    weft_status status = WEFT_OK;
    for (uint64_t word = thread; word < work.count && status == WEFT_OK; word += threads)
        for (int peer = 0; peer < size && status == WEFT_OK; peer++)
            if (peer != me && (work.peer == WEFT_ANY || peer == work.peer))
                status = weft_put_value(
                    weft_thread(), work.ch, peer,
                    weft_at(work.box, 8 * (1 + (uint64_t)me * work.count + word)),
                    flood_value(me, word, work.round), 8,
                    word % 4 ? weft_no_signal() : weft_signal_add((uint32_t)me, 1), work.flags);
    return status;
}

/* Thread `thread` of `threads`, in the group `g` of its block. */
WEFT_FN weft_status do_job(job work, weft_group g, uint32_t thread, uint32_t threads,
                           uint64_t cache[CACHE_WORDS])
{
    uint64_t old;
    weft_status status = WEFT_OK, ended;
    switch (work.what) {
    case FLOOD:
        return flood(work, thread, threads);
    case FLOOD_FROM_A_CACHE:
        if ((status = weft_cache_begin(g, work.ch, cache, weft_cache_bytes(work.ch))) != WEFT_OK)
            return status;
        status = flood(work, thread, threads);
        ended = weft_cache_end(g, work.ch);
        return status != WEFT_OK ? status : ended;
    case QUIET:
        return weft_quiet(g, work.ch, work.flags);
    case FETCH:
        return weft_atomic64(weft_thread(), work.ch, work.peer, weft_at(work.box, 0), WEFT_ADD, 1,
                             &old, work.flags);
    case CACHE_TOO_SMALL:
        return weft_cache_begin(g, work.ch, cache, weft_cache_bytes(work.ch) - 8);
    default:
        /* The first block never ends it, as if the second came meanwhile. */
        return work.round == weft_block_index()
                   ? work.round ? weft_quiet(g, work.ch)
                                : weft_cache_begin(g, work.ch, cache, sizeof *cache * CACHE_WORDS)
                   : WEFT_OK;
    }
}

#endif
