/* What every program here starts with. Each has one bug, which `fixed` corrects. expected.py has
 * what the checker must say of it. */
#ifndef TESTS_BUGS_STAGE_H
#define TESTS_BUGS_STAGE_H

#include "../harness/inlining.h"
#include <weft/weft.h>

/* The window is cut into chunks. By habit, chunks from INBOX on are written by peers. */
#define CHUNK ((uint64_t)256)
#define CHUNKS 16U
#define INBOX 8U
#define FLAG 15U
#define ADD_ONE weft_signal_add(0, 1)

/* The first value that the program's own check found wrong. */
typedef struct verdict {
    uint64_t wrong, offset, got, wanted;
} verdict;

typedef struct stage {
    weft_channel ch, other;
    weft_view box;
    uint32_t *words; /* this rank's copy of `box` */
    weft_view notes; /* holds the verdict */
    verdict *verdict;
    int rank, size, next, prev;
    bool fixed;
} stage;

typedef struct host {
    stage stage;
    weft_team *team;
    weft_window *window;
    weft_window_options options; /* that made `window` */
} host;

typedef struct program {
    const char *name;
    int ranks;
    int kernel;                      /* if there is no `on_host` */
    weft_status (*on_host)(host *h); /* its window is in memory that the CPU reaches */
} program;

#ifdef __cplusplus
extern "C" {
#endif

/* Both end with a null name. */
extern const program kernel_programs[], host_programs[];

/* A kernel with no bug of its own, which puts chunk 0 in the next rank's inbox. */
#define PASS_ON (-1)

/* Gives this thread a GPU, in a build that uses them. False if there is none. */
bool prepare(int rank, int *gpu);
/* Returns when the kernel has. */
void launch(int kernel, stage s);

#ifdef __cplusplus
}
#endif

WEFT_FN weft_ref chunk(stage s, uint32_t index)
{
    return weft_at(s.box, index * CHUNK);
}

WEFT_FN uint32_t *words_of(stage s, uint32_t index)
{
    return s.words + index * CHUNK / 4;
}

/* Message 0 is zeros. No word of any other is. */
WEFT_FN uint32_t word_of(int message, uint32_t i)
{
    return message ? (uint32_t)message << 16 | i : 0;
}

/* What a rank sends in a round. */
WEFT_FN int from(int rank, uint32_t round)
{
    return 16 * (rank + 1) + (int)round;
}

WEFT_FN void fill(weft_group g, stage s, uint32_t index, int message)
{
    weft_group_sync(g);
    for (uint32_t i = weft_group_rank(g); i < CHUNK / 4; i += weft_group_size(g))
        words_of(s, index)[i] = word_of(message, i);
    weft_group_sync(g);
}

WEFT_FN void expect_value(weft_group g, stage s, uint64_t offset, uint64_t got, uint64_t wanted)
{
    if (weft_group_rank(g) == 0 && got != wanted && !s.verdict->wrong) {
        const verdict found = {1, offset, got, wanted};
        *s.verdict = found;
    }
}

WEFT_FN void expect(weft_group g, stage s, uint32_t index, int message)
{
    weft_group_sync(g);
    for (uint32_t i = 0; weft_group_rank(g) == 0 && i < CHUNK / 4; i++)
        expect_value(g, s, index * CHUNK + 4 * (uint64_t)i, words_of(s, index)[i],
                     word_of(message, i));
    weft_group_sync(g);
}

#endif
