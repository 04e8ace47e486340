/* The machine of CPU ranks. */
#include "../host/support.h"
#include "bed.h"

#include <stdlib.h>
#include <string.h>

void machine_run(int processes, int threads, void (*body)(const test_rank *))
{
    run_ranks(processes, threads, body);
}

int machine_enter(const test_rank *me)
{
    (void)me;
    return WEFT_GPU_NONE;
}

void machine_leave(const test_rank *me)
{
    (void)me;
}

void machine_copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void *machine_private(size_t bytes)
{
    void *memory = malloc(bytes);
    CHECK(memory);
    return memory;
}

void machine_free_private(void *memory)
{
    free(memory);
}
