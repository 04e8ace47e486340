/* The OpenSHMEM program that the manual's commands build. */
#include <shmem.h>

int main(void)
{
    static int box;
    shmem_init();
    int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes();
    shmem_int_p(&box, next, next);
    shmem_barrier_all();
    shmem_finalize();
    return box != me;
}
