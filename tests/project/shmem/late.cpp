/* Destructors: one that finalizes, and one that frees what a PE is computing with. late [exit] */
extern "C" {
#include <shmem.h>
}

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

static volatile long flag, lock;
static volatile long *numbers;
static bool exits;

static struct job {
    ~job()
    {
        free(const_cast<long *>(numbers));
        if (exits) {
            usleep(100000);
            return;
        }
        shmem_barrier_all();
        printf("%d finalizes\n", shmem_my_pe());
        shmem_finalize();
    }
} the_job;

int main(int argc, char **)
{
    numbers = static_cast<long *>(malloc(1 << 26));
    exits = argc > 1;
    shmem_init();
    shmem_set_lock(&lock);
    shmem_long_p(const_cast<long *>(&flag), 1, !shmem_my_pe());
    shmem_clear_lock(&lock);
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (exits && shmem_my_pe() == 0)
        shmem_global_exit(0);
    while (exits)
        numbers[0] = 1;
    return 0;
}
