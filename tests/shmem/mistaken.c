/* Bad input, for two PEs. mistakes.txt has what each must say. */
#include "pe.h"

static long words[9000], work[SHMEM_SYNC_SIZE];
static uint64_t signal;

static shmem_team_t alone(void)
{
    shmem_team_t row, column;
    shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &row, NULL, 0, &column);
    return row;
}

static shmem_team_t reversed_for(int pe)
{
    shmem_team_t team;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, -1, 2, NULL, 0, &team);
    return me == pe ? team : SHMEM_TEAM_WORLD;
}

static shmem_ctx_t context_of(shmem_team_t team)
{
    shmem_ctx_t ctx;
    shmem_team_create_ctx(team, 0, &ctx);
    return ctx;
}

static void *freed(void)
{
    void *block = shmem_malloc(8);
    shmem_free(block);
    return block;
}

/* Another has taken the place of each. */
static shmem_ctx_t destroyed_context(void)
{
    shmem_ctx_t ctx = context_of(SHMEM_TEAM_WORLD);
    shmem_ctx_destroy(ctx);
    context_of(SHMEM_TEAM_WORLD);
    return ctx;
}

static shmem_team_t destroyed_team(void)
{
    shmem_team_t team = alone();
    shmem_team_destroy(team);
    alone();
    return team;
}

static void stack_dest(void)
{
    shmem_long_p(&(long){0}, 1, next);
}

static void private_source(void)
{
    shmem_getmem(words, stdout, 8, next);
}

static void null_source(void)
{
    shmem_long_put(words, NULL, 1, next);
}

static void past_the_heap(void)
{
    shmem_putmem(shmem_malloc(8), words, 1 << 20, next);
}

static void count_overflows(void)
{
    shmem_long_get(words, words, SIZE_MAX / 8 + 2, next);
}

static void stride_too_far(void)
{
    shmem_long_iput(words, words, 1L << 40, 1, 2, next);
}

static void constant_dest(void)
{
    shmem_char_p("text", 0, next);
}

static void pe_too_high(void)
{
    shmem_long_p(words, 1, 2);
}

static void pe_negative(void)
{
    shmem_long_atomic_inc(words, -1);
}

static void pe_outside_the_team(void)
{
    shmem_ctx_long_p(context_of(alone()), words, 1, 1);
}

static void misaligned_atomic(void)
{
    shmem_int_atomic_inc((int *)((uintptr_t)words + 2), next);
}

static void bad_signal(void)
{
    shmem_putmem_signal(words, words, 1, &signal, 1, 77, next);
}

static void private_signal(void)
{
    shmem_putmem_signal(words, words, 1, &(uint64_t){0}, 1, SHMEM_SIGNAL_SET, next);
}

static void private_wait(void)
{
    shmem_int_wait_until(&(int){0}, SHMEM_CMP_EQ, 1);
}

static void bad_comparison(void)
{
    shmem_long_test(words, 99, 1);
}

static void foreign_free(void)
{
    shmem_free(words);
}

static void inner_free(void)
{
    shmem_free((char *)shmem_malloc(200) + 64);
}

static void double_free(void)
{
    shmem_free(freed());
}

static void stale_realloc(void)
{
    shmem_realloc(freed(), 8);
}

static void bad_alignment(void)
{
    shmem_align(24, 8);
}

static void invalid_context(void)
{
    shmem_ctx_long_p(SHMEM_CTX_INVALID, words, 1, 0);
}

static void stale_context(void)
{
    shmem_ctx_quiet(destroyed_context());
}

static void stale_team(void)
{
    shmem_team_sync(destroyed_team());
}

static void world_destroyed(void)
{
    shmem_team_destroy(SHMEM_TEAM_WORLD);
}

static void set_too_large(void)
{
    shmem_barrier(0, 1, 2, work);
}

static void not_in_the_set(void)
{
    shmem_barrier(0, 0, 1, work);
}

static void private_sync(void)
{
    shmem_barrier(0, 0, 2, (long[SHMEM_SYNC_SIZE]){0});
}

static void bad_root(void)
{
    shmem_broadcast(SHMEM_TEAM_WORLD, words, words, 1, 2);
}

static void overlap(void)
{
    shmem_sum_reduce(SHMEM_TEAM_WORLD, words + 1, words, 2);
}

static void gathered_over(void)
{
    shmem_fcollect(SHMEM_TEAM_WORLD, words, words, 1);
}

static void lock_twice(void)
{
    shmem_set_lock(words + me);
    shmem_set_lock(words + me);
}

static void lock_not_held(void)
{
    shmem_clear_lock(words);
}

static void lock_not_zero(void)
{
    words[0] = -1;
    shmem_set_lock(words);
}

static void after_the_end(void)
{
    shmem_finalize();
    shmem_long_p(words, 1, 0);
}

static void other_size(void)
{
    shmem_malloc(me ? 4096 : 100);
}

static void other_block(void)
{
    void *blocks[] = {shmem_malloc(8), shmem_malloc(8)};
    shmem_free(blocks[me]);
}

static void other_count(void)
{
    shmem_sum_reduce(SHMEM_TEAM_WORLD, words, words, me ? COUNT(words) : 3);
}

static void other_root(void)
{
    shmem_broadcast64(words, words, 1, me, 0, 0, 2, work);
}

static void other_dest(void)
{
    shmem_fcollect(SHMEM_TEAM_WORLD, words + 2 + me, words, 1);
}

static void other_operator(void)
{
    (me ? shmem_long_max_reduce : shmem_long_min_reduce)(SHMEM_TEAM_WORLD, words, words, 1);
}

static void other_call(void)
{
    (me ? shmem_finalize : shmem_barrier_all)();
}

static void other_sync(void)
{
    shmem_barrier(0, 0, 2, me ? work : words);
}

static void other_triplet(void)
{
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1 + me, NULL, 0, &(shmem_team_t){0});
}

static void other_team(void)
{
    shmem_team_sync(reversed_for(1));
}

const program mistaken[] = {PROGRAM(stack_dest),
                            PROGRAM(private_source),
                            PROGRAM(null_source),
                            PROGRAM(past_the_heap),
                            PROGRAM(count_overflows),
                            PROGRAM(stride_too_far),
                            PROGRAM(constant_dest),
                            PROGRAM(pe_too_high),
                            PROGRAM(pe_negative),
                            PROGRAM(pe_outside_the_team),
                            PROGRAM(misaligned_atomic),
                            PROGRAM(bad_signal),
                            PROGRAM(private_signal),
                            PROGRAM(private_wait),
                            PROGRAM(bad_comparison),
                            PROGRAM(foreign_free),
                            PROGRAM(inner_free),
                            PROGRAM(double_free),
                            PROGRAM(stale_realloc),
                            PROGRAM(bad_alignment),
                            PROGRAM(invalid_context),
                            PROGRAM(stale_context),
                            PROGRAM(stale_team),
                            PROGRAM(world_destroyed),
                            PROGRAM(set_too_large),
                            PROGRAM(not_in_the_set),
                            PROGRAM(private_sync),
                            PROGRAM(bad_root),
                            PROGRAM(overlap),
                            PROGRAM(gathered_over),
                            PROGRAM(lock_twice),
                            PROGRAM(lock_not_held),
                            PROGRAM(lock_not_zero),
                            PROGRAM(after_the_end),
                            PROGRAM(other_size),
                            PROGRAM(other_block),
                            PROGRAM(other_count),
                            PROGRAM(other_root),
                            PROGRAM(other_dest),
                            PROGRAM(other_operator),
                            PROGRAM(other_call),
                            PROGRAM(other_sync),
                            PROGRAM(other_triplet),
                            PROGRAM(other_team),
                            {0}};
