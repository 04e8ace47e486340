/* The symmetric heap. */
#include "pe.h"

static uint64_t draw(void)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 33;
}

/* Blocks come and go at random. Each holds what the PE before has put there. */
static void blocks_never_overlap(void)
{
    struct {
        char *at;
        size_t bytes;
    } blocks[12] = {{0}};
    static char source[3000];
    for (int step = 0; step < 150; step++) {
        const int index = (int)(draw() % COUNT(blocks));
        const size_t bytes = draw() % sizeof source, had = blocks[index].bytes,
                     alignment = (size_t)8 << draw() % 12;
        char *at = blocks[index].at;
        EXPECT(is_filled(at, had, previous + index));
        if (draw() % 2) {
            at = step % 2 ? shmem_realloc(at, bytes) : shrealloc(at, bytes);
            EXPECT(is_filled(at, had < bytes ? had : bytes, previous + index));
            shmem_barrier_all();
        } else {
            (step % 2 ? shmem_free : shfree)(at);
            at = step % 3 ? shmem_align(alignment, bytes) : shmemalign(alignment, bytes);
            EXPECT((uintptr_t)at % alignment == 0);
        }
        EXPECT(!at == !bytes && (uintptr_t)at % _Alignof(max_align_t) == 0);
        fill(source, bytes, me + index);
        shmem_putmem(at, source, bytes, next);
        shmem_barrier_all();
        blocks[index].at = at;
        blocks[index].bytes = bytes;
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        shmem_free(blocks[i].at);
}

static void calloc_zeroes_what_was_used(void)
{
    char *before = shmalloc(100);
    for (size_t bytes = 1001; bytes < 2000000; bytes *= 30) {
        char *used = memset(shmem_malloc_with_hints(bytes, SHMEM_MALLOC_ATOMICS_REMOTE), 1, bytes),
             *after = shmem_malloc(200);
        fill(before, 100, me);
        fill(after, 200, me);
        shmem_free(used);
        char *zeros = shmem_calloc(bytes, 1);
        EXPECT(zeros == used && !zeros[0] && memcmp(zeros, zeros + 1, bytes - 1) == 0);
        EXPECT(is_filled(before, 100, me) && is_filled(after, 200, me));
        shmem_free(zeros);
        shmem_free(after);
    }
    shmem_free(before);
}

static void running_out_gives_null(void)
{
    char *block = shmem_malloc(100);
    fill(block, 100, me);
    EXPECT(!shmem_malloc((size_t)1 << 60) && !shmem_malloc(SIZE_MAX) &&
           !shmem_calloc(SIZE_MAX / 2, 4));
    EXPECT(!shmem_align((size_t)1 << 62, 8) && !shmem_realloc(block, SIZE_MAX) &&
           is_filled(block, 100, me));
    EXPECT(!shmem_realloc(block, 0) && shmem_malloc(100) == block);
    shmem_free(block);
    /* These are not collective. */
    EXPECT(me != 0 || (!shmem_malloc(0) && !shmem_calloc(0, 1) && !shmem_align(8, 0)));
    if (me == 0)
        shmem_free(NULL);
}

const program allocating[] = {PROGRAM(blocks_never_overlap),
                              PROGRAM(calloc_zeroes_what_was_used),
                              PROGRAM(running_out_gives_null),
                              {0}};
