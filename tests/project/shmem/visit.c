/* The OpenSHMEM calls of stores.c, which links or loads them. */
#include <shmem.h>
#include <stdio.h>

void visit(const long *word);

void visit(const long *word)
{
    shmem_init();
    const int other = !shmem_my_pe();
    long *block = shmem_malloc(sizeof *block);
    shmem_long_p(block, 7, other);
    shmem_barrier_all();
    printf("%ld in the heap\n", *block);
    fflush(stdout);
    shmem_barrier_all();
    printf("%ld %s\n", shmem_long_g(word, other), shmem_ptr(word, other) ? "directly" : "by proxy");
    shmem_finalize();
}
