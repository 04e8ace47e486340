/* As programs were written before OpenSHMEM 1.2. It is C89, and C++ too. */
#include <mpp/shmem.h>
#include <mpp/shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long work[_SHMEM_REDUCE_SYNC_SIZE];
static int scratch[_SHMEM_REDUCE_MIN_WRKDATA_SIZE], sum, term = 1;
/* Too large to copy, or even to read. */
static char vast[1 << 30];

int main(int argc, char **argv)
{
    long *block;
    start_pes(0);
    start_pes(0);
    block = (long *)shmalloc(sizeof *block);
    term += _my_pe();
    shmem_long_p(block, term, (_my_pe() + 1) % _num_pes());
    shmem_char_p(&vast[sizeof vast - 1], 1, (_my_pe() + 1) % _num_pes());
    shmem_barrier_all();
    shmem_udcflush();
    shmem_int_sum_to_all(&sum, &term, 1, 0, 0, _num_pes(), scratch, work);
    if (argc > 1 && _my_pe() == 0)
        sleep(1);
    printf("%d got %ld, %d and %d, %s\n", _my_pe(), *block, sum, vast[sizeof vast - 1],
           shmem_ptr(&sum, !_my_pe()) && shmem_ptr(vast, !_my_pe()) ? "directly" : "by proxy");
    if (_my_pe() == 0)
        shmem_finalize();
    return argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
}
