/* What comes before shmem_init and after shmem_finalize. edges [early|again] */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

static long word = 3;

static void run(void)
{
    shmem_init();
    long *block = shmem_calloc(1, sizeof *block);
    printf("%ld %s\n", shmem_long_g(&word, !shmem_my_pe()) + *block,
           shmem_ptr(&word, !shmem_my_pe()) ? "directly" : "by proxy");
    shmem_finalize();
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    word++;
    if (strcmp(what, "early") == 0)
        shmem_barrier_all();
    if (strcmp(what, "again") == 0)
        run();
    run();
    return 0;
}
