/* A profiler, and the program that it watches. */
#include <pshmem.h>
#include <stdio.h>

static int puts_seen, barriers_seen;

void shmem_long_put(long *dest, const long *source, size_t nelems, int pe)
{
    puts_seen++;
    pshmem_long_put(dest, source, nelems, pe);
}

void shmem_barrier_all(void)
{
    barriers_seen++;
    pshmem_barrier_all();
}

int main(void)
{
    shmem_init();
    shmem_pcontrol(1);
    long *block = shmem_malloc(sizeof *block), value = 5;
    shmem_put(block, &value, 1, !shmem_my_pe());
    shmem_barrier_all();
    printf("%ld after %d and %d\n", *block, puts_seen, barriers_seen);
    shmem_finalize();
    return 0;
}
