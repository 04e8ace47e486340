/* Microseconds for OpenSHMEM's sum of floats, for each size given, with the data checked. */
#include "sums.h"
#include "vendor.h"

/* Calls take turns with two sets of these, so that they need no barrier between them. */
static long *syncs[2];
static float *scratch[2];

static void sum(float *to, const float *from, size_t count, int calls)
{
    static int turn;
    for (int i = 0; i < calls; i++, turn = !turn)
        shmem_float_sum_to_all(to, from, (int)count, 0, 0, 2, scratch[turn], syncs[turn]);
}

static double slower(double mine)
{
    static double theirs;
    shmem_barrier_all();
    shmem_double_p(&theirs, mine, !me);
    shmem_barrier_all();
    return mine > theirs ? mine : theirs;
}

static void *allocate(size_t count, size_t bytes)
{
    void *memory = shmem_calloc(count, bytes);
    need(memory, "no symmetric memory");
    return memory;
}

static void time_size(size_t count)
{
    float *from = allocate(count, sizeof *from), *to = allocate(count, sizeof *to);
    for (int turn = 0; turn < 2; turn++) {
        scratch[turn] = allocate(count / 2 + 1 + SHMEM_REDUCE_MIN_WRKDATA_SIZE, sizeof(float));
        syncs[turn] = allocate(SHMEM_REDUCE_SYNC_SIZE, sizeof(long));
        for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
            syncs[turn][i] = SHMEM_SYNC_VALUE;
    }
    fill_terms(from, count);
    shmem_barrier_all();
    time_sums(to, from, count, sum, slower);
    check_sums(to, count);
    for (int turn = 0; turn < 2; turn++) {
        shmem_free(scratch[turn]);
        shmem_free(syncs[turn]);
    }
    shmem_free(from);
    shmem_free(to);
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe();
    need(shmem_n_pes() == 2, "this needs two ranks");
    for (int i = 1; i < argc; i++)
        time_size(count_of(argv[i]));
    name_the_library();
    shmem_finalize();
    return 0;
}
