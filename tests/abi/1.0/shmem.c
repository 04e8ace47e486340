/* An OpenSHMEM program of release 1.0, for what its headers fix: handles, constants, and the
 * context that kernels take. It must never change. */
#include <shmemx.h>
#include <stdio.h>

#define CHECK(condition) check(condition, __LINE__)

static long word, sum;
static uint64_t flag;

static void check(int holds, int line)
{
    if (holds)
        return;
    fprintf(stderr, "shmem.c:%d is wrong\n", line);
    shmem_global_exit(1);
}

int main(void)
{
    int level = -1;
    CHECK(shmem_init_thread(SHMEM_THREAD_FUNNELED, &level) == 0 && level >= SHMEM_THREAD_FUNNELED);
    const int me = shmem_my_pe(), n = shmem_n_pes(), next = (me + 1) % n, prev = (me + n - 1) % n;
    const long mine = 100 + me;
    shmem_put_signal(SHMEM_CTX_DEFAULT, &word, &mine, 1, &flag, 3, SHMEM_SIGNAL_ADD, next);
    CHECK(shmem_signal_wait_until(&flag, SHMEM_CMP_GT, 2) == 3 && word == 100 + prev);

    shmem_team_t team;
    shmem_team_config_t config = {.num_contexts = 2};
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, n, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                   &team) == 0);
    CHECK(shmem_sum_reduce(team, &sum, &word, 1) == 0 && sum == 100L * n + n * (n - 1) / 2);

    CHECK(shmemx_heap_create(SHMEMX_CPU, 4096, 2) == 0);
    const shmemx_ctx_t ctx = shmemx_ctx_at(shmemx_ctx_get(), 1);
    uint64_t *words = shmemx_malloc(3 * sizeof *words);
    words[2] = (uint64_t)mine;
    shmemx_putmem_signal(weft_block(), ctx, words + 1, words + 2, 8, words, 1, SHMEM_SIGNAL_SET,
                         next);
    CHECK(shmemx_wait_until(weft_block(), ctx, words, SHMEM_CMP_EQ, 1) == 0);
    CHECK(words[1] == 100 + (uint64_t)prev && shmemx_barrier_all(weft_block(), ctx) == 0);
    printf("PE %d is right\n", me);
    shmem_finalize();
    return 0;
}
