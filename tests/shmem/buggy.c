/* Ordering bugs, for two PEs under the checker. `fixed` runs their twins. */
#include "pe.h"

static long data[16], flag;

static void source_reused(void)
{
    long source[COUNT(data)] = {1};
    if (me != 0)
        return;
    shmem_long_put_nbi(data, source, COUNT(data), 1); /* source_reused */
    if (fixed)
        shmem_quiet();
    source[0] = 2;
    shmem_quiet();
}

static void no_fence(void)
{
    long *block = shmem_calloc(COUNT(data), sizeof *block);
    if (me == 0) {
        shmem_long_put(block, (const long[COUNT(data)]){1}, COUNT(data), 1); /* no_fence */
        if (fixed)
            shmem_fence();
        shmem_long_p(&flag, 1, 1);
    } else {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        EXPECT(*block == 1);
    }
}

static void sync_for_barrier(void)
{
    shmem_long_p(data, 1, next); /* sync_for_barrier */
    (fixed ? shmem_barrier_all : shmem_sync_all)();
    EXPECT(*data == 1);
}

static void get_not_completed(void)
{
    long copy = 0;
    data[0] = 1;
    shmem_barrier_all();
    shmem_long_get_nbi(&copy, data, 1, next);
    if (fixed)
        shmem_quiet();
    EXPECT(copy == 1);
}

static void two_writers(void)
{
    shmem_long_p(data + (fixed ? me : 0), me, 0); /* two_writers */
}

static void nobody_sends(void)
{
    static short narrow;
    if (fixed)
        shmem_short_p(&narrow, 5, next);
    shmem_short_wait_until(&narrow, SHMEM_CMP_EQ, 5); /* nobody_sends */
}

const program buggy[] = {PROGRAM(source_reused),
                         PROGRAM(no_fence),
                         PROGRAM(sync_for_barrier),
                         PROGRAM(get_not_completed),
                         PROGRAM(two_writers),
                         PROGRAM(nobody_sends),
                         {0}};
