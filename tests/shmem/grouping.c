/* Teams and contexts. */
#include "pe.h"

static void splits_of_splits(void)
{
    static int word;
    shmem_team_t evens, backwards, got;
    shmem_team_config_t config = {3};
    const int size = (pes + 1) / 2;
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 2, size, &config, SHMEM_TEAM_NUM_CONTEXTS,
                                    &evens) == 0);
    EXPECT((shmem_team_split_strided(evens, size - 1, -1, size, NULL, 0, &backwards) != 0) ==
           me % 2);
    if (me % 2) {
        EXPECT(!evens && !backwards && shmem_team_my_pe(evens) == -1 &&
               shmem_team_n_pes(evens) == -1);
        EXPECT(shmem_team_get_config(evens, 0, &config) != 0);
        return;
    }
    const int mine = shmem_team_my_pe(backwards);
    config.num_contexts = 0;
    EXPECT(shmem_team_get_config(evens, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 &&
           config.num_contexts == 3);
    EXPECT(mine == size - 1 - me / 2 &&
           shmem_team_translate_pe(backwards, mine, SHMEM_TEAM_WORLD) == me);
    EXPECT(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 1, evens) == -1 &&
           shmem_team_translate_pe(evens, size, SHMEM_TEAM_WORLD) == -1);
    EXPECT(shmem_team_translate_pe(backwards, mine, SHMEM_TEAM_SHARED) ==
           shmem_team_my_pe(SHMEM_TEAM_SHARED));
    shmem_ctx_t ctx;
    EXPECT(shmem_team_create_ctx(backwards, 0, &ctx) == 0 && shmem_ctx_get_team(ctx, &got) == 0 &&
           got == backwards);
    shmem_p(ctx, &word, mine + 1, (mine + 1) % size);
    /* It completes and destroys the context. */
    shmem_team_destroy(backwards);
    shmem_sync(evens);
    EXPECT(word == (mine + size - 1) % size + 1);
    shmem_team_destroy(evens);
}

static void grids(void)
{
    static int mine, sum;
    for (int width = 1; width <= pes + 1; width++) {
        shmem_team_t row, column;
        int wanted = 0;
        EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, width, NULL, 0, &row, NULL, 0, &column) == 0);
        EXPECT(shmem_team_my_pe(row) == me % width && shmem_team_my_pe(column) == me / width);
        mine = 1 << me;
        shmem_sum_reduce(row, &sum, &mine, 1);
        for (int pe = 0; pe < pes; pe++)
            wanted |= (pe / width == me / width) << pe;
        EXPECT(sum == wanted);
        shmem_sum_reduce(column, &sum, &sum, 1);
        for (int pe = 0; pe < pes; pe++)
            wanted |= (pe / width * width + me % width < pes) << pe;
        EXPECT(sum == wanted);
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
}

static void bad_splits_return(void)
{
    const int triplets[][3] = {{0, 1, 0},  {-1, 1, 1},  {0, 1, pes + 1}, {0, 0, 2},
                               {0, -1, 2}, {pes, 1, 1}, {0, 1 << 30, 5}};
    shmem_team_t team, other;
    shmem_ctx_t ctx;
    for (size_t i = 0; i < COUNT(triplets); i++)
        EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, triplets[i][0], triplets[i][1],
                                        triplets[i][2], NULL, 0, &team) != 0 &&
               !team);
    EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, 0, NULL, 0, &team, NULL, 0, &other) != 0 &&
           !team && !other);
    EXPECT(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) != 0 && !ctx);
    EXPECT(shmem_ctx_get_team(SHMEM_CTX_INVALID, &team) != 0 && !team);
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 0, 1, NULL, 0, &team) == 0 &&
           !team == (me > 0));
    shmem_team_destroy(team);
}

static void teams_run_out(void)
{
    static shmem_team_t teams[2000];
    shmem_team_t row, column;
    size_t made = 0;
    /* Every other has one PE, so the places that are free differ. */
    while (shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, made % 2 ? pes : 1, NULL, 0,
                                    &teams[made]) == 0)
        EXPECT(++made < COUNT(teams));
    EXPECT(made >= 1000 && !teams[made]);
    shmem_team_destroy(teams[--made]);
    EXPECT(shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &row, NULL, 0, &column) != 0 && !row &&
           !column);
    EXPECT(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[made]) == 0);
    EXPECT(shmem_sync(teams[made++]) == 0);
    while (made)
        shmem_team_destroy(teams[--made]);
}

static void contexts_run_out(void)
{
    static shmem_ctx_t contexts[20000];
    static int word;
    size_t made = 0;
    while (shmem_ctx_create(0, &contexts[made]) == 0)
        EXPECT(++made < COUNT(contexts));
    EXPECT(made >= 16000 && !contexts[made]);
    shmem_atomic_inc(contexts[made - 1], &word, next);
    while (made)
        shmem_ctx_destroy(contexts[--made]);
    shmem_sync_all();
    EXPECT(word == 1 && shmem_ctx_create(0, contexts) == 0);
}

const program grouping[] = {
    PROGRAM(splits_of_splits), PROGRAM(grids), PROGRAM(bad_splits_return), {0}};
const program exhausting[] = {PROGRAM(teams_run_out), PROGRAM(contexts_run_out), {0}};
