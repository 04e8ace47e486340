/* pe NAME [fixed]: one program. `right` is all that have no mistake, one after another. */
#include "pe.h"

int me, pes, next, previous;
bool fixed;

static int run_from(const program *list, const char *name)
{
    int count = 0;
    for (; list->name; list++) {
        if (name && strcmp(name, list->name) != 0)
            continue;
        list->run();
        shmem_barrier_all();
        if (me == 0)
            printf("passed %s\n", list->name);
        count++;
    }
    return count;
}

int main(int argc, char **argv)
{
    const program *const right[] = {moving, updating, waiting, gathering, grouping, allocating};
    const program *const others[] = {exhausting, threading, forking, mistaken, buggy};
    EXPECT(argc > 1);
    const char *name = strcmp(argv[1], "right") == 0 ? NULL : argv[1];
    fixed = argc > 2;
    int level = getenv("THREADS") ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_FUNNELED, given = -1,
        count = 0;
    if (shmem_init_thread(level, &given) != 0)
        return 4;
    EXPECT(given == level);
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    for (size_t i = 0; i < COUNT(right); i++)
        count += run_from(right[i], name);
    for (size_t i = 0; name && i < COUNT(others); i++)
        count += run_from(others[i], name);
    EXPECT(count > 0);
    shmem_finalize();
    return 0;
}
