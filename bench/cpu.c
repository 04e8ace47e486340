#include "bench.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint64_t nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#include "traffic_loops.h"

double seconds_now(void)
{
    return (double)nanoseconds() * 1e-9;
}

static outcome *open_cpu(int number)
{
    (void)number;
    return calloc(1, sizeof(outcome));
}

static void close_cpu(outcome *out)
{
    free(out);
}

#define FUNCTION(name) name,

static double run(loop which, job work, int blocks, int threads, void *to, const void *from)
{
    static void (*const functions[])(job) = {LOOPS(FUNCTION)};
    (void)blocks;
    (void)threads;
    double start = seconds_now();
    if (which == LOOP_COPY)
        memcpy(to, from, work.bytes);
    else
        functions[which](work);
    return seconds_now() - start;
}

/* A thread stands for each block. */
typedef struct block {
    pthread_t thread;
    traffic t;
    bool singly;
} block;

static void *run_block(void *argument)
{
    const block *me = argument;
    originate(me->t, weft_thread(), me->singly);
    return NULL;
}

static bool run_blocks(traffic t, bool singly)
{
    block *blocks = calloc(t.blocks, sizeof *blocks);
    uint32_t started = 0;
    for (; blocks && started < t.blocks; started++) {
        t.block = started;
        blocks[started] = (block){.t = t, .singly = singly};
        if (started && pthread_create(&blocks[started].thread, NULL, run_block, &blocks[started]))
            break;
    }
    bool all = blocks && started == t.blocks;
    if (all)
        run_block(&blocks[0]);
    else
        say("cannot start %u threads; use fewer --blocks", t.blocks);
    while (started > 1)
        pthread_join(blocks[--started].thread, NULL);
    free(blocks);
    return all;
}

static bool drive(task which, traffic t, uint32_t threads)
{
    static void (*const tasks[])(traffic) = {prepare, verify, await};
    (void)threads;
    if (which >= TASK_STREAM)
        return run_blocks(t, which == TASK_ONE_BY_ONE);
    tasks[which](t);
    return true;
}

const device cpu_device = {"cpu", open_cpu, close_cpu, run, drive, &cpu_runner};
