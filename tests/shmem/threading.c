/* Threads that all make calls at once. */
#include "pe.h"

#include <pthread.h>

#define THREADS 3
#define WORDS 300

static shmem_team_t teams[THREADS];
static long boxes[THREADS][WORDS], sums[THREADS][WORDS], syncs[THREADS][SHMEM_SYNC_SIZE];
static long lock, guarded, counted;

static int copy_team(shmem_team_t team, shmem_team_t *copy)
{
    return shmem_team_split_strided(team, 0, 1, pes, NULL, 0, copy);
}

static void *work(void *argument)
{
    const long thread = (long)(intptr_t)argument;
    long mine[WORDS], back[WORDS];
    for (long round = 1; round <= 15; round++) {
        shmem_team_t part;
        shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
        EXPECT(copy_team(teams[thread], &part) == 0);
        EXPECT(round % 2 || shmem_team_create_ctx(part, 0, &ctx) == 0);
        for (int i = 0; i < WORDS; i++)
            mine[i] = 100 * round + thread;
        shmem_put(ctx, boxes[thread], mine, WORDS, next);
        shmem_atomic_inc(ctx, &counted, 0);
        shmem_ctx_quiet(ctx);
        shmem_get_nbi(ctx, back, boxes[thread], WORDS, next);
        shmem_ctx_quiet(ctx);
        EXPECT(memcmp(back, mine, sizeof mine) == 0);
        shmem_barrier(0, 0, pes, syncs[thread]);
        shmem_sum_reduce(part, sums[thread], boxes[thread], WORDS);
        EXPECT(sums[thread][WORDS - 1] == mine[0] * pes);
        shmem_set_lock(&lock);
        shmem_long_p(&guarded, shmem_long_g(&guarded, 0) + 1, 0);
        shmem_clear_lock(&lock);
        shmem_team_destroy(part);
    }
    return NULL;
}

static void make_teams(void)
{
    int level;
    shmem_query_thread(&level);
    EXPECT(level == SHMEM_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++)
        EXPECT(copy_team(SHMEM_TEAM_WORLD, &teams[i]) == 0);
}

static void on_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_barrier_all();
}

static void threads_at_once(void)
{
    make_teams();
    on_threads(work);
    EXPECT(me != 0 || (guarded == 15L * THREADS * pes && counted == guarded));
}

static shmem_team_t parts[THREADS];

static void *split(void *argument)
{
    copy_team(teams[(intptr_t)argument], &parts[(intptr_t)argument]);
    return NULL;
}

static void threads_share_the_last_teams(void)
{
    static shmem_team_t others[2000];
    size_t made = 0;
    make_teams();
    while (copy_team(SHMEM_TEAM_WORLD, &others[made]) == 0)
        EXPECT(++made < COUNT(others));
    for (int room = 1; room <= THREADS; room++) {
        shmem_team_destroy(others[--made]);
        for (int round = 0; round < 20; round++) {
            int granted = 0;
            on_threads(split);
            for (int i = 0; i < THREADS; i++) {
                granted += parts[i] != SHMEM_TEAM_INVALID && shmem_sync(parts[i]) == 0;
                shmem_team_destroy(parts[i]);
            }
            EXPECT(granted == room);
        }
    }
}

const program threading[] = {PROGRAM(threads_at_once), PROGRAM(threads_share_the_last_teams), {0}};
