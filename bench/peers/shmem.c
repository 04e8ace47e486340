/* Millions of 8 B puts a second with OpenSHMEM, from one rank to the other, with the data checked.
 */
#include "pair.h"
#include "vendor.h"

#define PUTS 32768
#define RUNS 5

/* Puts that wait until their source is free, or ones that do not. */
static double rate(uint64_t *target, uint64_t *source, bool blocking)
{
    double samples[RUNS];
    for (uint64_t run = 0; run < RUNS; run++) {
        for (size_t i = 0; i < PUTS; i++)
            source[i] = pattern(2 * run + blocking, i);
        shmem_barrier_all();
        double start = microseconds_now();
        for (size_t i = 0; me == 0 && i < PUTS; i++)
            (blocking ? shmem_putmem : shmem_putmem_nbi)(target + i, source + i, 8, 1);
        shmem_quiet();
        samples[run] = PUTS / (microseconds_now() - start);
        shmem_barrier_all();
        for (size_t i = 0; me == 1 && i < PUTS; i++)
            need(target[i] == source[i], "a put's data is wrong");
    }
    return median(samples, RUNS);
}

int main(void)
{
    shmem_init();
    me = shmem_my_pe();
    uint64_t *target = shmem_malloc(PUTS * sizeof(uint64_t)),
             *source = shmem_malloc(PUTS * sizeof(uint64_t));
    need(shmem_n_pes() == 2 && target && source, "this needs two ranks and their memory");
    need(!shmem_ptr(target, !me), "the ranks share memory, and would not use the network");
    double blocking = rate(target, source, true), other = rate(target, source, false);
    if (me == 0)
        printf("figure %.4f\n", blocking > other ? blocking : other);
    name_the_library();
    shmem_finalize();
    return 0;
}
