/* Runs a case with a thread for each group. Built again, as run_on_fake, for the fake's GPUs. */
#include "cases.h"
#include "failing.h"
#include "harness.h"
#include "moving.h"
#include "ordering.h"
#include "reducing.h"

#include <pthread.h>

#define FUNCTION(name, file) name,
static void (*const functions[])(const stage *) = {CASES(FUNCTION)};

typedef struct part {
    pthread_t thread;
    int number;
    stage s;
} part;

static void *play(void *argument)
{
    const part *mine = argument;
    functions[mine->number](&mine->s);
    return NULL;
}

uint64_t run_on_cpu(int number, shape form, stage s)
{
    uint64_t failed = 0;
    part parts[GROUPS];
    _Alignas(16) uint8_t near[GROUPS][NEAR_BYTES];
    s.failed = &failed;
    /* Every kind of group is one thread here. */
    const weft_group kinds[] = {weft_block(), weft_thread(), weft_warp(), weft_warps(0, 2, 3)};
    for (uint32_t group = 0; group < GROUPS; group++) {
        parts[group].number = number;
        parts[group].s =
            enter_stage(s, kinds[(form + group + (uint32_t)number) % COUNT(kinds)], group, near);
        CHECK(pthread_create(&parts[group].thread, NULL, play, &parts[group]) == 0);
    }
    for (int group = 0; group < GROUPS; group++)
        pthread_join(parts[group].thread, NULL);
    return failed;
}
